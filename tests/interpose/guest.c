/* The program still sees the vendor's order, blocking and errors, in all of its contexts, threads and processes. */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig.h"

static void need_cuda(void) {
    if (is_hip()) skip_because("HIP has no contexts of its own");
}

static void assert_all_are(const char *bytes, char value) {
    assert_true(bytes[0] == value && memcmp(bytes, bytes + 1, LARGE - 1) == 0);
}

TEST(blocking_streams_and_the_legacy_one_follow_each_other) {
    void *blocking = new_stream(BLOCKING);

    OK(fill(large, 1, LARGE, NULL));
    OK(download(got, large, LARGE, blocking));
    OK(stream_synchronize(blocking));
    assert_all_are(got, 1);
    OK(fill(large, 2, LARGE, blocking));
    OK(download_now(got, large, LARGE));
    assert_all_are(got, 2);
    OK(stream_destroy(blocking));
    assert_routed();
}

TEST(a_stalled_stream_holds_up_no_other) {
    sim_stall(other);
    OK(fill(device, 1, SIZE, other));
    OK(upload_now(large, given, LARGE));
    OK(download(got, large, LARGE, stream));
    OK(stream_synchronize(stream));
    assert_true(holds_pattern(got, LARGE, 1, 0));
}

TEST(what_the_vendor_only_queues_does_not_block) {
    char *buffer = NULL;

    OK(allocate_pinned(&buffer, LARGE));
    sim_stall(stream);
    OK(fill(large, 3, LARGE, stream));
    OK(download(buffer, large, LARGE, stream));
    OK(upload(large, buffer, LARGE, stream));
    if (!is_hip()) OK(upload(large, given, 3 * MIB, stream));
    sim_release(stream);
    OK(stream_synchronize(stream));
    assert_all_are(buffer, 3);
    OK(free_pinned(buffer));
}

TEST(a_wrong_copy_gets_the_vendors_code_and_changes_nothing) {
    char *first = NULL;
    char *second = NULL;

    assert_true(sim_pack_allocations(2 * LARGE));
    OK(allocate(&first, 4 * MIB));
    OK(allocate(&second, 4 * MIB));
    assert_true(sim_poke(first, given, 4 * MIB));
    GIVES(upload_now(first, got, LARGE), INVALID_VALUE);
    assert_true(device_holds(first, 4 * MIB, 1));
    GIVES(download_now(got, first, LARGE), INVALID_VALUE);
    GIVES(upload_now(large, NULL, LARGE), INVALID_VALUE);
    GIVES(upload_now(got, given, LARGE), INVALID_VALUE);
    GIVES(upload_now(got, large, LARGE), INVALID_VALUE);
    OK(pin(got, MIB));
    GIVES(download_now(got, large, LARGE), INVALID_VALUE);
    OK(unpin(got));
    assert_int_not_equal(copy_2d(true, given, 4096, large, 2048, 4096, 1000), 0);
    assert_all_are(got, 0);
    if (is_hip()) assert_int_not_equal(hipGetLastError(), 0);
    OK(release(first));
    OK(release(second));
}

TEST(a_failing_driver_gives_its_own_code) {
    sim_fail(SIM_COPY, 1, SIM_FROM_THEN_ON);
    GIVES(upload_now(large, given, LARGE), UNKNOWN);
    if (is_hip()) assert_int_equal(hipGetLastError(), HR_CUDA_ERROR_UNKNOWN);
}

TEST(a_failure_on_a_route_is_not_the_programs) {
    for (sim_kind kind = SIM_PIN; kind <= SIM_SYNCHRONIZE; kind++) {
        OK(fill(large, 0, LARGE, NULL));
        sim_fail(kind, 2, SIM_ONCE);
        OK(upload_now(large, given, LARGE));
        assert_int_equal(sim_summarize().injected_failures, 1);
        sim_reset();
        if (is_hip()) OK(hipGetLastError());
        OK(device_synchronize());
        assert_true(device_holds(large, LARGE, 1));
    }
}

TEST(a_captured_copy_becomes_a_node) {
    void *graph = NULL;
    void *executable = NULL;

    OK(begin_capture(stream, GLOBAL));
    OK(upload(large, given, LARGE, stream));
    OK(end_capture(stream, &graph));
    assert_false(device_holds(large, LARGE, 1));
    OK(EITHER(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags, &executable, graph, 0));
    OK(EITHER(cuGraphLaunch, hipGraphLaunch, executable, stream));
    OK(stream_synchronize(stream));
    assert_true(device_holds(large, LARGE, 1));
    OK(EITHER(cuGraphExecDestroy, hipGraphExecDestroy, executable));
    OK(graph_destroy(graph));
}

TEST(the_first_routed_copy_spoils_no_capture) {
    void *graph = NULL;

    OK(begin_capture(stream, GLOBAL));
    OK(upload(large, given, LARGE, other));
    OK(download(got, large, LARGE, other));
    OK(end_capture(stream, &graph));
    OK(graph_destroy(graph));
    OK(stream_synchronize(other));
    assert_true(holds_pattern(got, LARGE, 1, 0));
    assert_routed();
}

TEST(a_synchronous_copy_in_a_capture_fails_as_the_vendors_does) {
    void *captured = new_stream(is_hip() ? NON_BLOCKING : BLOCKING);
    void *graph = NULL;

    OK(begin_capture(captured, RELAXED));
    GIVES(upload_now(large, given, LARGE), STREAM_CAPTURE_IMPLICIT);
    GIVES(end_capture(captured, &graph), STREAM_CAPTURE_INVALIDATED);
    if (is_hip()) (void)hipGetLastError();
    OK(stream_destroy(captured));
}

static int copy_on(void *index) { return use_device(*(int *)index) != 0 || !goes_there_and_back(); }

TEST(threads_and_devices_share_one_pinned_limit) {
    int indexes[] = {0, 0, 0, 0, 1, 1};
    task *tasks[COUNT(indexes)];

    for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = start_task(copy_on, &indexes[i]);
    for (size_t i = 0; i < COUNT(tasks); i++) OK(finish_task(tasks[i]));
    assert_in_range(sim_summarize().peak_pinned_bytes, SIZE + 1, SIZE + 16 * MIB);
}

/* The first upload leaves room for one slot more. */
TEST(a_context_that_comes_later_gets_a_share_of_the_limit) {
    const size_t size = 4 * LARGE;
    char *zeros = calloc(size, 1);
    char *there[2] = {NULL, NULL};

    OK(allocate(&there[0], size));
    OK(upload_now(there[0], zeros, size));
    OK(use_device(1));
    OK(allocate(&there[1], size));
    uint64_t pins = sim_count(SIM_PIN);
    for (int i = 0; i < 100 && sim_count(SIM_PIN) < pins + 3; i++) OK(upload_now(there[1], zeros, size));
    assert_true(sim_count(SIM_PIN) >= pins + 3);
    assert_routed();
    assert_in_range(sim_summarize().peak_pinned_bytes, SIZE + 14 * MIB, SIZE + 16 * MIB);
    OK(release(there[1]));
    OK(release(there[0]));
    free(zeros);
}

TEST(a_stream_of_another_device_is_routed_there) {
    OK(use_device(1));
    OK(upload(large, given, LARGE, stream));
    OK(stream_synchronize(stream));
    assert_true(device_holds(large, LARGE, 1));
    assert_routed();
}

TEST(a_created_context_is_used_and_then_left) {
    need_cuda();
    for (int round = 0; round < 2; round++) {
        sim_objects before = sim_live();
        void *context = NULL;
        void *current = NULL;

        OK(cuCtxCreate_v2(&context, 0, 1));
        assert_true(goes_there_and_back());
        OK(cuCtxGetCurrent(&current));
        assert_ptr_equal(current, context);
        OK(cuCtxDestroy_v2(context));
        sim_objects after = sim_live();
        assert_memory_equal(&after, &before, sizeof after);
    }
    assert_int_equal(sim_count_function("cuDevicePrimaryCtxRetain"), 0);
    assert_routed();
}

TEST(a_release_that_is_not_the_last_keeps_the_pool) {
    void *context = NULL;

    need_cuda();
    assert_true(goes_there_and_back());
    uint64_t pinned_bytes = sim_live().pinned_bytes;
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    assert_int_equal(sim_live().pinned_bytes, pinned_bytes);
}

TEST(copies_are_routed_after_a_reset) {
    OK(use_device(1));
    assert_true(goes_there_and_back());
    OK(is_hip() ? hipDeviceReset() : cuDevicePrimaryCtxReset_v2(1));
    assert_true(goes_there_and_back());
    assert_routed();
}

/* The pages that a pool pins in place are kept from forked children. */
static size_t unforked_kibibytes(void) {
    FILE *maps = fopen("/proc/self/smaps", "r");
    size_t total = 0;
    size_t size = 0;

    assert_non_null(maps);
    for (char line[512]; fgets(line, sizeof line, maps);) {
        if (strncmp(line, "Size:", 5) == 0) size = strtoul(line + 5, NULL, 10);
        if (strncmp(line, "VmFlags:", 8) == 0 && strstr(line, " dc")) total += size;
    }
    fclose(maps);
    return total;
}

TEST(copies_are_routed_and_no_pool_is_left_after_a_reset_that_went_unseen) {
    Dl_info info;
    void *driver = NULL;

    need_cuda();
    assert_true(dladdr1(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"), &info, &driver, RTLD_DL_LINKMAP));
    int (*reset)(int) = (int (*)(int))dlsym(driver, "cuDevicePrimaryCtxReset_v2");
    OK(use_device(1));
    assert_true(goes_there_and_back());
    size_t mapped = unforked_kibibytes();
    for (int round = 0; round < 4; round++) {
        OK(reset(1));
        assert_true(goes_there_and_back());
    }
    assert_routed();
    assert_true(unforked_kibibytes() <= mapped + 2 * LARGE / 1024);
}

TEST(a_forked_child_gets_the_vendors_refusal) {
    int status = 0;

    assert_true(goes_there_and_back());
    pid_t child = fork();
    if (child == 0) {
        int code = upload_now(large, given, LARGE);

        (void)(is_hip() ? hipDeviceReset() : cuDevicePrimaryCtxReset_v2(0));
        _exit(code);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    GIVES(WEXITSTATUS(status), NOT_INITIALIZED);
    assert_true(goes_there_and_back());
}

TEST(a_program_that_uses_headrace_has_its_bytes_moved_once) {
    hr_device *gpu = NULL;

    assert_ok(hr_device_open("auto", NULL, &gpu));
    hr_span span = {.address = large, .size = LARGE, .device = gpu};
    assert_ok(hr_upload(span, given, LARGE));
    assert_ok(hr_download(got, span, LARGE));
    assert_true(holds_pattern(got, LARGE, 1, 0));
    assert_int_equal(sim_summarize().uploaded_bytes + sim_summarize().downloaded_bytes, 2 * LARGE);
    hr_device_close(gpu);
    assert_int_equal(sim_live().pinned_bytes, SIZE);
}

int run_guest_tests(void) {
    const struct CMUnitTest tests[] = {
        RUN_CASE(blocking_streams_and_the_legacy_one_follow_each_other),
        RUN_CASE(a_stalled_stream_holds_up_no_other),
        RUN_CASE(what_the_vendor_only_queues_does_not_block),
        RUN_CASE(a_wrong_copy_gets_the_vendors_code_and_changes_nothing),
        RUN_CASE(a_failing_driver_gives_its_own_code),
        RUN_CASE(a_failure_on_a_route_is_not_the_programs),
        RUN_CASE(a_captured_copy_becomes_a_node),
        RUN_CASE(the_first_routed_copy_spoils_no_capture),
        RUN_CASE(a_synchronous_copy_in_a_capture_fails_as_the_vendors_does),
        RUN_CASE(threads_and_devices_share_one_pinned_limit),
        RUN_CASE(a_context_that_comes_later_gets_a_share_of_the_limit),
        RUN_CASE(a_stream_of_another_device_is_routed_there),
        RUN_CASE(a_created_context_is_used_and_then_left),
        RUN_CASE(a_release_that_is_not_the_last_keeps_the_pool),
        RUN_CASE(copies_are_routed_after_a_reset),
        RUN_CASE(copies_are_routed_and_no_pool_is_left_after_a_reset_that_went_unseen),
        RUN_CASE(a_forked_child_gets_the_vendors_refusal),
        RUN_CASE(a_program_that_uses_headrace_has_its_bytes_moved_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
