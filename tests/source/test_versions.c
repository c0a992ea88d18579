/* A checkpoint gives the version of a file that it opened, or an error, whatever happens to the file. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os_file.h"
#include "base/os_thread.h"
#include "format/fixtures.h"

static test_path path;
static hr_checkpoint *checkpoint;

static void set_last_byte(const char *file, char byte) {
    int descriptor = open_file(file, O_WRONLY);

    assert_true(lseek(descriptor, -1, SEEK_END) > 0 && write(descriptor, &byte, 1) == 1);
    close(descriptor);
    set_modified_time(file, NS_PER_SECOND);
}

/* All versions have one size and one time of modification. */
static test_path write_version(const char *name, char version) {
    test_path written = write_letters(name, "a");

    set_last_byte(written.text, version);
    return written;
}

/* The pause takes the file's times out of the clock's present tick. */
static void open_version_1(void) {
    path = write_version("model", 1);
    checkpoint = open_scratch("model");
    hr_sleep(20);
}

static int open_held(void **state) {
    (void)state;
    open_version_1();
    return 0;
}

static int open_unheld(void **state) {
    (void)state;
    limit_descriptors(1);
    open_version_1();
    lift_descriptor_limit();
    return 0;
}

static int close_checkpoint(void **state) {
    (void)state;
    hr_checkpoint_close(checkpoint);
    (void)unlink(path.text);
    return 0;
}

static hr_status read_version_1(void) {
    char byte = 0;
    hr_status status = hr_checkpoint_read(checkpoint, 0, hr_checkpoint_tensor(checkpoint, 0)->offset, &byte, 1);

    if (status == HR_OK) assert_int_equal(byte, 1);
    return status;
}

static void need_holding(void) {
    int descriptor = open_file(path.text, O_RDONLY);
    bool holds = hr_file_may_be_held(descriptor);

    close(descriptor);
    if (!holds) skip_because("the file system of TMPDIR cannot replace a file that is open");
}

static void a_file_that_is_renamed_or_removed_stays_readable(void **state) {
    (void)state;
    need_holding();
    assert_int_equal(rename(path.text, scratch_path("second").text), 0);
    assert_ok(read_version_1());
    hr_sleep(20);
    assert_int_equal(rename(scratch_path("second").text, scratch_path("third").text), 0);
    assert_ok(read_version_1());
    write_version("model", 2);
    assert_int_equal(unlink(scratch_path("third").text), 0);
    assert_ok(read_version_1());
}

static void a_rewrite_that_restores_the_size_and_time_is_an_error_for_good(void **state) {
    (void)state;
    set_last_byte(path.text, 2);
    assert_fails(read_version_1(), HR_BAD_FILE, "written to after it was validated");
    assert_int_equal(chmod(path.text, 0400), 0);
    assert_fails(read_version_1(), HR_BAD_FILE, "written to after it was validated");
    assert_int_equal(chmod(path.text, 0600), 0);
}

/* As cp -p does, from a file that has another mode. */
static void a_rewrite_that_also_changes_the_mode_is_an_error(void **state) {
    (void)state;
    set_last_byte(path.text, 2);
    assert_int_equal(chmod(path.text, 0400), 0);
    assert_fails(read_version_1(), HR_BAD_FILE, "given other permissions");
    assert_int_equal(chmod(path.text, 0600), 0);
}

static void need_watching(void) {
    int descriptor = open_file(path.text, O_RDONLY);
    bool local = hr_file_is_local(descriptor);

    close(descriptor);
    if (!local) skip_because("no watch can vouch for a file in TMPDIR");
}

static void a_change_of_mode_is_no_error_and_excuses_no_later_rewrite(void **state) {
    (void)state;
    need_watching();
    assert_int_equal(chmod(path.text, 0400), 0);
    assert_ok(read_version_1());
    assert_int_equal(chmod(path.text, 0600), 0);
    assert_ok(read_version_1());
    hr_sleep(20);
    set_last_byte(path.text, 2);
    assert_fails(read_version_1(), HR_BAD_FILE, "written to");
}

static void a_file_that_is_not_held_must_be_found_again(void **state) {
    (void)state;
    assert_ok(read_version_1());
    assert_int_equal(rename(path.text, scratch_path("aside").text), 0);
    assert_fails(read_version_1(), HR_NOT_FOUND, "model");
    assert_int_equal(hr_last_errno(), ENOENT);
    write_version("model", 2);
    assert_fails(read_version_1(), HR_BAD_FILE, "replaced");
    assert_int_equal(hr_last_errno(), 0);
    assert_int_equal(unlink(scratch_path("aside").text), 0);
}

static void the_stamp_tells_versions_apart(void **state) {
    hr_checkpoint *same = open_scratch("model");

    (void)state;
    set_last_byte(path.text, 2);
    hr_checkpoint *other = open_scratch("model");
    assert_string_equal(hr_checkpoint_file(same, 0)->stamp, hr_checkpoint_file(checkpoint, 0)->stamp);
    assert_string_not_equal(hr_checkpoint_file(other, 0)->stamp, hr_checkpoint_file(checkpoint, 0)->stamp);
    hr_checkpoint_close(same);
    hr_checkpoint_close(other);
}

static size_t lowest_free_descriptor(void) {
    int descriptor = open_file(path.text, O_RDONLY);

    close(descriptor);
    return (size_t)descriptor;
}

static void the_process_holds_a_bounded_number_of_files(void **state) {
    static hr_checkpoint *many[600];
    size_t before = lowest_free_descriptor();

    (void)state;
    need_holding();
    for (size_t i = 0; i < COUNT(many); i++) many[i] = open_scratch("model");
    assert_in_range(lowest_free_descriptor() - before, 1, 550); /* 512, among any that were inherited */
    for (size_t i = 0; i < COUNT(many); i++) hr_checkpoint_close(many[i]);
    assert_int_equal(lowest_free_descriptor(), before);
    many[0] = open_scratch("model");
    assert_true(lowest_free_descriptor() > before);
    hr_checkpoint_close(many[0]);
}

static void a_read_stays_within_its_file(void **state) {
    char byte;

    (void)state;
    assert_fails(hr_checkpoint_read(checkpoint, 0, UINT64_MAX, &byte, 1), HR_INVALID_ARGUMENT, "leave the file");
    assert_fails(hr_checkpoint_read(checkpoint, 1, 0, &byte, 1), HR_INVALID_ARGUMENT, "no file number 1");
    assert_fails(hr_checkpoint_read(checkpoint, 0, 0, NULL, 1), HR_INVALID_ARGUMENT, "to is NULL");
}

#ifdef _WIN32
SKIPPED_TEST(a_new_link_is_no_error, "the C runtime has no link()")
#else
static void a_new_link_is_no_error(void **state) {
    (void)state;
    assert_int_equal(link(path.text, scratch_path("link").text), 0);
    assert_ok(read_version_1());
    assert_int_equal(unlink(scratch_path("link").text), 0);
    assert_ok(read_version_1());
}
#endif

#define held(test) cmocka_unit_test_setup_teardown(test, open_held, close_checkpoint)
#define unheld(test) cmocka_unit_test_setup_teardown(test, open_unheld, close_checkpoint)

int main(void) {
    const struct CMUnitTest tests[] = {
        held(a_file_that_is_renamed_or_removed_stays_readable),
        held(a_rewrite_that_restores_the_size_and_time_is_an_error_for_good),
        unheld(a_rewrite_that_restores_the_size_and_time_is_an_error_for_good),
        held(a_change_of_mode_is_no_error_and_excuses_no_later_rewrite),
        held(a_rewrite_that_also_changes_the_mode_is_an_error),
        unheld(a_rewrite_that_also_changes_the_mode_is_an_error),
        held(a_new_link_is_no_error),
        unheld(a_new_link_is_no_error),
        unheld(a_file_that_is_not_held_must_be_found_again),
        held(the_stamp_tells_versions_apart),
        held(the_process_holds_a_bounded_number_of_files),
        held(a_read_stays_within_its_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
