/* Settings, as a program sees them. */
#include <stdlib.h>

#include "support/support.h"

static hr_status open_with(const char *variable, const char *text, const hr_settings *options, hr_setting_info *found,
                           hr_traits *traits) {
    hr_device *device = NULL;

    setenv(variable, text, 1);
    hr_status status = hr_device_open("cpu", options, &device);
    unsetenv(variable);
    for (size_t i = 0; hr_device_setting(device, i); i++) {
        if (found && strcmp(hr_device_setting(device, i)->name, variable) == 0) *found = *hr_device_setting(device, i);
    }
    if (device && traits) *traits = *hr_device_describe(device)->traits;
    hr_device_close(device);
    return status;
}

static uint64_t value_of(const char *variable, const char *text) {
    hr_setting_info found = {.value = UINT64_MAX};

    assert_ok(open_with(variable, text, NULL, &found, NULL));
    assert_int_equal(found.source, *text ? HR_FROM_ENVIRONMENT : HR_FROM_DEFAULT);
    return found.value;
}

static hr_traits traits_with(const char *variable, const char *text) {
    hr_traits traits = {0};

    assert_ok(open_with(variable, text, NULL, NULL, &traits));
    return traits;
}

static void a_switch_is_on_only_when_it_is_true(void **state) {
    static const char *const on[] = {"1", "true", "ON", "Yes"};
    static const char *const off[] = {"0", "FALSE", "off", "no", ""};

    (void)state;
    for (size_t i = 0; i < COUNT(on); i++) assert_int_equal(value_of("HEADRACE_UNIFIED_MEMORY", on[i]), 1);
    for (size_t i = 0; i < COUNT(off); i++) assert_int_equal(value_of("HEADRACE_UNIFIED_MEMORY", off[i]), 0);
    assert_int_equal(value_of("HEADRACE_IGNORE_TRAILING_BYTES", "1"), 1);
    assert_int_equal(value_of("HEADRACE_IGNORE_TRAILING_BYTES", ""), 0);
}

static void a_size_has_binary_or_decimal_units_and_may_have_a_fraction(void **state) {
    static const struct {
        const char *text;
        uint64_t size;
    } good[] = {{"0", 0},
                {"7b", 7},
                {"5GB", 5000000000},
                {" 10.0 kb\r\n", 10000},
                {"1.5GiB", 3 * GIB / 2},
                {"2.k", 2 * KIB},
                {"0.0015K", 1},
                {"4.1GB", 4100000000},
                {"0.99999999999999999999999T", 1024 * GIB - 1},
                {"18446744073709551615", UINT64_MAX}};
    static const char *const bad[] = {"",
                                      "GB",
                                      "-1",
                                      "1.5",
                                      "1,5GB",
                                      ".5G",
                                      "1e3",
                                      "5iB",
                                      "5Gi",
                                      "5 G B",
                                      "5PB",
                                      "16777216T",
                                      "18446744073709551616"};
    uint64_t size;

    (void)state;
    for (size_t i = 0; i < COUNT(good); i++) {
        assert_ok(hr_parse_size("limit", good[i].text, &size));
        assert_int_equal(size, good[i].size);
    }
    for (size_t i = 0; i < COUNT(bad); i++)
        assert_fails(hr_parse_size("limit", bad[i], &size), HR_INVALID_ARGUMENT, "limit is '");
}

static void sizes_take_binary_units(void **state) {
    (void)state;
    assert_int_equal(value_of("HEADRACE_PINNED_LIMIT", "64M"), 64 * MIB);
    assert_int_equal(value_of("HEADRACE_PINNED_LIMIT", "64MiB"), 64 * MIB);
    assert_int_equal(value_of("HEADRACE_PINNED_LIMIT", "2g"), 2 * GIB);
    assert_int_equal(value_of("HEADRACE_PINNED_LIMIT", "65536"), 64 * KIB);
    assert_int_equal(value_of("HEADRACE_PINNED_LIMIT", ""), 128 * MIB);
}

static void anything_else_is_an_error_that_names_the_variable(void **state) {
    static const char *const cases[][3] = {
        {"HEADRACE_NO_PINNED", "2", "HEADRACE_NO_PINNED is '2'"},
        {"HEADRACE_LOG", "\x1B[0m", "HEADRACE_LOG is '\\x1b[0m'"},
        {"HEADRACE_THREADS", "0", "HEADRACE_THREADS is 0, but must be at least 1"},
        {"HEADRACE_THREADS", "65", "at most 64"},
        {"HEADRACE_THREADS", "-1", "a whole number"},
        {"HEADRACE_THREADS", "4K", "a whole number"},
        {"HEADRACE_THREADS", "18446744073709551617", "a whole number"},
        {"HEADRACE_THREADS", "18446744073709551620", "a whole number"},
        {"HEADRACE_PINNED_LIMIT", "M", "such as"},
        {"HEADRACE_PINNED_LIMIT", "64MBit", "such as"},
        {"HEADRACE_PINNED_LIMIT", "16777217T", "such as"},
        {"HEADRACE_CHUNK_SIZE", "100K", "a multiple of 65536"},
        {"HEADRACE_WORKSPACE_SIZE", "65537", "a multiple of 256"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_fails(open_with(cases[i][0], cases[i][1], NULL, NULL, NULL), HR_INVALID_ARGUMENT, cases[i][2]);
    }
}

static void an_option_wins_over_its_variable_and_is_checked_too(void **state) {
    hr_settings options = {.struct_size = sizeof options, .no_pinned = HR_OFF, .chunk_size = 8 * MIB};
    hr_setting_info found = {0};

    (void)state;
    assert_ok(open_with("HEADRACE_NO_PINNED", "1", &options, &found, NULL));
    assert_true(found.is_switch && found.value == 0 && found.source == HR_FROM_OPTION);
    assert_fails(open_with("HEADRACE_PINNED_LIMIT", "4M", &options, NULL, NULL), HR_INVALID_ARGUMENT, "is less than");
    options.threads = 1000;
    assert_fails(open_with("HEADRACE_LOG", "", &options, NULL, NULL), HR_INVALID_ARGUMENT,
                 "hr_settings.threads is 1000");
}

static void a_setting_overrides_each_trait(void **state) {
    (void)state;
    assert_true(traits_with("HEADRACE_INTEGRATED", "1").integrated);
    assert_true(traits_with("HEADRACE_INTEGRATED", "1").misses_pages);
    assert_true(traits_with("HEADRACE_MISSES_PAGES", "1").misses_pages);
    assert_false(traits_with("HEADRACE_NO_PINNED", "1").can_pin);
    assert_false(traits_with("HEADRACE_NO_PINNED", "1").can_map_host);
    assert_false(traits_with("HEADRACE_CAN_MAP_HOST", "0").can_map_host);
    assert_false(traits_with("HEADRACE_MANAGED_MEMORY", "0").managed_memory);
    assert_true(traits_with("HEADRACE_HOST_PAGE_TABLES", "1").host_page_tables);
    assert_int_equal(traits_with("HEADRACE_MULTIPROCESSORS", "777").multiprocessors, 777);
    assert_int_equal(traits_with("HEADRACE_WARP_SIZE", "64").warp_size, 64);
    assert_int_equal(traits_with("HEADRACE_MAX_BLOCK_THREADS", "7").max_block_threads, 7);
    assert_int_equal(traits_with("HEADRACE_MAX_GRID_X", "7").max_grid_x, 7);
    assert_int_equal(traits_with("HEADRACE_MAX_GRID_Y", "7").max_grid_y, 7);
    assert_int_equal(traits_with("HEADRACE_MAX_GRID_Z", "7").max_grid_z, 7);
    assert_int_equal(traits_with("HEADRACE_MAX_LAUNCH_THREADS", "4294967295").max_launch_threads, UINT32_MAX);
}

static void unified_memory_is_refused_on_a_device_without_it(void **state) {
    hr_settings options = {.struct_size = sizeof options, .managed_memory = HR_OFF};

    (void)state;
    assert_fails(open_with("HEADRACE_UNIFIED_MEMORY", "1", &options, NULL, NULL), HR_UNSUPPORTED, "no managed memory");
}

#define ROOT BY_SYSTEM("/", "C:/")
#define HOME BY_SYSTEM("HOME", "LOCALAPPDATA")

static void the_cache_folder_comes_from_an_option_a_variable_or_the_home(void **state) {
    static char too_long[4000];
    char given[] = "/from/option";
    hr_settings options = {.struct_size = sizeof options, .cache_dir = given};
    const char *const expected[] = {"/from/option", "/from/variable", ROOT "caches/headrace",
                                    ROOT BY_SYSTEM("me/.cache/", "me/") "headrace", ""};
    const char *const variables[] = {"", "HEADRACE_CACHE_DIR", "XDG_CACHE_HOME", HOME, ""};

    (void)state;
    setenv("HEADRACE_CACHE_DIR", "/from/variable", 1);
    setenv("XDG_CACHE_HOME", ROOT "caches", 1);
    setenv(HOME, ROOT "me", 1);
    for (size_t i = 0; i < COUNT(expected); i++) {
        hr_device *device = NULL;
        size_t at = 0;

        assert_ok(hr_device_open("cpu", &options, &device));
        given[0] = '\0';
        while (strcmp(hr_device_setting(device, at)->name, "HEADRACE_CACHE_DIR") != 0) at++;
        assert_string_equal(hr_device_setting(device, at)->text, expected[i]);
        hr_device_close(device);
        unsetenv(variables[i]);
    }
    memset(too_long, 'x', sizeof too_long - 1);
    assert_fails(open_with("HEADRACE_CACHE_DIR", too_long, NULL, NULL, NULL), HR_INVALID_ARGUMENT, "is longer than");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_switch_is_on_only_when_it_is_true),
        cmocka_unit_test(a_size_has_binary_or_decimal_units_and_may_have_a_fraction),
        cmocka_unit_test(sizes_take_binary_units),
        cmocka_unit_test(anything_else_is_an_error_that_names_the_variable),
        cmocka_unit_test(an_option_wins_over_its_variable_and_is_checked_too),
        cmocka_unit_test(a_setting_overrides_each_trait),
        cmocka_unit_test(the_cache_folder_comes_from_an_option_a_variable_or_the_home),
        cmocka_unit_test(unified_memory_is_refused_on_a_device_without_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
