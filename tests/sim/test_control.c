/* What tests ask of the simulator: the record of calls, chosen failures and live objects; and a forked child. */
#include <stdio.h>
#include <unistd.h>

#include "either.h"

TEST(calls_are_counted_and_recorded) {
    char pageable[100] = "";
    sim_call calls[8];

    OK(upload(device, pinned, SIZE, stream));
    OK(copy_2d(true, pageable, 40, device, 10, 10, 3));
    OK(stream_synchronize(stream));
    OK(download_now(pageable, device, 7));
    assert_int_equal(sim_take_misuses(), on("gb10"));

    assert_int_equal(sim_count(SIM_ANY), 4);
    assert_int_equal(sim_count(SIM_SYNCHRONIZE), 1);
    assert_int_equal(sim_record(SIM_COPY, calls, COUNT(calls)), 3);
    assert_string_equal(calls[0].name, is_hip() ? "hipMemcpyHtoDAsync" : "cuMemcpyHtoDAsync_v2");
    assert_int_equal(sim_count_function(calls[0].name), 1);
    assert_int_equal(calls[0].host_side, SIM_PINNED);
    assert_ptr_equal(calls[0].stream, stream);
    assert_int_equal(calls[0].thread, sim_thread());
    assert_int_equal(calls[1].bytes, 30);
    assert_int_equal(calls[2].direction, SIM_DOWNLOAD);
    assert_int_equal(calls[2].host_side, SIM_PAGEABLE);

    sim_summary summary = sim_summarize();
    assert_int_equal(summary.uploaded_bytes, SIZE + 30);
    assert_int_equal(summary.largest_pageable_source, 90);
    assert_int_equal(summary.pageable_writes, 1);
    assert_int_equal(summary.synchronous_copies, 1);
    sim_reset();
    assert_int_equal(sim_count(SIM_ANY) + sim_record(SIM_ANY, calls, 1) + sim_summarize().uploads, 0);
}

TEST(the_record_is_bounded_and_the_counts_are_not) {
    static sim_call calls[SIM_RECORD_LIMIT + 1];

    for (size_t i = 0; i < COUNT(calls); i++) OK(event_query(event));
    assert_int_equal(sim_record(SIM_ANY, calls, COUNT(calls)), SIM_RECORD_LIMIT);
    assert_int_equal(sim_count(SIM_ANY), COUNT(calls));
}

TEST(the_chosen_call_fails_once_and_has_no_effect) {
    sim_fail(SIM_COPY, 2, SIM_ONCE);
    OK(upload(device, pinned, SIZE, stream));
    OK(stream_synchronize(stream));
    GIVES(fill(device, 0, SIZE, stream), UNKNOWN);
    OK(download(pinned, device, SIZE, stream));
    OK(stream_synchronize(stream));
    assert_true(holds_pattern(pinned, SIZE, 1, 0));
    assert_int_equal(sim_summarize().injected_failures, 1);
}

TEST(a_lasting_failure_of_any_call_spares_those_that_undo) {
    char *kept;
    char *refused;
    void *no_stream;

    sim_fail(SIM_ANY, 2, SIM_FROM_THEN_ON);
    OK(allocate(&kept, 1));
    GIVES(allocate(&refused, 1), OUT_OF_MEMORY);
    GIVES(allocate_pinned(&refused, 1), OUT_OF_MEMORY);
    GIVES(pin(&refused, 1), OUT_OF_MEMORY);
    GIVES(stream_create(&no_stream, 1), UNKNOWN);
    OK(release(kept));
}

TEST(a_failed_wait_leaves_nothing_running) {
    sim_fail_function(is_hip() ? "hipStreamSynchronize" : "cuStreamSynchronize", 1, SIM_ONCE, 700);
    OK(event_synchronize(event));
    OK(upload(device, pinned, SIZE, stream));
    GIVES(stream_synchronize(stream), ILLEGAL_ADDRESS);
    assert_int_equal(sim_live().pending_operations, 0);
}

TEST(live_objects_and_peaks_are_counted) {
    char *managed;
    char own[10];

    OK(allocate_managed(&managed, 100));
    OK(pin(own, sizeof own));
    sim_objects live = sim_live();
    const sim_objects expected = {
        .device_bytes = SIZE + 100,
        .device_allocations = 2,
        .managed_bytes = 100,
        .pinned_bytes = SIZE + sizeof own,
        .pinned_allocations = 2,
        .registered_bytes = sizeof own,
        .streams = 2,
        .events = 1,
        .context_references = is_hip() ? 0 : 2,
    };
    assert_memory_equal(&live, &expected, sizeof live);
    OK(unpin(own));
    OK(release(managed));
    assert_int_equal(sim_summarize().peak_device_bytes, SIZE + 100);
    assert_int_equal(sim_summarize().peak_pinned_bytes, SIZE + sizeof own);
}

TEST(a_test_can_write_device_memory_behind_the_driver) {
    assert_true(sim_poke(device + 1, pinned, SIZE - 1));
    assert_true(device_holds(device + 1, SIZE - 1, 1));
    assert_false(sim_poke(device + 1, pinned, SIZE));
}

TEST(the_other_vendor_has_no_device) {
    int count = -1;

    GIVES(is_hip() ? cuInit(0) : hipGetDeviceCount(&count), NO_DEVICE);
    if (!is_hip()) assert_int_equal(count, 0);
    OK(EITHER(cuDeviceGetCount, hipGetDeviceCount, &count));
    assert_int_equal(count, 2);
}

#ifdef _WIN32
SKIPPED_TEST(a_forked_child_cannot_call_the_driver_and_reports_no_leak, "Windows has no fork")
#else
TEST(a_forked_child_cannot_call_the_driver_and_reports_no_leak) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        bool refused =
            EITHER(cuInit, hipInit, 0) == 3 && release(device) == 3 && upload(device, pinned, 1, stream) == 3;
        exit(refused ? 0 : 9);
    }
    OK(wait_for_child(child));
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(calls_are_counted_and_recorded),
        CASE(the_record_is_bounded_and_the_counts_are_not),
        CASE(the_chosen_call_fails_once_and_has_no_effect),
        CASE(a_lasting_failure_of_any_call_spares_those_that_undo),
        CASE(a_failed_wait_leaves_nothing_running),
        CASE(live_objects_and_peaks_are_counted),
        CASE(a_test_can_write_device_memory_behind_the_driver),
        CASE(the_other_vendor_has_no_device),
        CASE(a_forked_child_cannot_call_the_driver_and_reports_no_leak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
