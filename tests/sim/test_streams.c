/* The simulator's streams: work runs late, in the order that the vendors promise and no other. */
#include <semaphore.h>

#include "either.h"

static int synchronize(void *queue) { return stream_synchronize(queue); }

TEST(a_pinned_source_is_read_when_the_stream_is_waited_for) {
    OK(upload(device, pinned, SIZE, stream));
    OK(stream_synchronize(other));
    OK(stream_synchronize(NULL));
    assert_int_equal(sim_live().pending_operations, 1);
    fill_pattern(pinned, SIZE, 2, 0);
    OK(stream_synchronize(stream));
    assert_true(device_holds(device, SIZE, 2));
}

TEST(a_wait_for_an_event_runs_no_later_work) {
    OK(event_synchronize(event));
    OK(upload(device, pinned, SIZE, stream));
    OK(event_record(event, stream));
    OK(fill(device, 0, SIZE, stream));
    OK(event_synchronize(event));
    assert_true(device_holds(device, SIZE, 1));
}

TEST(work_ends_on_the_fourth_poll) {
    OK(upload(device, pinned, SIZE, stream));
    OK(event_record(event, stream));
    for (int i = 0; i < 3; i++) GIVES(event_query(event), NOT_READY);
    OK(event_query(event));
    assert_true(device_holds(device, SIZE, 1));
    OK(fill(device, 0, SIZE, stream));
    for (int i = 0; i < 3; i++) GIVES(stream_query(stream), NOT_READY);
    OK(stream_query(stream));
}

TEST(a_stream_waits_for_the_event_as_it_was_then) {
    OK(upload(device, pinned, SIZE / 2, stream));
    OK(event_record(event, stream));
    OK(stream_wait(other, event));
    OK(fill(device, 0, SIZE / 2, stream));
    OK(event_record(event, stream));
    OK(copy_on_device(device + SIZE / 2, device, SIZE / 2, other));
    OK(stream_synchronize(other));
    assert_true(device_holds(device + SIZE / 2, SIZE / 2, 1));
}

static bool runs_after(void *first, void *second) {
    OK(fill(device, 1, 1, first));
    OK(fill(device + 1, 1, 1, second));
    OK(stream_synchronize(second));
    bool ordered = sim_live().pending_operations == 0;
    OK(device_synchronize());
    return ordered;
}

TEST(the_legacy_stream_is_ordered_with_blocking_streams_only) {
    void *blocking = new_stream(BLOCKING);

    assert_true(runs_after(NULL, blocking));
    assert_true(runs_after(blocking, HR_CU_STREAM_LEGACY));
    assert_true(runs_after(NULL, PER_THREAD));
    assert_true(runs_after(PER_THREAD, NULL));
    assert_false(runs_after(PER_THREAD, blocking));
    assert_false(runs_after(NULL, stream));
    assert_false(runs_after(stream, NULL));
    OK(stream_destroy(blocking));
}

static int upload_on(void *queue) { return upload(device, pinned, SIZE, queue); }

TEST(each_thread_and_device_has_default_streams_of_its_own) {
    OK(on_another_thread(upload_on, PER_THREAD));
    OK(stream_synchronize(PER_THREAD));
    OK(use_device(1));
    OK(stream_synchronize(NULL));
    OK(device_synchronize());
    assert_false(device_holds(device, SIZE, 1));
    OK(use_device(0));
    OK(stream_synchronize(NULL));
    assert_true(device_holds(device, SIZE, 1));
}

TEST(a_synchronous_pageable_upload_has_arrived_only_on_hip) {
    char *source = new_pattern(SIZE, 2);

    OK(upload_now(device, source, SIZE));
    free(source);
    assert_int_equal(device_holds(device, SIZE, 2), is_hip());
    OK(stream_synchronize(NULL));
    assert_true(device_holds(device, SIZE, 2));
}

TEST(an_asynchronous_pageable_copy_blocks_on_hip_and_may_not_on_cuda) {
    char *host = new_pattern(SIZE, 2);

    OK(upload(device, host, SIZE, stream));
    fill_pattern(host, SIZE, 3, 0);
    OK(stream_synchronize(stream));
    assert_true(device_holds(device, SIZE, on("gb10") ? 3 : 2));
    OK(download(host, device, SIZE, stream));
    assert_int_equal(sim_live().pending_operations, !is_hip());
    OK(stream_synchronize(stream));
    assert_int_equal(sim_take_misuses(), on("gb10"));
    free(host);
}

TEST(an_event_is_recorded_only_on_its_own_device) {
    OK(use_device(1));
    void *far = new_stream(NON_BLOCKING);
    GIVES(event_record(event, far), INVALID_HANDLE);
    GIVES(event_record(event, NULL), INVALID_HANDLE);
    OK(event_record(event, stream));
    OK(stream_wait(far, event));
    OK(stream_destroy(far));
}

TEST(a_destroyed_stream_finishes_its_work_but_takes_no_more) {
    void *gone = new_stream(NON_BLOCKING);
    void *marker;

    OK(event_create(&marker));
    OK(upload(device, pinned, SIZE, gone));
    OK(event_record(marker, gone));
    OK(stream_destroy(gone));
    OK(event_synchronize(marker));
    assert_int_equal(sim_take_misuses(), is_hip()); /* HIP's event still points to the stream */
    assert_true(device_holds(device, SIZE, 1));
    OK(event_destroy(marker));

    GIVES(upload(device, pinned, SIZE, gone), INVALID_HANDLE);
    GIVES(stream_destroy(gone), INVALID_HANDLE);
    GIVES(event_query(marker), INVALID_HANDLE);
    assert_int_equal(sim_take_misuses(), 3);
    GIVES(stream_synchronize(event), INVALID_HANDLE);
}

TEST(a_stall_holds_its_stream_and_those_that_wait_for_it) {
    sim_stall(stream);
    OK(upload(device, pinned, SIZE / 2, stream));
    OK(event_record(event, stream));
    OK(stream_wait(other, event));
    task *waiter = start_task(synchronize, other);
    assert_true(sim_await_blocked(1));
    for (int i = 0; i < 10; i++) GIVES(event_query(event), NOT_READY);
    OK(upload_now(device + SIZE / 2, pinned, SIZE / 2));
    assert_false(device_holds(device, SIZE / 2, 1));
    sim_release(stream);
    OK(finish_task(waiter));
    assert_true(device_holds(device, SIZE / 2, 1));
}

TEST(a_stall_can_be_set_on_the_stream_of_a_later_copy) {
    sim_stall_at_copy(2);
    OK(fill(device, 0, SIZE, other));
    OK(upload(device, pinned, SIZE, stream));
    OK(stream_synchronize(other));
    task *waiter = start_task(synchronize, stream);
    assert_true(sim_await_blocked(1));
    sim_release_all();
    OK(finish_task(waiter));
}

static void pass_gate(void *gate) {
    while (sem_wait(gate) != 0) continue;
}

static void open_gate(void *gate) { sem_post(gate); }

TEST(running_work_blocks_neither_a_poll_nor_another_stream) {
    sem_t gate;

    sem_init(&gate, 0, 0);
    OK(call_host(stream, pass_gate, &gate));
    for (int i = 0; i < 10; i++) GIVES(stream_query(stream), NOT_READY);
    OK(call_host(other, open_gate, &gate));
    OK(stream_synchronize(other));
    OK(stream_synchronize(stream));
    sem_destroy(&gate);
}

static void call_the_driver(void *result) { *(int *)result = stream_query(other); }

TEST(a_host_function_may_not_call_the_driver) {
    int result = 0;

    OK(call_host(stream, call_the_driver, &result));
    OK(stream_synchronize(stream));
    GIVES(result, NOT_PERMITTED);
    assert_int_equal(sim_take_misuses(), 1);
}

static int round_trip(uint64_t seed) {
    char *there = NULL;
    char *here = NULL;
    void *own = NULL;
    void *marker = NULL;

    if (allocate(&there, seed % 8 ? SIZE : 256 * MIB) || allocate_pinned(&here, 2 * (size_t)SIZE)) return 1;
    if (stream_create(&own, seed % 2) || event_create(&marker)) return 2;
    void *queues[] = {own, NULL, PER_THREAD, stream};
    void *up = queues[seed % 4];
    void *down = queues[seed / 4 % 4];
    fill_pattern(here, SIZE, seed, 0);
    if (upload(there, here, SIZE, up) || event_record(marker, up) || stream_wait(down, marker)) return 3;
    if (download(here + SIZE, there, SIZE, down) || stream_synchronize(down)) return 4;
    if (!holds_pattern(here + SIZE, SIZE, seed, 0)) return 5;
    return event_destroy(marker) || stream_destroy(own) || free_pinned(here) || release(there);
}

static int round_trips(void *first_seed) {
    int result = 0;

    for (uint64_t i = 0; i < 5 && result == 0; i++) result = round_trip(*(uint64_t *)first_seed + i);
    return result;
}

TEST(sixty_four_threads_share_a_device) {
    task *tasks[64];
    uint64_t seeds[COUNT(tasks)];
    int failure = 0;

    for (size_t i = 0; i < COUNT(tasks); i++) {
        seeds[i] = 5 * i;
        tasks[i] = start_task(round_trips, &seeds[i]);
    }
    for (size_t i = 0; i < COUNT(tasks); i++) failure |= finish_task(tasks[i]);
    OK(failure);
    assert_int_equal(sim_summarize().copying_threads, COUNT(tasks));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_pinned_source_is_read_when_the_stream_is_waited_for),
        CASE(a_wait_for_an_event_runs_no_later_work),
        CASE(work_ends_on_the_fourth_poll),
        CASE(a_stream_waits_for_the_event_as_it_was_then),
        CASE(the_legacy_stream_is_ordered_with_blocking_streams_only),
        CASE(each_thread_and_device_has_default_streams_of_its_own),
        CASE(a_synchronous_pageable_upload_has_arrived_only_on_hip),
        CASE(an_asynchronous_pageable_copy_blocks_on_hip_and_may_not_on_cuda),
        CASE(an_event_is_recorded_only_on_its_own_device),
        CASE(a_destroyed_stream_finishes_its_work_but_takes_no_more),
        CASE(a_stall_holds_its_stream_and_those_that_wait_for_it),
        CASE(a_stall_can_be_set_on_the_stream_of_a_later_copy),
        CASE(running_work_blocks_neither_a_poll_nor_another_stream),
        CASE(a_host_function_may_not_call_the_driver),
        CASE(sixty_four_threads_share_a_device),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
