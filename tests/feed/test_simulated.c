/* What only the simulator can show of rings: stalled work, the calls that are made, and failures of the driver. */
#include <pthread.h>

#include "rig.h"
#include "sim/control.h"

enum { SIZE = 4096 };

static hr_ring *inputs, *results;

static hr_status delay(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user, (void)slots;
    return queue_delay(on);
}

static hr_ring_slot submit_one(hr_ring *ring, hr_stream *on) {
    hr_ring_slot slot;

    assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
    assert_ok(hr_ring_submit(&slot, 1, on, delay, NULL));
    return slot;
}

static void a_slot_is_withheld_while_its_work_is_stalled(void **state) {
    hr_ring_slot slot;

    (void)state;
    assert_ok(hr_input_ring_create(device, 1, SIZE, &inputs));
    assert_ok(hr_result_ring_create(device, 1, SIZE, &results));
    sim_stall(hr_stream_native(stream));
    submit_one(inputs, stream);
    submit_one(results, stream);
    assert_fails(hr_ring_acquire(inputs, HR_NO_WAIT, &slot), HR_TIMED_OUT, "no slot");
    assert_fails(hr_ring_acquire(inputs, 2000000, &slot), HR_TIMED_OUT, "no slot");
    assert_fails(hr_ring_receive(results, 2000000, &slot), HR_TIMED_OUT, "no result");
    sim_release_all();
    assert_ok(hr_ring_acquire(inputs, HR_FOREVER - 1, &slot));
    assert_ok(hr_ring_receive(results, HR_FOREVER - 1, &slot));
    hr_ring_destroy(inputs);
    hr_ring_destroy(results);
}

static void a_stalled_stream_holds_up_only_its_own_slots(void **state) {
    (void)state;
    assert_ok(hr_input_ring_create(device, 2, SIZE, &inputs));
    sim_stall(hr_stream_native(stream));
    submit_one(inputs, stream);
    for (int i = 0; i < 3; i++) assert_int_equal(submit_one(inputs, other_stream).index, 1);
    sim_release_all();
    hr_ring_destroy(inputs);
}

static void receiving_waits_for_no_later_step(void **state) {
    hr_ring_slot slot;

    (void)state;
    assert_ok(hr_result_ring_create(device, 2, SIZE, &results));
    submit_one(results, stream);
    submit_one(results, stream);
    assert_ok(hr_ring_receive(results, HR_FOREVER, &slot));
    assert_true(sim_live().pending_operations > 0);
    hr_ring_destroy(results);
    assert_int_equal(sim_live().pending_operations, 0);
}

static void a_stream_lasts_while_an_event_on_it_may_be_waited_for(void **state) {
    uint64_t before = sim_live().streams;
    hr_stream *streams[3];
    hr_graph *graph = NULL;

    (void)state;
    for (size_t i = 0; i < COUNT(streams); i++) assert_ok(hr_stream_create(device, &streams[i]));
    assert_ok(hr_input_ring_create(device, 1, SIZE, &inputs));
    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_capture_end(stream, &graph));
    submit_one(inputs, streams[0]);
    assert_ok(hr_graph_launch(graph, streams[1]));
    assert_ok(hr_event_record(event, streams[2]));
    uint64_t all = sim_live().streams;
    for (size_t i = 0; i < COUNT(streams); i++) hr_stream_destroy(streams[i]);
    assert_int_equal(sim_live().streams, all);

    hr_ring_destroy(inputs);
    hr_graph_destroy(graph);
    assert_ok(hr_event_record(event, stream));
    assert_int_equal(sim_live().streams, before);
}

static void *destroy_inputs(void *unused) {
    hr_ring_destroy(inputs);
    return unused;
}

static void destroying_a_ring_waits_before_it_frees(void **state) {
    pthread_t thread;

    (void)state;
    assert_ok(hr_input_ring_create(device, 2, SIZE, &inputs));
    sim_stall(hr_stream_native(stream));
    submit_one(inputs, stream);
    sim_reset();
    assert_int_equal(pthread_create(&thread, NULL, destroy_inputs, NULL), 0);
    assert_true(sim_await_blocked(1));
    assert_int_equal(sim_count_function("cuEventDestroy_v2") + sim_count_function("hipEventDestroy"), 0);
    sim_release_all();
    pthread_join(thread, NULL);
}

static void only_the_used_bytes_are_copied_and_on_a_side_stream(void **state) {
    hr_ring_slot slot;
    sim_call copies[4];

    (void)state;
    assert_ok(hr_input_ring_create(device, 2, SIZE, &inputs));
    assert_ok(hr_ring_acquire(inputs, HR_FOREVER, &slot));
    slot.size = 24;
    sim_reset();
    assert_ok(hr_ring_submit(&slot, 1, stream, delay, NULL));
    assert_int_equal(sim_count(SIM_SYNCHRONIZE), 0);
    assert_int_equal(sim_summarize().uploaded_bytes, traits()->integrated ? 0 : 24);
    if (!traits()->integrated) {
        assert_int_equal(sim_record(SIM_COPY, copies, COUNT(copies)), 2);
        assert_int_not_equal(copies[0].host_side, SIM_PAGEABLE);
        assert_ptr_not_equal(copies[0].stream, hr_stream_native(stream));
    }
    hr_ring_destroy(inputs);
}

static hr_status echo(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user;
    return hr_copy_on_device(slots[1].span, slots[0].span, SIZE, on);
}

/* It may fail, but a result that it receives is right. */
static hr_status try_step(hr_replay *replay, uint64_t step) {
    hr_ring_slot slots[2] = {0};
    hr_ring_slot result;
    hr_status status = hr_ring_acquire(inputs, HR_FOREVER, &slots[0]);

    if (status == HR_OK) status = hr_ring_acquire(results, HR_FOREVER, &slots[1]);
    if (status == HR_OK) {
        fill_pattern(slots[0].host, SIZE, step, 0);
        slots[1].tag = step;
        status = hr_ring_replay(slots, 2, stream, replay);
    }
    for (size_t i = 0; i < COUNT(slots) && status != HR_OK; i++) (void)hr_ring_release(slots[i]);
    if (status == HR_OK) status = hr_ring_receive(results, HR_FOREVER, &result);
    if (status != HR_OK) return status;
    assert_true(holds_pattern(result.host, SIZE, result.tag, 0));
    return hr_ring_release(result);
}

static void fail_in_turn(sim_kind kind, sim_duration duration) {
    sim_objects before = sim_live();

    for (uint64_t nth = 1, failures = 1; failures > 0; nth++) {
        hr_replay *replay = NULL;

        results = NULL;
        sim_reset();
        sim_fail(kind, nth, duration);
        assert_ok(hr_replay_create(echo, NULL, &replay));
        hr_replay_hide_result_tags(replay);
        hr_status status = hr_input_ring_create(device, 2, SIZE, &inputs);
        if (status == HR_OK) status = hr_result_ring_create(device, 2, SIZE, &results);
        for (uint64_t step = 0; step < 3 && status == HR_OK; step++) status = try_step(replay, step);
        failures = sim_summarize().injected_failures;
        sim_reset();
        assert_true(failures > 0 || (status == HR_OK && nth > 1));
        if (results && duration == SIM_ONCE) assert_ok(try_step(replay, 9));
        assert_ok(hr_stream_synchronize(stream));
        hr_replay_destroy(replay);
        hr_ring_destroy(inputs);
        hr_ring_destroy(results);
        sim_objects after = sim_live();
        assert_memory_equal(&after, &before, sizeof before);
    }
}

static void any_call_may_fail_and_no_result_is_wrong(void **state) {
    (void)state;
    fail_in_turn(SIM_ANY, SIM_ONCE);
    for (sim_kind kind = SIM_PIN; kind <= SIM_CREATE; kind++) fail_in_turn(kind, SIM_FROM_THEN_ON);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(a_slot_is_withheld_while_its_work_is_stalled),
        RIG_TEST(a_stalled_stream_holds_up_only_its_own_slots),
        RIG_TEST(receiving_waits_for_no_later_step),
        RIG_TEST(a_stream_lasts_while_an_event_on_it_may_be_waited_for),
        RIG_TEST(destroying_a_ring_waits_before_it_frees),
        RIG_TEST(only_the_used_bytes_are_copied_and_on_a_side_stream),
        RIG_TEST(any_call_may_fail_and_no_result_is_wrong),
    };

    return rig_start(argc, argv) ? cmocka_run_group_tests(tests, NULL, rig_finish) : 2;
}
