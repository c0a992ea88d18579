/* Objects that outlive their device, forked children, and processes that exit at work. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transfer/stand.h"

enum { CHILD_PATIENCE_S = 60 };

static void objects_can_only_be_destroyed_once_their_device_has_closed(void **state) {
    stand self = stand_open(stand_settings());
    hr_weights *weights = NULL;
    hr_event *event = NULL;
    bool done = false;

    (void)state;
    assert_string_equal(attempt_all(&self), "");
    assert_ok(hr_event_create(self.device, &event));
    assert_ok(hr_load(self.checkpoint, self.device, NULL, &weights));
    assert_ok(hr_upload_async(self.span, hr_pinned_data(self.pinned), 1, self.stream));
    hr_device_close(self.device);

    reset_counts();
    for (size_t i = 0; i < OPERATIONS; i++) {
        if (!operations[i].load) assert_fails(perform(&self, &operations[i]), HR_INVALID_ARGUMENT, "closed");
    }
    assert_fails(hr_stream_synchronize(self.stream), HR_INVALID_ARGUMENT, "closed");
    assert_fails(hr_stream_wait(self.stream, event), HR_INVALID_ARGUMENT, "closed");
    assert_fails(hr_event_record(event, self.stream), HR_INVALID_ARGUMENT, "closed");
    assert_fails(hr_event_query(event, &done), HR_INVALID_ARGUMENT, "closed");
    assert_fails(hr_event_synchronize(event), HR_INVALID_ARGUMENT, "closed");
    assert_int_equal(sim_count(SIM_ANY), 0);

    stand_close_twin(&self);
    hr_event_destroy(event);
    hr_weights_destroy(weights);
    assert_non_null(strstr(hr_last_error(), "closed"));
}

/* In a child, where cmocka's checks would run the parent's remaining tests. */
static void require(bool holds, const char *what) {
    if (holds) return;
    (void)fprintf(stderr, "in the child: %s (last error: %s)\n", what, hr_last_error());
    _exit(1);
}

#ifdef _WIN32
SKIPPED_TEST(a_gpu_gives_a_clear_error_in_a_forked_child, "Windows has no fork")
SKIPPED_TEST(the_cpu_works_in_a_child_forked_while_it_was_busy, "Windows has no fork")
#else
static bool is_refused_as_forked(hr_status status) {
    return status == HR_UNSUPPORTED && strstr(hr_last_error(), "fork");
}

static void a_gpu_gives_a_clear_error_in_a_forked_child(void **state) {
    stand self = stand_open(stand_settings());
    hr_device *device = NULL;
    hr_buffer *buffer = NULL;

    (void)state;
    assert_string_equal(attempt_all(&self), "");
    reset_counts();
    pid_t child = fork();
    if (child == 0) {
        alarm(CHILD_PATIENCE_S);
        for (size_t i = 0; i < OPERATIONS; i++) {
            require(is_refused_as_forked(perform(&self, &operations[i])), operations[i].name);
        }
        require(is_refused_as_forked(hr_buffer_create(self.device, 1, &buffer)), "a buffer");
        require(is_refused_as_forked(hr_device_open(engine_device_name(), NULL, &device)), "the device");
        require(is_refused_as_forked(hr_device_open("auto", NULL, &device)), "the best device");
        require(hr_device_trim(self.device) == HR_OK, "trimming");
        stand_close(&self);
        require(sim_count(SIM_ANY) == 0, "the driver was called");
        _exit(0);
    }
    assert_int_equal(wait_for_child(child), 0);
    assert_string_equal(attempt_all(&self), "");
    stand_close(&self);
}

/* Takes slots, a bounce and workers. */
static bool cpu_works(const stand *self, uint64_t seed) {
    hr_copy_options staged = {.route = HR_ROUTE_STAGED};
    hr_copy_options bounced = {.route = HR_ROUTE_BOUNCE};
    char *back = hr_pinned_data(self->pinned);

    fill_pattern(self->pageable, FOR_TWO, seed, 0);
    return hr_load_into(self->checkpoint, self->device, &self->span, NULL) == HR_OK &&
           copy_bytes(HR_UPLOAD, self->span, self->pageable, FOR_TWO, staged) == HR_OK &&
           copy_bytes(HR_DOWNLOAD, self->span, back, FOR_TWO, bounced) == HR_OK &&
           holds_pattern(back, FOR_TWO, seed, 0);
}

static atomic_bool stopping;

static void *keep_cpu_busy(void *on) {
    for (uint64_t seed = 1; !stopping; seed++) {
        if (!cpu_works(on, seed)) return NULL;
    }
    return on;
}

static void the_cpu_works_in_a_child_forked_while_it_was_busy(void **state) {
    hr_settings settings = stand_settings();
    hr_device *device = NULL;
    void *result = NULL;
    pthread_t thread;

    (void)state;
    if (SANITIZED) skip_because("the sanitizers cannot start threads in the child of a process that has several");
    if (getenv("HEADRACE_TEST_EMULATOR"))
        skip_because("qemu-user cannot start threads in the child of a process that has several");
    settings.struct_size = sizeof settings;
    settings.pinned_limit = 2 * (size_t)CHUNK;
    assert_ok(hr_device_open("cpu", &settings, &device));
    stand self = stand_twin(device);
    stand busy = stand_twin(device);
    assert_true(cpu_works(&self, 1));
    assert_int_equal(pthread_create(&thread, NULL, keep_cpu_busy, &busy), 0);
    for (uint64_t round = 0; round < 20; round++) {
        pid_t child = fork();

        if (child == 0) {
            alarm(CHILD_PATIENCE_S);
            require(cpu_works(&self, 2 + round), "the inherited device");
            stand_close(&self);
            require(hr_device_open("cpu", &settings, &device) == HR_OK, "a new device");
            _exit(0);
        }
        assert_int_equal(wait_for_child(child), 0);
    }
    stopping = true;
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    stand_close_twin(&busy);
    stand_close(&self);
}
#endif

static stand left_open;

static void *keep_gpu_busy(void *unused) {
    for (size_t i = 0;; i++) {
        if (perform(&left_open, &operations[i % OPERATIONS]) != HR_OK) pause();
    }
    return unused;
}

static void close_at_exit(void) { stand_close(&left_open); }

int exit_with_work_in_flight(const char *kind) {
    static task stalled;
    pthread_t thread;

    alarm(CHILD_PATIENCE_S);
    /* Like the destructor of a global, it then runs after the driver's own handlers. */
    if (strcmp(kind, "closing") == 0) require(atexit(close_at_exit) == 0, "atexit");
    require(engine_start("auto"), "starting");
    left_open = stand_open(stand_settings());
    require(!*attempt_all(&left_open), "the operations");

    if (strcmp(kind, "stalled") == 0) {
        sim_stall_at_copy(1);
        task_start(&stalled, &left_open, "staged download");
        require(sim_await_blocked(1), "the stall");
    } else if (strcmp(kind, "busy") == 0) {
        sim_reset();
        require(pthread_create(&thread, NULL, keep_gpu_busy, NULL) == 0, "a thread");
        while (sim_count(SIM_COPY) < 100) nap();
    } else {
        sim_stall(hr_stream_native(left_open.stream));
        require(hr_upload_async(left_open.span, hr_pinned_data(left_open.pinned), 1, left_open.stream) == HR_OK, kind);
    }
    return 0;
}

static void the_process_may_exit_with_work_in_flight(void **state) {
    static const char *const kinds[] = {"queued", "closing", "stalled", "busy"};

    (void)state;
    assert_int_equal(setenv("HEADRACE_SIM_LEAKS", "ignore", 1), 0);
    for (size_t i = 0; i < COUNT(kinds); i++) {
        assert_int_equal(wait_for_child(start_self((const char *[]){"--exit", kinds[i], NULL})), 0);
    }
    assert_int_equal(unsetenv("HEADRACE_SIM_LEAKS"), 0);
}

int run_lifetime_tests(void) {
    const struct CMUnitTest lifetime[] = {
        simulated_test(objects_can_only_be_destroyed_once_their_device_has_closed),
        simulated_test(a_gpu_gives_a_clear_error_in_a_forked_child),
        simulated_test(the_cpu_works_in_a_child_forked_while_it_was_busy),
        simulated_test(the_process_may_exit_with_work_in_flight),
    };

    return cmocka_run_group_tests(lifetime, NULL, NULL);
}
