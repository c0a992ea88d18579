/* The cache of compiled code, and finding a compiler, on the CPU device. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os_program.h"
#include "compute/compile.h"
#include "rig.h"

static test_path folder;
static char *usual_path;

static int fresh_cache(void **state) {
    static int serial;
    char name[64];

    (void)state;
    (void)snprintf(name, sizeof name, "%d/not/there/yet", serial++);
    folder = scratch_path(name);
    return setenv("HEADRACE_CACHE_DIR", folder.text, 1) || setenv("PATH", usual_path, 1);
}

/* Compiles and runs a source whose answer must be `expected`. */
static bool hits_with(const char *source, const char *flag, uint32_t expected) {
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    assert_ok(compile_with(device, source, flag, &module));
    assert_int_equal(answer_of(device, module), expected);
    bool hit = hr_module_describe(module)->from_cache;
    hr_module_destroy(module);
    hr_device_close(device);
    return hit;
}

static bool hits(void) { return hits_with(answer_source, "-DANSWER=1", 1); }

static size_t list_folder(const char *path, test_path *first) {
    listing names = list_names(path);
    size_t count = 0;

    for (const char *at = names.text; (at = strchr(at, ' ')); at++) count++;
    names.text[strcspn(names.text, " ")] = '\0';
    if (first) (void)snprintf(first->text, sizeof first->text, "%.800s/%.200s", path, names.text);
    return count;
}

static test_path only_entry(void) {
    test_path entry = {""};

    assert_int_equal(list_folder(folder.text, &entry), 1);
    return entry;
}

/* Puts first on PATH a `cc` that works as the real one does: a script that runs it, or on Windows a longer copy. */
static void wrap_compiler(const char *comment) {
    char text[16384];
    hr_path real;

    setenv("PATH", usual_path, 1);
    assert_true(hr_program_find("cc", &real));
#ifdef _WIN32
    size_t size = 0;
    char *program = read_whole(real.text, &size);
    test_path copy = write_scratch("bin/cc.exe", program, size);
    assert_int_equal(truncate(copy.text, (off_t)(size + strlen(comment))), 0);
    free(program);
#else
    (void)snprintf(text, sizeof text, "#!/bin/sh\n# %s\nexec %s \"$@\"\n", comment, real.text);
    assert_int_equal(chmod(write_scratch("bin/cc", text, strlen(text)).text, 0755), 0);
#endif
    (void)snprintf(text, sizeof text, "%s" BY_SYSTEM(":", ";") "%s", scratch_path("bin").text, usual_path);
    setenv("PATH", text, 1);
}

static bool hits_for(const char *architecture, bool no_fma) {
    const hr_target target = {.kind = HR_DEVICE_CPU, .architecture = architecture, .cache_folder = folder.text};
    bool hit = false;
    hr_bytes image;

    assert_ok(hr_compile(
        &target, "", &(hr_compile_options){.struct_size = sizeof(hr_compile_options), .no_fma = no_fma}, &image, &hit));
    free(image.data);
    return hit;
}

static void source_options_compiler_and_architecture_each_have_their_own_entry(void **state) {
    char other[256];

    (void)state;
    (void)snprintf(other, sizeof other, "#undef ANSWER\n#define ANSWER 3\n%s", answer_source);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(hits(), round);
        assert_int_equal(hits_with(answer_source, "-DANSWER=2", 2), round);
        assert_int_equal(hits_with(other, "-DANSWER=1", 3), round);
        assert_int_equal(hits_for("one", false), round);
        assert_int_equal(hits_for("one", true), round);
        assert_int_equal(hits_for("two", false), round);
    }
    wrap_compiler("one release");
    assert_false(hits());
    assert_true(hits());
    wrap_compiler("the next release");
    assert_false(hits());
}

static void a_source_that_includes_another_file_sees_it_change(void **state) {
    char source[2048];
    char flag[2048];

    (void)state;
    (void)snprintf(source, sizeof source, "# include \"%s\"\n%s", host_path(scratch_path("mine.h")).text,
                   answer_source);
    write_scratch("mine.h", "#define ANSWER 1\n", 17);
    assert_false(hits_with(source, NULL, 1));
    write_scratch("mine.h", "#define ANSWER 2\n", 17);
    assert_false(hits_with(source, NULL, 2));

    (void)snprintf(source, sizeof source, "#include \"mine.h\"\n%s", answer_source);
    (void)snprintf(flag, sizeof flag, "-I%s", scratch_path("").text);
    assert_false(hits_with(source, flag, 2));
    write_scratch("mine.h", "#define ANSWER 3\n", 17);
    assert_false(hits_with(source, flag, 3));
}

static void a_file_that_the_environment_leads_to_is_seen_to_change(void **state) {
    const char *const variables[] = {"CPATH", "C_INCLUDE_PATH"};
    char source[256];

    (void)state;
    (void)snprintf(source, sizeof source, "#include <mine.h>\n%s", answer_source);
    for (size_t i = 0; i < COUNT(variables); i++) {
        assert_int_equal(setenv(variables[i], scratch_path("").text, 1), 0);
        write_scratch("mine.h", "#define ANSWER 1\n", 17);
        assert_false(hits_with(source, NULL, 1));
        write_scratch("mine.h", "#define ANSWER 2\n", 17);
        assert_false(hits_with(source, NULL, 2));
        assert_int_equal(hits(), i > 0);
        assert_int_equal(unsetenv(variables[i]), 0);
    }
}

static void an_include_that_can_find_none_of_your_files_is_no_bar(void **state) {
    char source[256];

    (void)state;
    (void)snprintf(source, sizeof source, "#ifndef ANSWER\n#include \"mine.h\"\n#endif\n%s", answer_source);
    for (int round = 0; round < 2; round++) assert_int_equal(hits_with(source, "-DANSWER=1", 1), round);
}

static void a_hit_brings_the_warnings_back(void **state) {
    char source[256];

    (void)state;
    (void)snprintf(source, sizeof source, "#warning mind the gap\n%s", answer_source);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(hits_with(source, "-DANSWER=1", 1), round);
        assert_memory_equal(hr_compile_log(), "mine.cu:1:", 10);
        assert_non_null(strstr(hr_compile_log(), "mind the gap"));
    }
}

static void flip_byte(const char *path, long offset) {
    FILE *file = fopen(path, "r+e");

    assert_non_null(file);
    assert_int_equal(fseek(file, offset, offset < 0 ? SEEK_END : SEEK_SET), 0);
    int byte = fgetc(file);
    assert_int_equal(fseek(file, -1, SEEK_CUR), 0);
    assert_int_not_equal(fputc(byte ^ 0x40, file), EOF);
    assert_int_equal(fclose(file), 0);
}

static void expect_mended(void) {
    assert_false(hits());
    assert_true(hits());
}

static void a_damaged_entry_is_compiled_again_and_replaced(void **state) {
    const long flips[] = {0, 15, 23, 1000, -5000, -1};
    const off_t cuts[] = {0, 10, 20000};

    (void)state;
    assert_false(hits());
    const test_path entry = only_entry();
    for (size_t i = 0; i < COUNT(flips); i++) {
        flip_byte(entry.text, flips[i]);
        expect_mended();
    }
    for (size_t i = 0; i < COUNT(cuts); i++) {
        assert_int_equal(truncate(entry.text, cuts[i]), 0);
        expect_mended();
    }
#ifndef _WIN32 /* whose folders hold no pipes */
    assert_int_equal(unlink(entry.text) || mkfifo(entry.text, 0600), 0);
    expect_mended();
#endif
    assert_int_equal(unlink(entry.text) || mkdir(entry.text, 0700), 0);
    assert_false(hits());
    assert_string_equal(only_entry().text, entry.text);
}

static void a_sound_entry_under_another_sources_name_is_not_run(void **state) {
    const test_path aside = scratch_path("aside");

    (void)state;
    assert_false(hits_with(answer_source, "-DANSWER=2", 2));
    assert_int_equal(rename(only_entry().text, aside.text), 0);
    assert_false(hits());
    assert_int_equal(rename(aside.text, only_entry().text), 0);
    expect_mended();
}

/* In a child: 0 if it compiled, 1 if it hit the cache, and 2 if it failed. */
static int compile_and_tell(const char *flag) {
    hr_device *device = NULL;
    hr_module *module = NULL;
    hr_kernel *kernel = NULL;

    if (hr_device_open("cpu", NULL, &device) != HR_OK || compile_with(device, answer_source, flag, &module) != HR_OK ||
        hr_module_kernel(module, "answer", &kernel) != HR_OK) {
        print_error("%s\n", hr_last_error());
        return 2;
    }
    return hr_module_describe(module)->from_cache;
}

static void processes_that_compile_at_once_leave_one_sound_entry(void **state) {
    intptr_t children[6];

    (void)state;
    for (size_t i = 0; i < COUNT(children); i++) children[i] = start_self((const char *[]){"-DANSWER=1", NULL});
    for (size_t i = 0; i < COUNT(children); i++) assert_in_range(wait_for_child(children[i]), 0, 1);
    only_entry();
    assert_true(hits());
}

static void without_a_compiler_the_error_says_so(void **state) {
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    (void)state;
    setenv("PATH", scratch_path("nothing").text, 1);
    assert_fails(compile_with(device, answer_source, NULL, &module), HR_UNSUPPORTED, "none of cc, gcc and clang");
    hr_device_close(device);
}

static void compiling_uses_no_shell_and_leaves_nothing_behind(void **state) {
    const test_path scratch = scratch_path("a $folder; of 'mine'");
    const char *given = getenv("TMPDIR");
    char *usual = given ? strdup(given) : NULL;
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    (void)state;
    setenv("TMPDIR", scratch.text, 1);
    assert_fails(compile_with(device, answer_source, NULL, &module), HR_IO_ERROR, "TMPDIR");
    assert_int_equal(mkdir(scratch.text, 0700), 0);
    assert_fails(compile_with(device, answer_source, NULL, &module), HR_INVALID_ARGUMENT, "ANSWER");
    assert_false(hits_with(answer_source, "-DANSWER=(1 | 2) * sizeof \"$x;\"", 12));
    assert_int_equal(list_folder(scratch.text, NULL), 0);
    assert_int_equal(usual ? setenv("TMPDIR", usual, 1) : unsetenv("TMPDIR"), 0);
    free(usual);
    hr_device_close(device);
}

#ifdef _WIN32
SKIPPED_TEST(a_folder_that_others_can_write_to_is_neither_read_nor_written, "Windows has no modes")
SKIPPED_TEST(another_users_folder_or_entry_is_not_read, "Wine has one user")
SKIPPED_TEST(a_read_only_home_still_compiles_and_serves_what_it_holds, "Wine has one user")
SKIPPED_TEST(a_host_that_ignores_its_children_can_compile, "Windows has no such signal")
#else
enum { NOBODY = 65534 };

static void a_folder_that_others_can_write_to_is_neither_read_nor_written(void **state) {
    const mode_t modes[] = {0770, 0707, 01777};

    (void)state;
    assert_false(hits());
    for (size_t i = 0; i < COUNT(modes); i++) {
        assert_int_equal(chmod(folder.text, modes[i]), 0);
        assert_false(hits());
    }
    assert_false(hits_with(answer_source, "-DANSWER=2", 2));
    only_entry();
    assert_int_equal(chmod(folder.text, 0755), 0);
    assert_true(hits());
    assert_int_equal(chmod(only_entry().text, 0666), 0);
    expect_mended();
}

static void another_users_folder_or_entry_is_not_read(void **state) {
    (void)state;
    assert_false(hits());
    if (chown(only_entry().text, NOBODY, NOBODY) != 0) skip_because("only root can give a file away");
    expect_mended();
    assert_int_equal(chown(folder.text, NOBODY, NOBODY), 0);
    assert_false(hits());
}

/* Root can write anywhere, so the child becomes nobody. */
static int compile_unprivileged(const char *flag) {
    pid_t child = fork();

    assert_true(child >= 0);
    if (child > 0) return wait_for_child(child);
    if (geteuid() == 0 && (setenv("TMPDIR", "/tmp", 1) != 0 || setuid(NOBODY) != 0)) _exit(2);
    _exit(compile_and_tell(flag));
}

static void a_read_only_home_still_compiles_and_serves_what_it_holds(void **state) {
    const test_path home = scratch_path("home");

    (void)state;
    assert_int_equal(mkdir(home.text, 0555), 0);
    assert_int_equal(unsetenv("HEADRACE_CACHE_DIR") || unsetenv("XDG_CACHE_HOME") || setenv("HOME", home.text, 1), 0);
    for (int round = 0; round < 2; round++) assert_int_equal(compile_unprivileged("-DANSWER=1"), 0);

    assert_int_equal(chmod(home.text, 0755) || setenv("HEADRACE_CACHE_DIR", home.text, 1), 0);
    assert_false(hits());
    assert_int_equal(chmod(home.text, 0555), 0);
    assert_int_equal(compile_unprivileged("-DANSWER=1"), 1);
    assert_int_equal(compile_unprivileged("-DANSWER=2"), 0);
    assert_int_equal(list_folder(home.text, NULL), 1);
    assert_int_equal(chmod(home.text, 0755), 0);
}

static void a_host_that_ignores_its_children_can_compile(void **state) {
    hr_device *device = open_device(NULL);
    hr_module *module = NULL;

    (void)state;
    assert_true(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    assert_false(hits());
    assert_fails(compile_with(device, answer_source, NULL, &module), HR_INVALID_ARGUMENT, "ANSWER");
    assert_true(signal(SIGCHLD, SIG_DFL) != SIG_ERR);
    hr_device_close(device);
}
#endif

int main(int argc, char **argv) {
#define TEST(name) cmocka_unit_test_setup(name, fresh_cache)
    const struct CMUnitTest tests[] = {
        TEST(source_options_compiler_and_architecture_each_have_their_own_entry),
        TEST(a_source_that_includes_another_file_sees_it_change),
        TEST(a_file_that_the_environment_leads_to_is_seen_to_change),
        TEST(an_include_that_can_find_none_of_your_files_is_no_bar),
        TEST(a_hit_brings_the_warnings_back),
        TEST(a_damaged_entry_is_compiled_again_and_replaced),
        TEST(a_sound_entry_under_another_sources_name_is_not_run),
        TEST(a_folder_that_others_can_write_to_is_neither_read_nor_written),
        TEST(another_users_folder_or_entry_is_not_read),
        TEST(processes_that_compile_at_once_leave_one_sound_entry),
        TEST(a_read_only_home_still_compiles_and_serves_what_it_holds),
        TEST(without_a_compiler_the_error_says_so),
        TEST(compiling_uses_no_shell_and_leaves_nothing_behind),
        TEST(a_host_that_ignores_its_children_can_compile),
    };

    if (argc > 1) _exit(compile_and_tell(argv[1]));
    umask(022);
    if (unsetenv("CPATH") || unsetenv("C_INCLUDE_PATH") || unsetenv("CPLUS_INCLUDE_PATH")) return 2;
    const char *path = getenv("PATH");
    usual_path = strdup(path ? path : "/usr/bin:/bin");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
