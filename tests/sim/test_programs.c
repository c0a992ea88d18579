/* What ordinary programs call and the library does not. */
#include "either.h"
#include "vendor/cuda_program.h"
#include "vendor/hip_program.h"

/* NOLINTBEGIN(readability-redundant-declaration): the lists may overlap */
HR_CUDA_PROGRAM_FUNCTIONS(DECLARE)
HR_CUDA_EARLIER_FUNCTIONS(DECLARE)
HR_HIP_PROGRAM_FUNCTIONS(DECLARE)
/* NOLINTEND(readability-redundant-declaration) */
__typeof__(cuMemcpyAsync) cuMemcpyAsync_ptsz;
__typeof__(hipMemcpyAsync) hipMemcpyAsync_spt;

static int copy_now(void *to, const void *from, size_t size) {
    return is_hip() ? hipMemcpy(to, from, size, HR_hipMemcpyDefault) : cuMemcpy(ADDRESS(to), ADDRESS(from), size);
}

TEST(a_copy_takes_its_direction_from_the_addresses) {
    char *second;
    char heap[16] = "";
    sim_call calls[4];

    OK(allocate(&second, SIZE));
    OK(copy_now(device, pinned, SIZE));
    OK(copy_now(second, device, SIZE));
    memset(pinned, 0, SIZE);
    OK(copy_now(pinned, second, SIZE));
    OK(copy_now(heap, pinned, sizeof heap));
    assert_true(holds_pattern(pinned, SIZE, 1, 0) && holds_pattern(heap, sizeof heap, 1, 0));
    assert_int_equal(sim_record(SIM_COPY, calls, 4), 4);
    assert_true(calls[0].direction == SIM_UPLOAD && calls[1].direction == SIM_ON_DEVICE);
    assert_true(calls[2].direction == SIM_DOWNLOAD && calls[3].direction == SIM_ON_HOST);
    OK(release(second));
}

TEST(a_twin_entry_takes_null_for_the_threads_own_stream) {
    OK(is_hip() ? hipMemcpyAsync_spt(device, pinned, SIZE, HR_hipMemcpyDefault, NULL)
                : cuMemcpyAsync_ptsz(ADDRESS(device), ADDRESS(pinned), SIZE, NULL));
    assert_false(device_holds(device, SIZE, 1));
    OK(stream_synchronize(PER_THREAD));
    assert_true(device_holds(device, SIZE, 1));

    fill_pattern(pinned, SIZE, 2, 0);
    OK(upload(device, pinned, SIZE, NULL));
    OK(stream_synchronize(PER_THREAD));
    assert_true(device_holds(device, SIZE, 1));
    OK(stream_synchronize(NULL));
}

TEST(fills_write_words_and_rows_and_nothing_between) {
    unsigned char bytes[12];

    OK(is_hip() ? hipMemsetD32(device, 0x04030201, 3) : cuMemsetD32_v2(ADDRESS(device), 0x04030201, 3));
    OK(is_hip() ? hipMemset2DAsync(device, 4, 9, 1, 2, NULL) : cuMemsetD2D8Async(ADDRESS(device), 4, 9, 1, 2, NULL));
    OK(device_synchronize());
    assert_true(sim_peek(device, bytes, sizeof bytes));
    assert_memory_equal(bytes, ((unsigned char[]){9, 2, 3, 4, 9, 2, 3, 4, 1, 2, 3, 4}), sizeof bytes);
    GIVES(is_hip() ? hipMemsetD32(device, 0, SIZE / 4 + 1) : cuMemsetD32_v2(ADDRESS(device), 0, SIZE / 4 + 1),
          INVALID_VALUE);
}

TEST(a_peer_copy_runs_in_its_streams_order) {
    void *here = NULL;
    void *there = NULL;
    char *remote;

    if (!is_hip()) OK(cuCtxGetCurrent(&here));
    OK(use_device(1));
    if (!is_hip()) OK(cuCtxGetCurrent(&there));
    OK(allocate(&remote, SIZE));
    OK(use_device(0));
    OK(upload(device, pinned, SIZE, stream));
    OK(is_hip() ? hipMemcpyPeerAsync(remote, 1, device, 0, SIZE, stream)
                : cuMemcpyPeerAsync(ADDRESS(remote), there, ADDRESS(device), here, SIZE, stream));
    assert_false(device_holds(remote, SIZE, 1));
    OK(stream_synchronize(stream));
    assert_true(device_holds(remote, SIZE, 1));
    OK(release(remote));
}

TEST(a_function_that_is_lacking_is_reported_when_it_is_called) {
    void *entry = NULL;

    OK(is_hip() ? hipGetProcAddress("hipMallocArray", &entry, 700, 0, NULL)
                : cuGetProcAddress_v2("cuArrayCreate", &entry, 12000, 0, NULL));
    assert_int_equal(sim_take_misuses(), 0);
    GIVES(((int (*)(void))entry)(), NOT_SUPPORTED);
    assert_int_equal(sim_take_misuses(), 1);
}

TEST(a_created_context_has_its_own_legacy_stream_and_frees_what_it_holds) {
    void *context;
    void *current;
    char *address;
    uint64_t before = sim_live().device_bytes;

    OK(upload(device, pinned, SIZE, NULL));
    OK(cuCtxCreate_v2(&context, 0, 0));
    OK(allocate(&address, SIZE));
    OK(stream_synchronize(NULL));
    OK(cuCtxSynchronize());
    assert_false(device_holds(device, SIZE, 1));
    GIVES(event_record(event, NULL), INVALID_HANDLE);
    OK(cuStreamGetCtx(stream, &current));
    assert_ptr_not_equal(current, context);

    OK(cuCtxDestroy_v2(context));
    assert_int_equal(sim_live().device_bytes, before);
    OK(stream_synchronize(NULL));
    assert_true(device_holds(device, SIZE, 1));
}

static void *entry_for(const char *name, int version, uint64_t flags) {
    void *entry = NULL;

    OK(cuGetProcAddress_v2(name, &entry, version, flags, NULL));
    return entry;
}

TEST(a_lookup_goes_by_version_and_by_the_default_stream) {
    if (BY_SYSTEM(false, true)) skip_because("an imported function's address is that of a stub");
    assert_ptr_equal(entry_for("cuMemAlloc", 12000, 0), (void *)cuMemAlloc_v2);
    assert_ptr_equal(entry_for("cuCtxCreate", 11000, 0), (void *)cuCtxCreate_v2);
    assert_ptr_equal(entry_for("cuCtxCreate", 12000, 0), (void *)cuCtxCreate_v3);
    assert_ptr_equal(entry_for("cuCtxCreate", 13000, 0), (void *)cuCtxCreate_v4);
    assert_ptr_equal(entry_for("cuMemcpyAsync", 12000, 1), (void *)cuMemcpyAsync);
    assert_ptr_equal(entry_for("cuMemcpyAsync", 12000, 2), (void *)cuMemcpyAsync_ptsz);
    assert_null(entry_for("malloc", 12000, 0));
}

int main(void) {
    const struct CMUnitTest both[] = {
        CASE(a_copy_takes_its_direction_from_the_addresses),
        CASE(a_twin_entry_takes_null_for_the_threads_own_stream),
        CASE(fills_write_words_and_rows_and_nothing_between),
        CASE(a_peer_copy_runs_in_its_streams_order),
        CASE(a_function_that_is_lacking_is_reported_when_it_is_called),
    };
    const struct CMUnitTest cuda[] = {
        CASE(a_created_context_has_its_own_legacy_stream_and_frees_what_it_holds),
        CASE(a_lookup_goes_by_version_and_by_the_default_stream),
    };

    return cmocka_run_group_tests(both, NULL, NULL) || (!is_hip() && cmocka_run_group_tests(cuda, NULL, NULL));
}
