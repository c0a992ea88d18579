/* Cancelling, and waits that must end. A test that fails here may do so by hanging, which ends the process. */
#include <inttypes.h>
#include <pthread.h>

#include "cases.h"
#include "ledger.h"
#include "sweep.h"

/* Longer than the gap between two calls of a progress function. */
enum { GAP_MS = 60 };

static const char *const cancellable[] = {"a placed load", "a save to memory", "a save over a file",
                                          "shards over shards"};

static void need_streams_that_stall(void) {
    if (on_gpu()) return;
    print_message("skipped: the CPU device runs its work at once\n");
    skip();
}

static bool obeys(hr_status status) {
    if (!cancel_given) return status == HR_OK;
    return status == HR_CANCELLED && says("cancelled") && sim_live().pending_operations == 0;
}

/* Holds up its thread, so that the cancel comes at this very point. */
static void ask_to_cancel(void) {
    cancel_wanted = true;
    for (int i = 0; i < GAP_MS && !cancel_given; i++) pause_a_millisecond();
}

/* The scenarios check that a save which fails leaves the old files. */
static void finish_after_all(const scenario *what, world *self, const holdings *before) {
    cancel_wanted = cancel_given = false;
    EXPECT(what->run(self) == HR_OK);
    world_close(self);
    EXPECT(!ledger_difference(before));
}

static void loads_and_saves_can_be_cancelled_at_any_point(void **state) {
    uint64_t cancels = 0;

    (void)state;
    for (size_t i = 0; i < COUNT(cancellable); i++) {
        const scenario *what = scenario_named(cancellable[i]);
        bool cancelled = true;

        /* It ends at the first point after the last call of the progress function. */
        for (uint64_t nth = 1; cancelled; nth++) {
            holdings before = ledger_now();
            world self = scenario_open(what);

            observe(what->name, "cancelled", nth, (observer){.accepts = obeys});
            fault_interpose(nth, ask_to_cancel);
            cancelled = what->run(&self) == HR_CANCELLED;
            fault_lift();
            cancels += cancelled;
            finish_after_all(what, &self, &before);
        }
    }
    print_message("cancel   %6" PRIu64 " faults injected\n", cancels);
    assert_true(cancels > COUNT(cancellable));
}

static void stall(const world *self) {
    sim_stall(hr_stream_native(self->stream));
    assert_ok(hr_download_async(hr_pinned_data(self->pinned), span_at(self, 0, 1), 1, self->stream));
}

/* The first calls come before any wait. */
static bool cancel_at_third_call(void *calls, uint64_t done, uint64_t total) {
    (void)done, (void)total;
    return ++*(int *)calls < 3;
}

static bool place_and_stall(void *self, size_t tensor, hr_span *out) {
    if (tensor == 0) stall(self);
    *out = tensor_span(self, tensor);
    return true;
}

static void a_wait_for_the_callers_stream_can_be_cancelled(void **state) {
    (void)state;
    need_streams_that_stall();
    const scenario *what = scenario_named("a placed load");
    holdings before = ledger_now();
    world self = scenario_open(what);
    int calls = 0;
    const hr_load_options loading = {
        .struct_size = sizeof loading, .stream = self.stream, .progress = cancel_at_third_call, .user = &calls};
    const hr_save_options saving = {.struct_size = sizeof saving,
                                    .streams = &self.stream,
                                    .stream_count = 1,
                                    .progress = cancel_at_third_call,
                                    .user = &calls};
    const hr_named_tensor tensor = tensor_at(0, tensor_span(&self, 0));

    observe("a stalled stream", "cancelled", 0, (observer){.accepts = obeys});
    assert_fails(hr_load_placed(self.checkpoint, self.device, place_and_stall, &self, &loading), HR_CANCELLED,
                 "after 0 of");
    calls = 0;
    assert_fails(hr_load_placed(self.checkpoint, self.device, place_and_stall, &self, &loading), HR_CANCELLED,
                 "after 0 of");
    calls = 0;
    assert_fails(hr_save(scratch_path("never").text, &tensor, 1, &saving), HR_CANCELLED, "after 0 of");
    sim_release_all();
    finish_after_all(what, &self, &before);
}

static void *download_by_bounce(void *argument) {
    const world *self = argument;
    const hr_copy_options options = {.struct_size = sizeof options, .route = HR_ROUTE_BOUNCE};

    return hr_download_with(self->host, span_at(self, 0, KIB), KIB, &options) == HR_OK ? argument : NULL;
}

static uint64_t pinned_bytes(const world *self) {
    hr_memory_usage usage = {.struct_size = sizeof usage};

    assert_ok(hr_device_usage(self->device, &usage));
    return usage.pinned;
}

static void threads_end_while_the_device_is_stalled_and_their_bounces_go_later(void **state) {
    (void)state;
    need_streams_that_stall();
    holdings before = ledger_now();
    world self = world_open((hr_settings){0}, KIB);

    observe("a stalled stream", "a thread ends", 0, (observer){0});
    stall(&self);
    for (int i = 0; i < 3; i++) {
        void *result = NULL;
        pthread_t thread;

        assert_int_equal(pthread_create(&thread, NULL, download_by_bounce, &self), 0);
        assert_int_equal(pthread_join(thread, &result), 0);
        assert_non_null(result);
    }
    assert_true(pinned_bytes(&self) > KIB);
    sim_release_all();
    while (pinned_bytes(&self) > KIB) pause_a_millisecond();
    world_close(&self);
    EXPECT(!ledger_difference(&before));
}

static void *launch_graph(void *argument) {
    const world *self = argument;

    return hr_graph_launch(self->graph, self->other) == HR_OK ? argument : NULL;
}

static void a_graph_can_be_launched_inside_a_hold_that_another_launch_waits_for(void **state) {
    const hr_product product = {.struct_size = sizeof product, .dtype = HR_DTYPE_F32, .m = 1, .n = 1, .k = 1};
    world self = world_open((hr_settings){0}, KIB);
    void *result = NULL;
    pthread_t thread;

    (void)state;
    observe("a hold", "two launches", 0, (observer){0});
    assert_ok(hr_stream_create(self.device, &self.other));
    assert_ok(hr_matmul_prepare(self.stream));
    assert_ok(hr_workspace_hold_create(self.stream, &self.hold));
    assert_ok(hr_capture_begin(self.stream));
    assert_ok(hr_matmul(span_at(&self, 0, 4), span_at(&self, 256, 4), span_at(&self, 512, 4), &product, self.stream));
    assert_ok(hr_capture_end(self.stream, &self.graph));

    assert_ok(hr_workspace_enter(self.hold, self.stream));
    assert_int_equal(pthread_create(&thread, NULL, launch_graph, &self), 0);
    for (int i = 0; i < GAP_MS; i++) pause_a_millisecond();
    assert_ok(hr_graph_launch(self.graph, self.stream));
    assert_ok(hr_workspace_leave(self.hold, self.stream));
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    world_close(&self);
}

int run_wait_cases(void) {
    const struct CMUnitTest waits[] = {
        cmocka_unit_test(loads_and_saves_can_be_cancelled_at_any_point),
        cmocka_unit_test(a_wait_for_the_callers_stream_can_be_cancelled),
        cmocka_unit_test(threads_end_while_the_device_is_stalled_and_their_bounces_go_later),
        cmocka_unit_test(a_graph_can_be_launched_inside_a_hold_that_another_launch_waits_for),
    };

    return cmocka_run_group_tests(waits, NULL, NULL);
}
