/* How Windows spells paths, names and command lines. Nothing here opens a file. */
#include "base/os_path.h"
#include "base/windows/win32.h"
#include "support/support.h"

#include <shellapi.h>

static void only_a_drive_with_a_root_or_a_share_is_absolute(void **state) {
    static const char *const absolute[] = {"C:\\", "c:/a", "\\\\server\\share", "//server/share", "\\\\?\\C:\\a"};
    static const char *const relative[] = {"", "a", ".", "C:", "C:a", "\\a", "/a", "1:\\a"};

    (void)state;
    for (size_t i = 0; i < COUNT(absolute); i++) assert_true(hr_path_is_absolute(absolute[i]));
    for (size_t i = 0; i < COUNT(relative); i++) assert_false(hr_path_is_absolute(relative[i]));
}

static void a_folder_ends_at_either_separator_or_a_drive(void **state) {
    (void)state;
    assert_int_equal(hr_path_folder_size("name"), 0);
    assert_int_equal(hr_path_folder_size("C:name"), 2);
    assert_int_equal(hr_path_folder_size("a/b\\name"), 4);
    assert_int_equal(hr_path_folder_size("a\\b/name"), 4);
}

static void names_that_mean_something_else_are_told(void **state) {
    static const char *const plain[] = {
        "model.safetensors", "console", "COM10", "nullable.gguf", ".a", "a b", "\u6a21"};
    static const char *const faulty[][2] = {{"..\\a", "backslash"}, {"C:a", "colon"},       {"a:stream", "colon"},
                                            {"a*", "forbids"},      {"a\n", "forbids"},     {"a.", "drops"},
                                            {".. ", "drops"},       {"nul", "device"},      {"CON .txt", "device"},
                                            {"com1.a", "device"},   {"LPT\u00b2", "device"}};

    (void)state;
    for (size_t i = 0; i < COUNT(plain); i++) assert_null(hr_name_fault(plain[i], strlen(plain[i])));
    for (size_t i = 0; i < COUNT(faulty); i++) {
        const char *fault = hr_name_fault(faulty[i][0], strlen(faulty[i][0]));

        if (!fault || !strstr(fault, faulty[i][1])) fail_msg("'%s': %s", faulty[i][0], fault ? fault : "no fault");
    }
}

static void names_are_equal_whatever_their_case(void **state) {
    (void)state;
    assert_true(hr_same_name("Mod\u00c8le", "mod\u00e8LE"));
    assert_false(hr_same_name("mod\u00e8le", "modele"));
    assert_false(hr_same_name("\xff", "\xfe"));
}

static void assert_converts(const char *start, const char *name, const char *expected_start) {
    test_path given;
    test_path expected;

    (void)snprintf(given.text, sizeof given.text, "%s%s", start, name);
    (void)snprintf(expected.text, sizeof expected.text, "%s%s", expected_start, name);
    wchar_t *wide = hr_win_path(given.text);
    assert_non_null(wide);
    char *converted = hr_win_narrow(wide);
    assert_string_equal(converted, expected.text);
    free(converted);
    free(wide);
}

static void a_long_path_is_simplified_and_then_prefixed(void **state) {
    char name[251] = {0};

    (void)state;
    memset(name, 'n', sizeof name - 1);
    assert_converts("C:/a/../b/./", "short", "C:\\b\\");
    assert_converts("C:/a/../b/./", name, "\\\\?\\C:\\b\\");
    assert_converts("//server/share/", name, "\\\\?\\UNC\\server\\share\\");
    assert_converts("\\\\.\\C:\\", name, "\\\\?\\C:\\");
    assert_converts("\\\\?\\C:\\", name, "\\\\?\\C:\\");
}

static void a_list_of_folders_gives_only_the_absolute_ones(void **state) {
    const char *list = ";.;C:\\a;bin;\"D:\\b;c\";;C:d";
    hr_path folder;

    (void)state;
    assert_true(hr_win_next_folder(&list, &folder));
    assert_string_equal(folder.text, "C:\\a");
    assert_true(hr_win_next_folder(&list, &folder));
    assert_string_equal(folder.text, "D:\\b;c");
    assert_false(hr_win_next_folder(&list, &folder));
}

static void any_words_survive_a_command_line(void **state) {
    static const char letters[] = "a \t\\\\\"*";
    uint64_t seed = 1;

    (void)state;
    for (size_t round = 0; round < 2000; round++) {
        char texts[2][8] = {{0}};
        const char *const words[] = {"program", texts[0], texts[1], NULL};
        int count = 0;

        for (size_t i = 0; i < COUNT(texts); i++) {
            for (size_t at = next_random(&seed) % sizeof texts[i]; at > 0; at--)
                texts[i][at - 1] = letters[next_random(&seed) % strlen(letters)];
        }
        wchar_t *wide = hr_win_command_line(words);
        wchar_t **split = CommandLineToArgvW(wide, &count);
        assert_int_equal(count, COUNT(words) - 1);
        for (size_t i = 0; words[i]; i++) {
            char *word = hr_win_narrow(split[i]);

            assert_string_equal(word, words[i]);
            free(word);
        }
        LocalFree(split);
        free(wide);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_drive_with_a_root_or_a_share_is_absolute),
        cmocka_unit_test(a_folder_ends_at_either_separator_or_a_drive),
        cmocka_unit_test(names_that_mean_something_else_are_told),
        cmocka_unit_test(names_are_equal_whatever_their_case),
        cmocka_unit_test(a_long_path_is_simplified_and_then_prefixed),
        cmocka_unit_test(a_list_of_folders_gives_only_the_absolute_ones),
        cmocka_unit_test(any_words_survive_a_command_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
