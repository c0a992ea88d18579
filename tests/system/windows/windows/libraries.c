/* Where DLLs are sought. None is ever unloaded, so each test uses names of its own. */
#include "base/os_library.h"
#include "support/support.h"

static void place(const char *sample, const char *name) {
    size_t size;
    char *bytes = read_whole(sample, &size);

    write_scratch(name, bytes, size);
    free(bytes);
}

static void place_leaf(const char *name) { place(SAMPLES "/sample_leaf.dll", name); }

static void assert_opens(const char *name, const char *end_of_path) {
    void *library;

    assert_ok(hr_library_open(name, &library));
    const char *path = hr_library_path(library);
    assert_true(strlen(path) > strlen(end_of_path));
    assert_string_equal(path + strlen(path) - strlen(end_of_path), end_of_path);
}

static void set_folder(const char *variable, const char *folder) { setenv(variable, scratch_path(folder).text, 1); }

static int leave_no_search(void **state) {
    (void)state;
    return unsetenv("HEADRACE_DLL_PATH") | unsetenv("PATH") | chdir(SAMPLES "/..");
}

static void the_working_folder_is_not_searched(void **state) {
    void *library;

    (void)state;
    place_leaf("model/here.dll");
    place_leaf("model/bin/here.dll");
    assert_int_equal(chdir(scratch_path("model").text), 0);
    setenv("PATH", ".;;bin", 1);
    setenv("HEADRACE_DLL_PATH", ".;;bin", 1);
    assert_fails(hr_library_open("here.dll", &library), HR_NOT_FOUND, "here.dll: there is no such file");
    set_folder("PATH", "model");
    assert_opens("here.dll", "\\model\\here.dll");
}

static void our_variable_comes_before_path(void **state) {
    (void)state;
    place_leaf("ours/twice.dll");
    place_leaf("path/twice.dll");
    set_folder("HEADRACE_DLL_PATH", "ours");
    set_folder("PATH", "path");
    assert_opens("twice.dll", "\\ours\\twice.dll");
}

static void path_cannot_replace_a_dll_of_the_system(void **state) {
    void *library;

    (void)state;
    assert_null(hr_library_find_loaded("cabinet.dll"));
    place_leaf("path/cabinet.dll");
    set_folder("PATH", "path");
    assert_ok(hr_library_open("cabinet.dll", &library));
    assert_non_null(strcasestr(hr_library_path(library), "\\system32\\"));
    assert_non_null(hr_library_function(library, "FDICreate"));
}

static void the_newest_release_is_taken_and_lib_may_come_first(void **state) {
    (void)state;
    place_leaf("kit/rtc0701.dll");
    place_leaf("kit/RTC0702.dll");
    place_leaf("kit/rtc0800.dll");
    place_leaf("kit/libblas.dll");
    set_folder("PATH", "kit");
    assert_opens("rtc07??.dll", "\\RTC0702.dll");
    assert_opens("blas.dll", "\\libblas.dll");
    assert_non_null(hr_library_find_loaded("rtc0"));
    assert_non_null(hr_library_find_loaded("blas"));
}

static void what_a_dll_needs_is_sought_beside_it_and_not_in_the_working_folder(void **state) {
    void *library;

    (void)state;
    place(SAMPLES "/sample_needy.dll", "needy/sample_needy.dll");
    assert_int_equal(chdir(SAMPLES), 0);
    assert_fails(hr_library_open(scratch_path("needy/sample_needy.dll").text, &library), HR_IO_ERROR,
                 "sample_needy.dll: a library that it needs is missing");
    place_leaf("needy/sample_leaf.dll");
    assert_ok(hr_library_open(scratch_path("needy/sample_needy.dll").text, &library));
    assert_int_equal(((int (*)(void))hr_library_function(library, "needy"))(), 42);
}

static void a_damaged_dll_is_told_from_a_missing_one(void **state) {
    void *library;

    (void)state;
    char *noise = new_pattern(4 * KIB, 1);
    assert_fails(hr_library_open(write_scratch("damaged.dll", noise, 4 * KIB).text, &library), HR_IO_ERROR,
                 "damaged.dll: it is no program or library for 64-bit Windows");
    free(noise);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(the_working_folder_is_not_searched, leave_no_search),
        cmocka_unit_test_teardown(our_variable_comes_before_path, leave_no_search),
        cmocka_unit_test_teardown(path_cannot_replace_a_dll_of_the_system, leave_no_search),
        cmocka_unit_test_teardown(the_newest_release_is_taken_and_lib_may_come_first, leave_no_search),
        cmocka_unit_test_teardown(what_a_dll_needs_is_sought_beside_it_and_not_in_the_working_folder, leave_no_search),
        cmocka_unit_test(a_damaged_dll_is_told_from_a_missing_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
