/* The rules that only CUDA's front has: contexts, and its form of the attributes. */
#include "either.h"

TEST(the_device_is_described_as_its_profile_says) {
    char name[64];
    int integrated;
    int major;
    const char *error;

    OK(cuDeviceGetName(name, sizeof name, 1));
    assert_non_null(strstr(name, "simulated"));
    OK(cuDeviceGetAttribute(&integrated, HR_CU_DEVICE_ATTRIBUTE_INTEGRATED, 0));
    OK(cuDeviceGetAttribute(&major, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    assert_int_equal(integrated, on("gb10"));
    assert_int_equal(major, on("gb10") ? 12 : 9);
    GIVES(cuDeviceGet(&major, 2), INVALID_DEVICE);
    OK(cuGetErrorName(2, &error));
    assert_string_equal(error, "CUDA_ERROR_OUT_OF_MEMORY");
    GIVES(cuGetErrorName(12345, &error), INVALID_VALUE);
}

static int allocate_with_no_context(void *unused) {
    char *address;

    (void)unused;
    return cuCtxPopCurrent_v2(NULL) ? -1 : allocate(&address, 1);
}

TEST(each_thread_has_a_stack_of_contexts) {
    void *second;
    void *popped;
    int index;

    GIVES(on_another_thread(allocate_with_no_context, NULL), INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRetain(&second, 1));
    OK(cuCtxPushCurrent_v2(second));
    OK(cuCtxGetDevice(&index));
    assert_int_equal(index, 1);
    OK(cuCtxPopCurrent_v2(&popped));
    assert_ptr_equal(popped, second);
    OK(cuCtxGetDevice(&index));
    assert_int_equal(index, 0);
    OK(cuCtxPopCurrent_v2(&popped));
    GIVES(cuCtxPopCurrent_v2(&popped), INVALID_CONTEXT);
    GIVES(cuStreamSynchronize(NULL), INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRelease_v2(1));
}

TEST(the_last_release_destroys_the_context_and_reports_what_it_held) {
    char *address;
    char *host;
    void *context;
    void *marker;
    unsigned flags;
    int active;

    OK(use_device(1));
    OK(allocate(&address, SIZE));
    OK(allocate_pinned(&host, SIZE));
    OK(event_create(&marker));
    void *queue = new_stream(NON_BLOCKING);
    OK(upload(address, host, SIZE, queue));
    OK(cuDevicePrimaryCtxRetain(&context, 1));
    OK(cuDevicePrimaryCtxRelease_v2(1));
    assert_int_equal(sim_take_misuses(), 0);
    OK(cuDevicePrimaryCtxRelease_v2(1));
    assert_int_equal(sim_take_misuses(), 4);
    OK(cuDevicePrimaryCtxGetState(1, &flags, &active));
    assert_false(active);

    GIVES(release(address), CONTEXT_IS_DESTROYED);
    GIVES(stream_synchronize(queue), INVALID_HANDLE);
    GIVES(cuDevicePrimaryCtxRelease_v2(1), INVALID_CONTEXT);
    OK(cuDevicePrimaryCtxRetain(&context, 1));
    GIVES(release(address), INVALID_VALUE);
    assert_int_equal(sim_take_misuses(), 4);
}

static void check_pointer(const char *address, unsigned type, unsigned managed, const char *start) {
    int attributes[] = {HR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, HR_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        HR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, HR_CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned got_type = 9;
    unsigned got_managed = 9;
    char *got_start = NULL;
    size_t size = 0;

    OK(cuPointerGetAttributes(4, attributes, (void *[]){&got_type, &got_managed, &got_start, &size}, ADDRESS(address)));
    assert_int_equal(got_type, type);
    assert_int_equal(got_managed, managed);
    assert_ptr_equal(got_start, start);
    assert_int_equal(size, start ? SIZE : 0);
}

TEST(pointer_attributes_describe_the_allocation_round_an_address) {
    char *managed;

    OK(allocate_managed(&managed, SIZE));
    check_pointer(device + SIZE - 1, HR_CU_MEMORYTYPE_DEVICE, 0, device);
    check_pointer(managed + 1, HR_CU_MEMORYTYPE_DEVICE, 1, managed);
    check_pointer(pinned + 1, HR_CU_MEMORYTYPE_HOST, 0, pinned);
    check_pointer(pinned + SIZE, 0, 0, NULL);
    OK(release(managed));
    check_pointer(managed, 0, 0, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_device_is_described_as_its_profile_says),
        CASE(each_thread_has_a_stack_of_contexts),
        CASE(the_last_release_destroys_the_context_and_reports_what_it_held),
        CASE(pointer_attributes_describe_the_allocation_round_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
