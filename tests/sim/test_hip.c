/* The rules that only HIP's front has: the current device, the last error, and its form of the attributes. */
#include "either.h"

TEST(the_device_is_described_as_its_profile_says) {
    hr_hip_properties properties;
    int integrated;
    int warp;

    OK(hipGetDevicePropertiesR0600(&properties, 1));
    assert_non_null(strstr(properties.name, "simulated"));
    assert_string_equal(properties.architecture, on("mi300") ? "gfx942:sramecc+:xnack-" : "gfx1151");
    OK(hipDeviceGetAttribute(&integrated, HR_hipDeviceAttributeIntegrated, 0));
    OK(hipDeviceGetAttribute(&warp, HR_hipDeviceAttributeWarpSize, 0));
    assert_int_equal(integrated, on("strix-halo"));
    assert_int_equal(warp, on("mi300") ? 64 : 32);
    assert_string_equal(hipGetErrorName(2), "hipErrorOutOfMemory");
}

static int last_error(void *unused) {
    (void)unused;
    return hipGetLastError();
}

TEST(each_thread_has_a_current_device) {
    int index;

    OK(hipSetDevice(1));
    GIVES(hipSetDevice(2), INVALID_DEVICE);
    OK(on_another_thread(last_error, NULL));
    OK(hipGetDevice(&index));
    assert_int_equal(index, 1);
}

TEST(an_error_stays_with_its_thread_until_it_is_read) {
    GIVES(hipSetDevice(2), INVALID_DEVICE);
    OK(fill(device, 0, 1, stream));
    GIVES(hipStreamQuery(stream), NOT_READY);
    OK(on_another_thread(last_error, NULL));
    GIVES(hipPeekAtLastError(), INVALID_DEVICE);
    GIVES(hipGetLastError(), INVALID_DEVICE);
    OK(hipGetLastError());
}

static int type_of(const void *address) {
    hr_hip_pointer_info info;

    OK(hipPointerGetAttributes(&info, address));
    return info.type;
}

TEST(pointer_attributes_describe_the_allocation_round_an_address) {
    hr_hip_pointer_info info;
    char *managed;
    void *start;
    size_t size;

    OK(allocate_managed(&managed, SIZE));
    assert_int_equal(type_of(device + 1), HR_hipMemoryTypeDevice);
    assert_int_equal(type_of(managed), HR_hipMemoryTypeManaged);
    assert_int_equal(type_of(pinned), HR_hipMemoryTypeHost);
    assert_int_equal(type_of(&info), HR_hipMemoryTypeUnregistered);
    GIVES(hipPointerGetAttributes(&info, NULL), INVALID_VALUE);
    OK(hipPointerGetAttribute(&start, HR_HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, pinned + 5));
    OK(hipPointerGetAttribute(&size, HR_HIP_POINTER_ATTRIBUTE_RANGE_SIZE, pinned + 5));
    assert_ptr_equal(start, pinned);
    assert_int_equal(size, SIZE);
    GIVES(hipPointerGetAttribute(&size, HR_HIP_POINTER_ATTRIBUTE_RANGE_SIZE, &info), INVALID_VALUE);
    OK(release(managed));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_device_is_described_as_its_profile_says),
        CASE(each_thread_has_a_current_device),
        CASE(an_error_stays_with_its_thread_until_it_is_read),
        CASE(pointer_attributes_describe_the_allocation_round_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
