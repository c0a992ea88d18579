/* Rings and placement on any device. The work is all copies, so no compiler is needed. */
#include <pthread.h>

#include "device/conformance/engine.h"
#include "rig.h"
#include "vendor_graph.h"

enum { WORD = 8, SIZE = 1000, STEPS = 60, THREADS = 4 };

static const uint64_t millisecond = 1000000;
static hr_ring *inputs, *results;
static hr_span scratch; /* a row for each input slot */
static _Atomic int calls;

static void open_rings(size_t input_slots, size_t result_slots) {
    calls = 0;
    scratch = new_span(input_slots * SIZE);
    assert_ok(hr_input_ring_create(device, input_slots, SIZE, &inputs));
    assert_ok(hr_result_ring_create(device, result_slots, SIZE, &results));
}

static void close_rings(void) {
    hr_ring_destroy(inputs);
    hr_ring_destroy(results);
    inputs = results = NULL;
}

static hr_ring_slot acquire(hr_ring *ring) {
    hr_ring_slot slot;

    assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
    return slot;
}

static hr_status nothing(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user, (void)on, (void)slots;
    return HR_OK;
}

/* Copies the first slot to the second, late. It goes through the device, as a driver may do a copy between two
 * places on the host at once. */
static hr_status echo(void *user, hr_stream *on, const hr_ring_slot *slots) {
    hr_span row = {(char *)scratch.address + slots[0].index * SIZE, SIZE, device};
    hr_status status = queue_delay(on);

    (void)user;
    calls++;
    if (status == HR_OK) status = hr_copy_on_device(row, slots[0].span, SIZE, on);
    return status == HR_OK ? hr_copy_on_device(slots[1].span, row, SIZE, on) : status;
}

/* Copies the slot's first word to the span that `user` points to, late. */
static hr_status keep_word(void *user, hr_stream *on, const hr_ring_slot *slots) {
    hr_status status = queue_delay(on);

    return status == HR_OK ? hr_copy_on_device(*(hr_span *)user, slots[0].span, WORD, on) : status;
}

static void prepare_step(uint64_t step, hr_ring_slot slots[2]) {
    slots[0] = acquire(inputs);
    slots[1] = acquire(results);
    fill_pattern(slots[0].host, SIZE, step, 0);
    slots[1].tag = step;
}

static void expect_result(uint64_t step) {
    hr_ring_slot slot;

    assert_ok(hr_ring_receive(results, HR_FOREVER, &slot));
    assert_int_equal(slot.tag, step);
    assert_true(holds_pattern(slot.host, SIZE, step, 0));
    assert_ok(hr_ring_release(slot));
}

/* Keeps `depth` steps in flight, on the two streams in turn. Without a replay it submits `work`. */
static void run_steps(size_t depth, hr_stream *even, hr_stream *odd, hr_work work, void *user, hr_replay *replay) {
    for (uint64_t step = 0; step < STEPS + depth; step++) {
        hr_stream *on = step % 2 ? odd : even;
        hr_ring_slot slots[2];

        if (step >= depth) expect_result(step - depth);
        if (step >= STEPS) continue;
        prepare_step(step, slots);
        assert_ok(replay ? hr_ring_replay(slots, 2, on, replay) : hr_ring_submit(slots, 2, on, work, user));
    }
}

static void every_step_gets_its_own_input_and_result(void **state) {
    (void)state;
    for (size_t slots = 1; slots <= 3; slots++) {
        open_rings(slots, 4);
        run_steps(4, stream, stream, echo, NULL, NULL);
        run_steps(4, stream, other_stream, echo, NULL, NULL);
        close_rings();
    }
}

static void a_replay_captures_once_for_each_slot(void **state) {
    hr_replay *replay = NULL;

    (void)state;
    open_rings(3, 3);
    assert_ok(hr_replay_create(echo, NULL, &replay));
    hr_replay_hide_result_tags(replay);
    run_steps(3, stream, stream, NULL, NULL, replay);
    assert_int_equal(calls, 3);
    close_rings();

    open_rings(2, 3);
    run_steps(3, stream, other_stream, NULL, NULL, replay);
    assert_in_range(calls, 3, 6);
    close_rings();
    hr_replay_destroy(replay);
}

static void the_callers_own_streams_serve(void **state) {
    void *natives[] = {NULL, ENGINE_PER_THREAD_STREAM, engine_stream_create(true)};

    (void)state;
    for (size_t i = 0; i < COUNT(natives); i++) {
        hr_stream *wrapped = NULL;
        hr_replay *replay = NULL;

        open_rings(2, 3);
        assert_ok(hr_stream_wrap(device, natives[i], &wrapped));
        assert_ok(hr_replay_create(echo, NULL, &replay));
        hr_replay_hide_result_tags(replay);
        run_steps(3, wrapped, wrapped, echo, NULL, NULL);
        run_steps(3, wrapped, wrapped, NULL, NULL, replay);
        hr_replay_destroy(replay);
        hr_stream_destroy(wrapped);
        close_rings();
    }
    engine_stream_destroy(natives[2]);
}

/* As an engine that knows nothing of our graphs: it captures and launches with the vendor's calls. */
static hr_status launch_own_graph(void *user, hr_stream *on, const hr_ring_slot *slots) {
    void **graph = (void **)user + slots[0].index * 2 + slots[1].index;

    if (!*graph) {
        engine_begin_capture(hr_stream_native(on));
        assert_ok(echo(NULL, on, slots));
        *graph = vendor_graph_create(hr_stream_native(on));
    }
    vendor_graph_launch(*graph, hr_stream_native(on));
    return HR_OK;
}

static void the_callers_own_graphs_serve(void **state) {
    void *graphs[4] = {0};

    (void)state;
    if (!engine_has_gpu()) skip_because("the CPU device has no graphs but ours");
    open_rings(2, 2);
    run_steps(2, stream, stream, launch_own_graph, (void *)graphs, NULL);
    assert_int_equal(calls, 2);
    close_rings();
    for (size_t i = 0; i < COUNT(graphs); i++) {
        if (graphs[i]) vendor_graph_destroy(graphs[i]);
    }
}

static void *feed_from_thread(void *row) {
    hr_stream *own = NULL;
    hr_status status = hr_stream_create(device, &own);

    for (size_t step = 0; step < STEPS && status == HR_OK; step++) {
        hr_span word = word_of(*(hr_span *)row, step);
        hr_ring_slot slot;

        status = hr_ring_acquire(inputs, 60000 * millisecond, &slot);
        if (status != HR_OK) break;
        *(uintptr_t *)slot.host = (uintptr_t)word.address;
        status = hr_ring_submit(&slot, 1, own, keep_word, &word);
    }
    hr_stream_destroy(own);
    return status == HR_OK ? row : NULL;
}

static void more_threads_than_slots_share_a_ring(void **state) {
    pthread_t threads[THREADS];
    hr_span rows[THREADS];

    (void)state;
    open_rings(THREADS - 1, 1);
    for (size_t i = 0; i < THREADS; i++) rows[i] = new_span((size_t)STEPS * WORD);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, feed_from_thread, &rows[i]), 0);
    for (size_t i = 0; i < THREADS; i++) {
        void *outcome = NULL;

        pthread_join(threads[i], &outcome);
        assert_non_null(outcome);
        for (size_t step = 0; step < STEPS; step++) {
            assert_int_equal(read_word(word_of(rows[i], step)), (uintptr_t)word_of(rows[i], step).address);
        }
    }
    close_rings();
}

static void a_wait_that_could_never_end_is_an_error(void **state) {
    hr_ring_slot slot;

    (void)state;
    open_rings(2, 1);
    hr_ring_slot first = acquire(inputs);
    acquire(inputs);
    assert_fails(hr_ring_acquire(inputs, HR_FOREVER, &slot), HR_INVALID_ARGUMENT, "submit or release one");
    assert_fails(hr_ring_acquire(inputs, HR_NO_WAIT, &slot), HR_TIMED_OUT, "no slot");
    assert_fails(hr_ring_acquire(inputs, millisecond, &slot), HR_TIMED_OUT, "no slot");
    assert_null(slot.host);
    assert_ok(hr_ring_release(first));
    assert_ok(hr_ring_acquire(inputs, HR_NO_WAIT, &slot));

    assert_fails(hr_ring_receive(results, HR_FOREVER, &slot), HR_INVALID_ARGUMENT, "no result can come");
    assert_fails(hr_ring_receive(results, millisecond, &slot), HR_TIMED_OUT, "no result");
    slot = acquire(results);
    assert_ok(hr_ring_submit(&slot, 1, stream, nothing, NULL));
    assert_fails(hr_ring_acquire(results, HR_FOREVER, &slot), HR_INVALID_ARGUMENT, "receive a result");
    close_rings();
}

static void a_slot_serves_for_one_turn(void **state) {
    (void)state;
    open_rings(1, 1);
    hr_ring_slot old = acquire(inputs);
    hr_ring_slot twice[] = {old, old};
    assert_fails(hr_ring_submit(twice, 2, stream, nothing, NULL), HR_INVALID_ARGUMENT, "already");
    assert_ok(hr_ring_submit(&old, 1, stream, nothing, NULL));
    assert_fails(hr_ring_submit(&old, 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "already");
    assert_fails(hr_ring_release(old), HR_INVALID_ARGUMENT, "already");

    hr_ring_slot next = acquire(inputs);
    assert_fails(hr_ring_submit(&old, 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "already");
    assert_ok(hr_ring_release(next));
    assert_fails(hr_ring_release(next), HR_INVALID_ARGUMENT, "already");

    next = acquire(results);
    assert_ok(hr_ring_submit(&next, 1, stream, nothing, NULL));
    assert_ok(hr_ring_receive(results, HR_FOREVER, &next));
    assert_fails(hr_ring_submit(&next, 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "holds a result");
    close_rings();
}

static hr_status launch_graph(void *graph, hr_stream *on, const hr_ring_slot *slots) {
    (void)slots;
    return hr_graph_launch(graph, on);
}

static hr_status overrun(void *user, hr_stream *on, const hr_ring_slot *slots) {
    hr_span wide = {slots[0].span.address, SIZE + 1, device};

    return hr_copy_on_device(*(hr_span *)user, wide, wide.size, on);
}

static void work_may_use_only_the_slots_that_it_is_submitted_with(void **state) {
    hr_span kept = new_span(SIZE + 1);
    hr_graph *graph = NULL;

    (void)state;
    open_rings(3, 1);
    hr_ring_slot slots[] = {acquire(inputs), acquire(inputs), acquire(inputs)};
    assert_fails(keep_word(&kept, stream, slots), HR_INVALID_ARGUMENT, "not being submitted");
    assert_ok(hr_capture_begin(stream));
    assert_ok(keep_word(&kept, stream, slots));
    assert_fails(hr_ring_submit(slots, 1, stream, nothing, NULL), HR_UNSUPPORTED, "hr_ring_replay()");
    assert_ok(hr_capture_end(stream, &graph));

    assert_fails(hr_graph_launch(graph, stream), HR_INVALID_ARGUMENT, "captured slot 0");
    assert_fails(hr_ring_submit(&slots[1], 1, stream, launch_graph, graph), HR_INVALID_ARGUMENT, "captured slot 0");
    assert_fails(hr_ring_submit(&slots[2], 1, stream, overrun, &kept), HR_INVALID_ARGUMENT, "leaves slot 2");
    *(uint64_t *)slots[0].host = 77;
    assert_ok(hr_ring_submit(&slots[0], 1, stream, launch_graph, graph));
    close_rings();
    assert_int_equal(read_word(kept), 77);
    assert_fails(hr_graph_launch(graph, stream), HR_INVALID_ARGUMENT, "captured slot 0");
    hr_graph_destroy(graph);
}

static hr_status fail_after_queueing(void *user, hr_stream *on, const hr_ring_slot *slots) {
    hr_status status = keep_word(user, on, slots);

    return status == HR_OK ? HR_CANCELLED : status;
}

static hr_status leave_capturing(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user, (void)slots;
    return hr_capture_begin(on);
}

static void work_that_fails_gives_no_result_and_loses_no_slot(void **state) {
    hr_span kept = new_span(WORD);
    hr_replay *replay = NULL;
    hr_ring_slot slots[2];

    (void)state;
    open_rings(1, 1);
    prepare_step(0, slots);
    *(uint64_t *)slots[0].host = 5;
    assert_int_equal(hr_ring_submit(slots, 2, stream, fail_after_queueing, &kept), HR_CANCELLED);
    assert_fails(hr_ring_receive(results, HR_NO_WAIT, slots), HR_TIMED_OUT, "no result");
    prepare_step(1, slots);
    assert_int_equal(read_word(kept), 5);

    assert_fails(hr_ring_submit(slots, 2, stream, leave_capturing, NULL), HR_UNSUPPORTED, "left its stream capturing");
    prepare_step(2, slots);
    assert_ok(hr_replay_create(fail_after_queueing, &kept, &replay));
    assert_int_equal(hr_ring_replay(slots, 2, stream, replay), HR_CANCELLED);
    hr_replay_destroy(replay);
    run_steps(1, stream, stream, echo, NULL, NULL);
    close_rings();
}

static hr_status echo_size(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user;
    calls++;
    hr_status status = hr_copy_on_device(scratch, slots[0].span, slots[0].size, on);
    return status == HR_OK ? hr_copy_on_device(slots[1].span, scratch, slots[0].size, on) : status;
}

static void replay_size(hr_replay *replay, size_t size, uint64_t seed) {
    hr_ring_slot slots[2];

    prepare_step(seed, slots);
    slots[0].size = slots[1].size = size;
    assert_ok(hr_ring_replay(slots, 2, stream, replay));
    assert_ok(hr_ring_receive(results, HR_FOREVER, slots));
    assert_true(holds_pattern(slots[0].host, size, seed, 0));
    assert_ok(hr_ring_release(slots[0]));
}

static void a_replay_has_a_graph_for_each_size_up_to_a_limit(void **state) {
    enum { MOST = 32 };
    hr_replay *replay = NULL;

    (void)state;
    open_rings(1, 1);
    assert_ok(hr_replay_create(echo_size, NULL, &replay));
    hr_replay_hide_result_tags(replay);
    replay_size(replay, 8, 1);
    replay_size(replay, 8, 2);
    replay_size(replay, 32, 3);
    assert_int_equal(calls, 2);
    for (size_t size = 1; size <= MOST + 2; size++) replay_size(replay, size, 100 + size);
    calls = 0;
    for (size_t size = 1; size <= MOST + 2; size++) replay_size(replay, size, 200 + size);
    assert_int_equal(calls, 2);
    hr_replay_destroy(replay);
    close_rings();
}

static hr_status fill_with_tag(void *user, hr_stream *on, const hr_ring_slot *slots) {
    (void)user;
    calls++;
    return hr_fill_bytes(scratch, (uint8_t)slots[0].tag, WORD, on);
}

/* What the work made of the tag. */
static uint8_t replay_tag(hr_replay *replay, hr_ring *ring, uint64_t tag) {
    hr_ring_slot slot = acquire(ring);

    slot.tag = tag;
    assert_ok(hr_ring_replay(&slot, 1, stream, replay));
    assert_ok(hr_stream_synchronize(stream));
    if (ring == results) {
        assert_ok(hr_ring_receive(results, HR_FOREVER, &slot));
        assert_int_equal(slot.tag, tag);
        assert_ok(hr_ring_release(slot));
    }
    return (uint8_t)read_word(word_of(scratch, 0));
}

static void a_replay_sees_each_steps_own_tags(void **state) {
    hr_replay *replay = NULL;

    (void)state;
    open_rings(1, 1);
    assert_ok(hr_replay_create(fill_with_tag, NULL, &replay));
    for (uint64_t step = 0; step < 4; step++) {
        assert_int_equal(replay_tag(replay, inputs, step % 2 + 1), step % 2 + 1);
        assert_int_equal(replay_tag(replay, results, step % 2 + 3), step % 2 + 3);
    }
    assert_int_equal(calls, 4);
    hr_replay_hide_result_tags(replay);
    for (uint64_t step = 1; step < 4; step++) assert_int_equal(replay_tag(replay, results, step), 0);
    assert_int_equal(replay_tag(replay, inputs, 2), 2);
    assert_int_equal(calls, 5);
    hr_replay_destroy(replay);
    close_rings();
}

static hr_status intrude(void) { return hr_copy_on_device(word_of(scratch, 1), word_of(scratch, 0), WORD, stream); }

static hr_status meet_an_intruder(void *intruders_status, hr_stream *on, const hr_ring_slot *slots) {
    *(hr_status *)intruders_status = on_another_thread(intrude);
    return echo(NULL, on, slots);
}

static void another_threads_work_is_not_taken_into_a_replay(void **state) {
    hr_status intruders_status = HR_OK;
    hr_replay *replay = NULL;

    (void)state;
    open_rings(1, 1);
    assert_ok(hr_replay_create(meet_an_intruder, &intruders_status, &replay));
    hr_replay_hide_result_tags(replay);
    run_steps(1, stream, stream, NULL, NULL, replay);
    assert_int_equal(intruders_status, HR_UNSUPPORTED);
    assert_non_null(strstr(thread_message, "hr_ring_replay()"));
    hr_replay_destroy(replay);
    close_rings();
}

static hr_memory_usage usage(void) {
    hr_memory_usage now = {.struct_size = sizeof now};

    assert_ok(hr_device_usage(device, &now));
    return now;
}

static void a_ring_is_counted_and_lies_where_the_traits_say(void **state) {
    (void)state;
    for (int copy = 0; copy <= 1; copy++) {
        reopen_with((hr_settings){.ring_copy = copy ? HR_ON : HR_OFF});
        bool in_place = !copy && (traits()->integrated || traits()->host_addressable);
        scratch = new_span((size_t)3 * SIZE);
        hr_memory_usage before = usage();

        assert_ok(hr_input_ring_create(device, 3, SIZE, &inputs));
        assert_ok(hr_result_ring_create(device, 2, SIZE, &results));
        assert_int_equal(hr_ring_is_in_place(inputs), in_place);
        assert_int_equal(usage().pinned - before.pinned, 5 * KIB);
        assert_int_equal(usage().device - before.device, in_place ? 0 : 5 * KIB);
        run_steps(2, stream, stream, echo, NULL, NULL);
        acquire(inputs);
        hr_ring_slot slot = acquire(inputs);
        assert_int_equal(slot.host == slot.span.address, in_place);
        assert_int_equal(((uintptr_t)slot.host | (uintptr_t)slot.span.address) % HR_ALIGNMENT, 0);
        close_rings();
        assert_int_equal(usage().pinned, before.pinned);
        assert_int_equal(usage().device, before.device);
    }
}

static void without_pinned_memory_an_input_ring_still_works(void **state) {
    hr_device *reader = NULL;

    (void)state;
    reopen_with((hr_settings){.no_pinned = HR_ON});
    hr_span row = new_span((size_t)STEPS * WORD);
    assert_ok(hr_input_ring_create(device, 2, SIZE, &inputs));
    assert_non_null(feed_from_thread(&row));
    close_rings();
    if (traits()->misses_pages) {
        assert_fails(hr_result_ring_create(device, 2, SIZE, &results), HR_UNSUPPORTED, "HEADRACE_NO_PINNED");
    } else {
        open_rings(2, 3);
        run_steps(3, stream, stream, echo, NULL, NULL);
        close_rings();
    }
    assert_int_equal(usage().pinned_peak, 0);

    /* This handle may be unable to download. */
    assert_ok(hr_device_open(hr_device_describe(device)->name, NULL, &reader));
    row.device = reader;
    for (size_t i = 0; i < STEPS; i++) assert_int_equal(read_word(word_of(row, i)), (uintptr_t)word_of(row, i).address);
    hr_device_close(reader);
}

static void a_bare_host_buffer_is_for_staging_only_on_an_integrated_device(void **state) {
    hr_span kept = new_span(WORD);
    uint64_t *pinned = new_pinned(1);
    hr_span bare = {pinned, WORD, device};

    (void)state;
    *pinned = 3;
    assert_ok(hr_placement_check(device, HR_IN_DEVICE_MEMORY));
    assert_ok(hr_placement_check(device, HR_IN_MANAGED_MEMORY));
    assert_ok(hr_placement_check(device, HR_IN_RING_SLOT));
    if (traits()->integrated && !traits()->host_addressable) {
        assert_fails(hr_placement_check(device, HR_IN_PINNED_MEMORY), HR_UNSUPPORTED, "hr_input_ring_create()");
        assert_fails(hr_copy_on_device(kept, bare, WORD, stream), HR_UNSUPPORTED, "hr_input_ring_create()");
        assert_ok(hr_upload_async(kept, pinned, WORD, stream));
    } else {
        assert_ok(hr_placement_check(device, HR_IN_PINNED_MEMORY));
        assert_ok(hr_copy_on_device(kept, bare, WORD, stream));
    }
    assert_ok(hr_stream_synchronize(stream));
    assert_int_equal(read_word(kept), 3);

    bool pageable_serves = traits()->host_addressable || (traits()->host_page_tables && !traits()->integrated);
    assert_int_equal(hr_placement_check(device, HR_IN_PAGEABLE_MEMORY), pageable_serves ? HR_OK : HR_UNSUPPORTED);
}

static void bad_arguments_are_refused_and_cost_no_slot(void **state) {
    hr_ring_slot slot = {0};

    (void)state;
    assert_fails(hr_input_ring_create(device, 0, SIZE, &inputs), HR_INVALID_ARGUMENT, "slots");
    assert_fails(hr_input_ring_create(device, SIZE_MAX, SIZE, &inputs), HR_INVALID_ARGUMENT, "slots");
    assert_fails(hr_input_ring_create(device, 2, 0, &inputs), HR_INVALID_ARGUMENT, "empty");
    assert_fails(hr_result_ring_create(device, 2, SIZE_MAX, &results), HR_INVALID_ARGUMENT, "overflow");
    assert_fails(hr_ring_submit(&slot, 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "ring is NULL");
    assert_fails(hr_ring_release(slot), HR_INVALID_ARGUMENT, "ring is NULL");
    assert_fails(hr_placement_check(device, (hr_placement)99), HR_INVALID_ARGUMENT, "99");

    open_rings(1, 1);
    assert_fails(hr_ring_receive(inputs, HR_NO_WAIT, &slot), HR_INVALID_ARGUMENT, "input ring");
    slot = acquire(inputs);
    assert_fails(hr_ring_submit(&slot, 0, stream, nothing, NULL), HR_INVALID_ARGUMENT, "not 0");
    assert_fails(hr_ring_submit(&slot, HR_MOST_SUBMITTED + 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "not 9");
    assert_fails(hr_ring_submit(&slot, 1, stream, NULL, NULL), HR_INVALID_ARGUMENT, "work");
    assert_fails(hr_ring_replay(&slot, 1, stream, NULL), HR_INVALID_ARGUMENT, "replay");
    slot.size++;
    assert_fails(hr_ring_submit(&slot, 1, stream, nothing, NULL), HR_INVALID_ARGUMENT, "do not fit");
    slot.size = 0;
    assert_ok(hr_ring_submit(&slot, 1, stream, nothing, NULL));
    assert_int_equal(acquire(inputs).size, SIZE);
    close_rings();
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_step_gets_its_own_input_and_result),
        RIG_TEST(a_replay_captures_once_for_each_slot),
        RIG_TEST(a_replay_has_a_graph_for_each_size_up_to_a_limit),
        RIG_TEST(a_replay_sees_each_steps_own_tags),
        RIG_TEST(another_threads_work_is_not_taken_into_a_replay),
        RIG_TEST(the_callers_own_streams_serve),
        RIG_TEST(the_callers_own_graphs_serve),
        RIG_TEST(more_threads_than_slots_share_a_ring),
        RIG_TEST(a_wait_that_could_never_end_is_an_error),
        RIG_TEST(a_slot_serves_for_one_turn),
        RIG_TEST(work_may_use_only_the_slots_that_it_is_submitted_with),
        RIG_TEST(work_that_fails_gives_no_result_and_loses_no_slot),
        RIG_TEST(a_ring_is_counted_and_lies_where_the_traits_say),
        RIG_TEST(without_pinned_memory_an_input_ring_still_works),
        RIG_TEST(a_bare_host_buffer_is_for_staging_only_on_an_integrated_device),
        RIG_TEST(bad_arguments_are_refused_and_cost_no_slot),
    };

    if (!rig_start(argc, argv) || !engine_start(argv[1])) return 2;
    int failed = cmocka_run_group_tests(tests, NULL, rig_finish);
    engine_stop();
    return failed;
}
