/* Files as people have them, on every system. test_opening_as_found.py has more, through each way to load. */
#include <stdio.h>
#include <stdlib.h>

#include "format/gguf/builder.h"

static void surplus_bytes_are_refused_unless_allowed(void **state) {
    hr_checkpoint_options options = {.struct_size = sizeof options, .ignore_trailing_bytes = HR_ON};
    test_path path = write_tensors("stray", "{'a':['U8',[4],[0,4]]}", 6);
    hr_checkpoint *checkpoint;

    (void)state;
    assert_refused("stray", HR_BAD_FILE, "it has 2 bytes that belong to no tensor");
    assert_non_null(strstr(hr_last_error(), "HEADRACE_IGNORE_TRAILING_BYTES=1"));
    assert_ok(hr_checkpoint_open(path.text, &options, &checkpoint));
    assert_non_null(strstr(hr_checkpoint_warning(checkpoint, 0), "2 bytes that belong to no tensor are ignored"));
    hr_checkpoint_close(checkpoint);

    setenv("HEADRACE_IGNORE_TRAILING_BYTES", "yes", 1);
    assert_opens("stray", "a@0", "are ignored");
    options.ignore_trailing_bytes = HR_OFF;
    assert_fails(hr_checkpoint_open(path.text, &options, &checkpoint), HR_BAD_FILE, "belong to no tensor");
    setenv("HEADRACE_IGNORE_TRAILING_BYTES", "2", 1);
    assert_fails(hr_checkpoint_open(path.text, NULL, &checkpoint), HR_INVALID_ARGUMENT,
                 "HEADRACE_IGNORE_TRAILING_BYTES is '2'");
    unsetenv("HEADRACE_IGNORE_TRAILING_BYTES");
}

static void suffixes_may_be_in_any_case(void **state) {
    (void)state;
    write_letters("upper/Model-1-OF-2.SAFETENSORS", "a");
    assert_refused("upper", HR_NOT_FOUND, "their index is missing");
    write_letters("upper/Model-2-OF-2.SAFETENSORS", "b");
    write_json("upper/MODEL.SAFETENSORS.INDEX.JSON",
               "{'weight_map':{'a':'Model-1-OF-2.SAFETENSORS','b':'Model-2-OF-2.SAFETENSORS'}}");
    write_json("upper/other.safetensors.index.json", "{}");
    assert_opens("upper", "a@0 b@1", "ignored: other.safetensors.index.json");

    save_part("parts/M-00001-OF-00002.GGUF", (part){0, 2, 2, .tensor = "a"});
    save_part("parts/M-00002-OF-00002.GGUF", (part){1, 2, 2, .tensor = "b"});
    assert_opens("parts", "a@0 b@1", "");
    assert_opens("parts/M-00002-OF-00002.GGUF", "a@0 b@1", "");
}

static void a_name_in_another_case_does_not_hide_what_a_save_wrote(void **state) {
    (void)state;
    write_letters("saved/MODEL.SAFETENSORS", "o");
    write_letters("saved/1", "n");
    write_json("saved/model.safetensors.index.json", "{'weight_map':{'n':'1'}}");
    assert_opens("saved", "n@0", "ignored: MODEL.SAFETENSORS");
}

static void paths_may_have_spaces_and_any_letters(void **state) {
    (void)state;
    write_letters("mes modèles/重み 1", "a");
    write_letters("mes modèles/🙂", "b");
    write_json("mes modèles/model.safetensors.index.json", "{'weight_map':{'a':'重み 1','b':'\\ud83d\\ude42'}}");
    assert_opens("mes modèles", "a@0 b@1", "");
}

static void an_index_cannot_leave_its_folder_by_any_systems_spelling(void **state) {
    static const char *const cases[][2] = {
        {"..\\\\1", "'..'"},  {"sub\\\\..\\\\..\\\\1", "'..'"}, {"\\\\1", "absolute"}, {"C:\\\\1", "absolute"},
        {"c:/1", "absolute"},
    };
    char text[128];
    (void)state;

    for (size_t i = 0; i < COUNT(cases); i++) {
        (void)snprintf(text, sizeof text, "{'weight_map':{'a':'%s'}}", cases[i][0]);
        write_json("inside/index", text);
        assert_refused("inside/index", HR_BAD_FILE, cases[i][1]);
    }
}

static void marks_of_direction_in_a_name_are_escaped(void **state) {
    (void)state;
    write_tensors("marks", "{'\\u061c\\u200e\\u200f':['U8',[1],[0,2]]}", 2);
    assert_refused("marks", HR_BAD_FILE, "'\\xd8\\x9c\\xe2\\x80\\x8e\\xe2\\x80\\x8f'");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(surplus_bytes_are_refused_unless_allowed),
        cmocka_unit_test(suffixes_may_be_in_any_case),
        cmocka_unit_test(a_name_in_another_case_does_not_hide_what_a_save_wrote),
        cmocka_unit_test(paths_may_have_spaces_and_any_letters),
        cmocka_unit_test(an_index_cannot_leave_its_folder_by_any_systems_spelling),
        cmocka_unit_test(marks_of_direction_in_a_name_are_escaped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
