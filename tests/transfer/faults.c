/* Each driver call of each operation fails in turn, the first, then the second, until a run meets no failure. */
#include <inttypes.h>

#include "transfer/stand.h"

typedef struct plan {
    sim_kind kind;
    sim_duration duration;
    uint64_t nth;
} plan;

static void expect(bool holds, const char *name, plan failure, const char *complaint) {
    if (holds) return;
    fail_msg("%s, with call %" PRIu64 " of kind %d failing %s: %s (last error: %s)", name, failure.nth,
             (int)failure.kind, failure.duration == SIM_ONCE ? "once" : "from then on", complaint, hr_last_error());
}

static void arm(plan failure) {
    (void)hr_stream_synchronize(NULL); /* so that no earlier message can pass for this one */
    reset_counts();
    sim_fail(failure.kind, failure.nth, failure.duration);
}

/* Returns whether a call failed. */
static bool disarm(hr_status status, const char *name, plan failure, engine_thread_state before) {
    bool met = sim_summarize().injected_failures > 0;

    reset_counts();
    engine_thread_state after = engine_this_thread();
    expect(memcmp(&before, &after, sizeof after) == 0, name, failure, "the thread's state changed");
    if (status == HR_OK) return met;
    expect(met, name, failure, "it failed by itself");
    expect(status == HR_OUT_OF_MEMORY || status == HR_DRIVER_ERROR, name, failure, "the status misleads");
    expect(strstr(hr_last_error(), " failed with ") != NULL, name, failure, "the message names no driver call");
    return met;
}

static bool try_operation(const operation *what, plan failure) {
    hr_settings settings = stand_settings();

    settings.threads = 2;
    settings.chunk_size = what->size < FOR_TWO ? CHUNK : 8 * CHUNK;
    stand self = stand_twin_of_size(open_device(settings), what->size);
    engine_thread_state before = engine_this_thread();

    prepare(&self, what);
    arm(failure);
    hr_status status = perform(&self, what);
    bool met = disarm(status, what->name, failure, before);
    if (status == HR_OK) {
        expect(has_arrived(&self, what), what->name, failure, "it succeeded with wrong bytes");
    } else {
        if (what->asynchronous) assert_ok(hr_stream_synchronize(self.stream));
        expect(sim_live().pending_operations == 0, what->name, failure, "a copy is still pending");
        expect(!*attempt(&self, what), what->name, failure, "the next try failed");
    }
    stand_close(&self);
    expect(nothing_leaked(), what->name, failure, "something leaked");
    return met;
}

static void sweep_operations(sim_kind kind, sim_duration duration) {
    uint64_t failures = 0;

    for (size_t i = 0; i < OPERATIONS; i++) {
        for (plan failure = {kind, duration, 1}; try_operation(&operations[i], failure); failure.nth++) failures++;
    }
    assert_true(failures > 0);
}

static void an_operation_survives_or_reports_one_failed_call(void **state) {
    (void)state;
    sweep_operations(SIM_ANY, SIM_ONCE);
}

static void an_operation_reports_a_driver_that_has_stopped(void **state) {
    (void)state;
    sweep_operations(SIM_ANY, SIM_FROM_THEN_ON);
}

static void an_operation_survives_or_reports_one_kind_of_call_that_keeps_failing(void **state) {
    (void)state;
    for (int kind = SIM_PIN; kind <= SIM_CREATE; kind++) sweep_operations((sim_kind)kind, SIM_FROM_THEN_ON);
}

typedef struct objects {
    hr_device *device;
    hr_buffer *buffer;
    hr_pinned *pinned;
    hr_stream *stream;
    hr_event *event;
    hr_weights *weights;
} objects;

static hr_status make_objects(objects *made, const hr_checkpoint *checkpoint) {
    hr_settings settings = {.struct_size = sizeof settings, .chunk_size = CHUNK, .threads = 2};
    hr_status status = hr_device_open(engine_device_name(), &settings, &made->device);
    uint64_t free_bytes = 0;
    bool done = false;

    if (status == HR_OK) status = hr_buffer_create(made->device, 1, &made->buffer);
    if (status == HR_OK) status = hr_pinned_create(made->device, 1, &made->pinned);
    if (status == HR_OK) status = hr_stream_create(made->device, &made->stream);
    if (status == HR_OK) status = hr_event_create(made->device, &made->event);
    if (status == HR_OK) status = hr_event_record(made->event, made->stream);
    if (status == HR_OK) status = hr_stream_wait(made->stream, made->event);
    if (status == HR_OK) status = hr_event_query(made->event, &done);
    if (status == HR_OK) status = hr_event_synchronize(made->event);
    if (status == HR_OK) status = hr_device_free_memory(made->device, &free_bytes);
    if (status == HR_OK && checkpoint) status = hr_load(checkpoint, made->device, NULL, &made->weights);
    return status;
}

static bool try_objects(plan failure, const hr_checkpoint *checkpoint) {
    engine_thread_state before = engine_this_thread();
    objects made = {0};

    arm(failure);
    bool met = disarm(make_objects(&made, checkpoint), "making objects", failure, before);
    hr_weights_destroy(made.weights);
    hr_event_destroy(made.event);
    hr_stream_destroy(made.stream);
    hr_pinned_destroy(made.pinned);
    hr_buffer_destroy(made.buffer);
    hr_device_close(made.device);
    expect(nothing_leaked(), "making objects", failure, "something leaked");
    return met;
}

static void sweep_objects(plan failure, const hr_checkpoint *checkpoint) {
    for (failure.nth = 1; try_objects(failure, checkpoint); failure.nth++) continue;
    assert_true(failure.nth > 1);
}

static void an_object_that_cannot_be_made_leaves_nothing_behind(void **state) {
    test_path path = write_checkpoint("faults.safetensors", (size_t[]){CHUNK, 1}, 2, 1);
    hr_checkpoint *checkpoint = NULL;

    (void)state;
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    sweep_objects((plan){.kind = SIM_ANY, .duration = SIM_ONCE}, checkpoint);
    for (int kind = SIM_ALLOCATE; kind <= SIM_CREATE; kind++) {
        sweep_objects((plan){.kind = (sim_kind)kind, .duration = SIM_FROM_THEN_ON}, checkpoint);
    }
    /* No load here: its memory cannot be freed on a device that can no longer be made current. */
    sweep_objects((plan){.kind = SIM_ANY, .duration = SIM_FROM_THEN_ON}, NULL);
    hr_checkpoint_close(checkpoint);
}

/* On HIP, going back to the thread's device is a call like any other, and no caller could recover from its failure. */
static int stay_on_the_device(void **state) {
    (void)state;
    if (engine_device_name()[0] == 'h') engine_bind();
    return 0;
}

static int leave_the_device(void **state) {
    (void)state;
    if (engine_device_name()[0] == 'h') engine_unbind();
    return 0;
}

int run_fault_tests(void) {
    const struct CMUnitTest faults[] = {
        simulated_test(an_operation_survives_or_reports_one_failed_call),
        simulated_test(an_operation_reports_a_driver_that_has_stopped),
        simulated_test(an_operation_survives_or_reports_one_kind_of_call_that_keeps_failing),
        simulated_test(an_object_that_cannot_be_made_leaves_nothing_behind),
    };

    return cmocka_run_group_tests(faults, stay_on_the_device, leave_the_device);
}
