/* Untrusted bytes stay text, and structs from other releases are read and filled safely. */
#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "support/support.h"

#define assert_escaped(text, expected) check_escaped(text, sizeof(text) - 1, expected)

static void check_escaped(const char *text, size_t size, const char *expected) {
    char out[128];

    assert_int_equal(hr_escape(text, size, out, sizeof out), strlen(expected));
    assert_string_equal(out, expected);
}

static void controls_and_bad_utf8_are_escaped_and_letters_are_kept(void **state) {
    (void)state;
    assert_escaped("wte.gewicht \xC3\xA9\xF0\x9F\x98\x80", "wte.gewicht \xC3\xA9\xF0\x9F\x98\x80");
    assert_escaped("\x1B[2J\n\0\x7F", "\\x1b[2J\\x0a\\x00\\x7f");
    assert_escaped("\xC2\x9B", "\\xc2\\x9b");
    assert_escaped("\xE2\x80\xA8", "\\xe2\\x80\\xa8");
    assert_escaped("\xC0\x80 \xED\xA0\x80 \xF4\x90\x80\x80 \xE2\x82",
                   "\\xc0\\x80 \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xe2\\x82");
}

static void a_small_buffer_gets_whole_characters_only(void **state) {
    char out[4] = "xxx";

    (void)state;
    assert_int_equal(hr_escape("ab\xC3\xA9z", 5, out, sizeof out), 5);
    assert_string_equal(out, "ab");
    assert_int_equal(hr_escape("\n", 1, NULL, 0), 4);
}

static void a_message_is_one_line_and_a_long_name_leaves_room_for_the_cause(void **state) {
    char name[5000];

    (void)state;
    memset(name, '\n', sizeof name);
    assert_fails(hr_fail(HR_BAD_FILE, "%s: '%s' is odd", "a\rb", hr_shorten(name, sizeof name).text), HR_BAD_FILE,
                 "\\x0a...' is odd");
    assert_fails(hr_fail(HR_IO_ERROR, "first, %s", hr_last_error()), HR_IO_ERROR, "first, a\\x0db: '\\x0a");
}

static void older_and_newer_structs_are_read_and_filled_by_their_size(void **state) {
    size_t ours[3] = {9, 9, 9};
    size_t older[3] = {16, 5, 6};
    size_t newer[4] = {32, 5, 6, 0};

    (void)state;
    assert_ok(hr_sized_read(older, "T", ours, sizeof ours));
    assert_true(ours[1] == 5 && ours[2] == 0);
    assert_ok(hr_sized_read(newer, "T", ours, sizeof ours));
    assert_int_equal(ours[2], 6);
    newer[3] = 1;
    assert_fails(hr_sized_read(newer, "T", ours, sizeof ours), HR_UNSUPPORTED, "T sets a field");
    assert_fails(hr_sized_read((size_t[]){0, 1}, "T", ours, sizeof ours), HR_INVALID_ARGUMENT, "sizeof(T)");

    hr_sized_write(older, (size_t[]){0, 7, 8}, sizeof ours);
    assert_memory_equal(older, ((size_t[]){16, 7, 6}), sizeof older);
    hr_sized_write(newer, (size_t[]){0, 7, 8}, sizeof ours);
    assert_memory_equal(newer, ((size_t[]){32, 7, 8, 0}), sizeof newer);
}

static void a_character_must_be_whole_and_may_not_reorder_the_line(void **state) {
    (void)state;
    check_escaped("\xC3\xA9", 1, "\\xc3");
    assert_escaped("\xC3(", "\\xc3(");
    check_escaped((char[]){'\xE2', '\x81', '\xA6'}, 3, "\\xe2\\x81\\xa6");
}

static void a_size_that_no_struct_has_is_refused(void **state) {
    (void)state;
    assert_fails(hr_sized_check(&(size_t){17}, "T"), HR_INVALID_ARGUMENT, "struct_size is 17");
    assert_fails(hr_sized_check(&(size_t){MIB}, "T"), HR_INVALID_ARGUMENT, "sizeof(T)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(controls_and_bad_utf8_are_escaped_and_letters_are_kept),
        cmocka_unit_test(a_small_buffer_gets_whole_characters_only),
        cmocka_unit_test(a_message_is_one_line_and_a_long_name_leaves_room_for_the_cause),
        cmocka_unit_test(older_and_newer_structs_are_read_and_filled_by_their_size),
        cmocka_unit_test(a_character_must_be_whole_and_may_not_reorder_the_line),
        cmocka_unit_test(a_size_that_no_struct_has_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
