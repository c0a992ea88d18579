/* A load under a profiler, whose library is the argument. NVTX finds it by a variable, and ROCTx by its name. */
#include <dlfcn.h>

#include "fixture.h"

static void *profiler;

static void a_load_is_one_range_that_names_its_device_and_source(void **state) {
    test_path file = pattern_file("weights", MIB, 0);
    char expected[2048];

    (void)state;
    assert_non_null(profiler);
    assert_ok(hr_load_ranges(device, &(hr_range){.path = file.text, .size = MIB, .span = arena}, 1, NULL));
    (void)snprintf(expected, sizeof expected, "headrace load onto cpu: %s ended 77", file.text);
    assert_string_equal(dlsym(profiler, "profiler_seen"), expected);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {load_test(a_load_is_one_range_that_names_its_device_and_source)};

    device_name = "cpu";
    profiler = dlopen(argv[argc - 1], RTLD_NOW);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
