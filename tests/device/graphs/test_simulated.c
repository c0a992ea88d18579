/* What only the simulator can show of graphs: when they run, failures of the driver, and attachments. */
#include "device/capture.h"
#include "device/conformance/engine.h"
#include "device/device.h"
#include "rig.h"
#include "sim/control.h"

static hr_span from, to;

static hr_status capture_copy(hr_graph **graph) {
    hr_status status = hr_capture_begin(stream);

    if (status == HR_OK) status = hr_copy_on_device(to, from, to.size, stream);
    if (status == HR_OK) return hr_capture_end(stream, graph);
    hr_capture_abandon(stream);
    return status;
}

static void make_spans(void) {
    from = new_span(8);
    to = new_span(8);
    write_word(from, 9);
}

static void a_launch_runs_only_when_it_is_waited_for(void **state) {
    hr_graph *graph = NULL;

    (void)state;
    make_spans();
    assert_ok(capture_copy(&graph));
    assert_ok(hr_graph_launch(graph, stream));
    assert_int_equal(read_word(to), 0);
    assert_ok(hr_stream_synchronize(stream));
    assert_int_equal(read_word(to), 9);
    hr_graph_destroy(graph);
}

static void waiting_for_an_earlier_event_of_a_capturing_stream_spoils_nothing(void **state) {
    hr_status expected = hr_device_describe(device)->kind == HR_DEVICE_HIP ? HR_UNSUPPORTED : HR_OK;
    hr_graph *graph = NULL;
    bool done = false;

    (void)state;
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_capture_begin(stream));
    assert_int_equal(hr_event_query(event, &done), expected);
    assert_int_equal(hr_event_synchronize(event), expected);
    assert_ok(hr_capture_end(stream, &graph));
    assert_ok(hr_event_synchronize(event));
    hr_graph_destroy(graph);
}

static hr_status copy_into_slot(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user;
    return hr_copy_on_device(slots[0].span, from, from.size, on);
}

static void receiving_during_a_capture_of_its_stream_loses_no_result(void **state) {
    hr_ring *ring = NULL;
    hr_graph *graph = NULL;
    hr_ring_slot slot;

    (void)state;
    make_spans();
    assert_ok(hr_result_ring_create(device, 2, from.size, &ring));
    assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
    assert_ok(hr_ring_submit(&slot, 1, stream, copy_into_slot, NULL));
    assert_ok(hr_capture_begin(stream));
    hr_status status = hr_ring_receive(ring, HR_FOREVER, &slot);
    assert_ok(hr_capture_end(stream, &graph));
    assert_int_equal(status, hr_device_describe(device)->kind == HR_DEVICE_HIP && hr_ring_is_in_place(ring)
                                 ? HR_UNSUPPORTED
                                 : HR_OK);
    if (status != HR_OK) assert_ok(hr_ring_receive(ring, HR_FOREVER, &slot));
    assert_int_equal(*(const uint64_t *)slot.host, 9);
    hr_graph_destroy(graph);
    hr_ring_destroy(ring);
}

/* The caller's own memory, whose end we cannot see. */
static void launching_over_freed_memory_is_a_misuse(void **state) {
    hr_graph *graph = NULL;
    hr_status status;

    (void)state;
    make_spans();
    HR_ON_DEVICE(status, device, device->driver->allocate(to.size, false, &to.address));
    assert_ok(status);
    assert_ok(capture_copy(&graph));
    HR_ON_DEVICE(status, device, (device->driver->free(to.address, to.size), HR_OK));
    assert_ok(status);
    assert_fails(hr_graph_launch(graph, stream), HR_INVALID_ARGUMENT, "GraphLaunch");
    assert_int_equal(sim_take_misuses(), 1);
    hr_graph_destroy(graph);
}

static void any_call_may_fail_and_nothing_is_left(void **state) {
    (void)state;
    make_spans();
    sim_objects before = sim_live();
    for (uint64_t nth = 1, failures = 1; failures > 0; nth++) {
        hr_graph *graph = NULL;

        sim_reset();
        sim_fail(SIM_ANY, nth, SIM_ONCE);
        hr_status status = capture_copy(&graph);
        if (status == HR_OK) status = hr_graph_launch(graph, stream);
        failures = sim_summarize().injected_failures;
        sim_reset();
        assert_true(failures > 0 || (status == HR_OK && nth > 8));
        hr_graph_destroy(graph);
        assert_int_equal(sim_live().pending_operations, 0);
        assert_int_equal(sim_live().graphs, 0);
        assert_int_equal(sim_live().events, before.events);
        assert_ok(hr_stream_synchronize(stream));
    }
}

static void a_capture_that_the_host_program_spoils_still_ends(void **state) {
    hr_graph *graph = NULL;
    void *blocking = engine_stream_create(true);
    hr_stream *wrapped = NULL;
    uint64_t word = 0;

    (void)state;
    make_spans();
    assert_ok(hr_stream_wrap(device, blocking, &wrapped));
    assert_ok(hr_capture_begin(wrapped));
    assert_int_not_equal(engine_naive_upload(to.address, &word, sizeof word), 0);
    assert_fails(hr_copy_on_device(to, from, 8, wrapped), HR_INVALID_ARGUMENT, "(901)");
    assert_fails(hr_capture_end(wrapped, &graph), HR_INVALID_ARGUMENT, "spoiled the capture");
    assert_ok(hr_stream_synchronize(wrapped));
    hr_stream_destroy(wrapped);
    engine_stream_destroy(blocking);
}

static hr_capture_state state_of(hr_stream *on) {
    hr_capture_state capture = {0};
    hr_status status;

    HR_ON_DEVICE(status, device, hr_capture_state_of(on, &capture));
    assert_ok(status);
    return capture;
}

static void our_captures_are_told_from_the_callers(void **state) {
    (void)state;
    assert_false(state_of(stream).capturing);
    engine_begin_capture(hr_stream_native(stream));
    assert_true(state_of(stream).capturing);
    assert_null(state_of(stream).ours);
    assert_ok(hr_event_record(event, stream));
    assert_fails(hr_event_synchronize(event), HR_UNSUPPORTED, "recorded in a capture");
    assert_int_equal(engine_end_capture(hr_stream_native(stream)), 0);

    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_stream_wait(other_stream, event));
    assert_non_null(state_of(stream).ours);
    assert_ptr_equal(state_of(other_stream).ours, state_of(stream).ours);
    hr_capture_abandon(stream);
}

/* Objects are the letters of `names`. Each hook appends its mark and the letter; "c" refuses a launch. */
static char names[] = "abc";
static char trace[64];

static void note(char mark, const void *object) {
    memcpy(trace + strlen(trace), (char[]){mark, *(const char *)object, '\0'}, 3);
}

static hr_status before(void *object, hr_stream *on) {
    (void)on;
    note('<', object);
    return object == &names[2] ? HR_CANCELLED : HR_OK;
}

static hr_status after(void *object, hr_stream *on) {
    (void)on;
    note('>', object);
    return HR_OK;
}

static void retain(void *object) { note('+', object); }
static void release(void *object) { note(sim_live().pending_operations == 0 ? '-' : '!', object); }

static void capture_with(const char *letters) {
    static const hr_attachment_kind kind = {
        .before_launch = before, .after_launch = after, .retain = retain, .release = release};

    trace[0] = '\0';
    assert_ok(hr_capture_begin(stream));
    for (; *letters; letters++) assert_ok(hr_capture_attach(state_of(stream).ours, &kind, &names[*letters - 'a']));
}

static void attachments_surround_each_launch_and_outlast_the_last(void **state) {
    hr_graph *graph = NULL;

    (void)state;
    capture_with("bab");
    assert_ok(hr_capture_end(stream, &graph));
    assert_ok(hr_graph_launch(graph, stream));
    hr_graph_destroy(graph);
    assert_string_equal(trace, "+b+a<a<b>a>b-a-b");

    capture_with("ac");
    assert_ok(hr_capture_end(stream, &graph));
    assert_int_equal(hr_graph_launch(graph, stream), HR_CANCELLED);
    hr_graph_destroy(graph);
    assert_string_equal(trace, "+a+c<a<c>a-a-c");

    capture_with("a");
    hr_capture_abandon(stream);
    assert_string_equal(trace, "+a-a");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_launch_runs_only_when_it_is_waited_for),
        RIG_TEST(waiting_for_an_earlier_event_of_a_capturing_stream_spoils_nothing),
        RIG_TEST(receiving_during_a_capture_of_its_stream_loses_no_result),
        RIG_TEST(launching_over_freed_memory_is_a_misuse),
        RIG_TEST(any_call_may_fail_and_nothing_is_left),
        RIG_TEST(a_capture_that_the_host_program_spoils_still_ends),
        RIG_TEST(our_captures_are_told_from_the_callers),
        RIG_TEST(attachments_surround_each_launch_and_outlast_the_last),
    };

    if (!rig_start(argc, argv) || !engine_start(argv[1])) return 2;
    int failed = cmocka_run_group_tests(tests, NULL, rig_finish);
    engine_stop();
    return failed;
}
