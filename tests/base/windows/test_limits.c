/* The CPUs and RAM that the process may use. */
#include <windows.h>

#include "base/os_limits.h"
#include "support/support.h"

static void the_affinity_mask_limits_the_cpus(void **state) {
    DWORD_PTR before = 0;
    DWORD_PTR system = 0;

    (void)state;
    assert_true(GetProcessAffinityMask(GetCurrentProcess(), &before, &system));
    if (__builtin_popcountll(before) < 2) skip_because("a limit shows only with two CPUs or more");
    assert_true(hr_usable_cpus("") >= 2);
    assert_true(SetProcessAffinityMask(GetCurrentProcess(), before & -before));
    size_t cpus = hr_usable_cpus("");
    SetProcessAffinityMask(GetCurrentProcess(), before);
    assert_int_equal(cpus, 1);
}

static void some_of_the_ram_is_available(void **state) {
    (void)state;
    assert_in_range(hr_available_ram(""), MIB, hr_total_ram() - peak_resident_bytes());
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_affinity_mask_limits_the_cpus),
        cmocka_unit_test(some_of_the_ram_is_available),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
