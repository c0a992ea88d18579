/* Split GGUF models, and the choice among a folder's GGUF files. */
#include <stdio.h>
#include <unistd.h>

#include "builder.h"

#define FIRST "split/m-00001-of-00003.gguf"
#define SECOND "split/m-00002-of-00003.gguf"
#define THIRD "split/m-00003-of-00003.gguf"

static int write_three(void **state) {
    (void)state;
    save_part(FIRST, (part){.number = 0, .count = 3, .total = 3, .tensor = "a", .alignment = 256});
    save_part(SECOND, (part){.number = 1, .count = 3, .total = 3, .tensor = "b"});
    save_part(THIRD, (part){.number = 2, .count = 3, .total = 3, .tensor = "c", .alignment = 24});
    return 0;
}

static void assert_split_refused(hr_status status, const char *words) {
    static const char *const names[] = {FIRST, THIRD, "split"};
    hr_checkpoint *checkpoint;

    for (size_t i = 0; i < COUNT(names); i++) {
        assert_fails(hr_checkpoint_open(scratch_path(names[i]).text, NULL, &checkpoint), status, words);
    }
}

static void any_part_or_the_folder_gives_the_whole_model(void **state) {
    (void)state;
    assert_opens(FIRST, "a@0 b@1 c@2", "");
    assert_opens(SECOND, "a@0 b@1 c@2", "");
    assert_opens(THIRD, "a@0 b@1 c@2", "");
    assert_opens("split", "a@0 b@1 c@2", "");
}

static void each_part_has_its_own_alignment(void **state) {
    hr_checkpoint *checkpoint = open_scratch(FIRST);
    (void)state;

    assert_int_equal(tensor_named(checkpoint, "a")->offset, 256);
    assert_int_equal(tensor_named(checkpoint, "b")->offset, 160);
    assert_int_equal(tensor_named(checkpoint, "c")->offset, 192);
    hr_checkpoint_close(checkpoint);
}

static void a_part_padded_to_an_alignment_that_it_does_not_record_is_refused(void **state) {
    (void)state;
    save_part(SECOND, (part){.number = 1, .count = 3, .total = 3, .tensor = "b", .padded_to = 256});
    assert_split_refused(HR_BAD_FILE, SECOND ": it is padded to the first part's alignment of 256");
}

static void a_missing_part_is_named(void **state) {
    hr_checkpoint *checkpoint;
    (void)state;

    assert_int_equal(unlink(scratch_path(SECOND).text), 0);
    assert_split_refused(HR_NOT_FOUND, SECOND ": part 2 of 3 is missing");
    assert_int_equal(unlink(scratch_path(FIRST).text), 0);
    assert_fails(hr_checkpoint_open(scratch_path("split").text, NULL, &checkpoint), HR_NOT_FOUND, "part 1 of 3");
}

static void parts_must_belong_together(void **state) {
    (void)state;
    save_part(SECOND, (part){.number = 2, .count = 3, .total = 3, .tensor = "b"});
    assert_split_refused(HR_BAD_FILE, "named as part 2 of 3, but it is part 3 of 3");
    save_part(SECOND, (part){.number = 1, .count = 4, .total = 3, .tensor = "b"});
    assert_split_refused(HR_BAD_FILE, "named as part 2 of 3, but it is part 2 of 4");
    save_part(SECOND, (part){.number = 1, .count = 3, .total = 4, .tensor = "b"});
    assert_split_refused(HR_BAD_FILE, "a model of 4 tensors, but the parts hold 3");
    save_part(SECOND, (part){.number = 1, .count = 3, .total = 3, .tensor = "a"});
    assert_split_refused(HR_BAD_FILE, "two tensors named 'a'");
    write_letters(SECOND, "b");
    assert_split_refused(HR_BAD_FILE, SECOND ": it is not a GGUF file");
    write_json(SECOND, "version https://git-lfs.github.com/spec/v1\n");
    assert_split_refused(HR_BAD_FILE, SECOND ": it is a Git LFS pointer");
}

static void a_part_is_never_taken_for_the_whole(void **state) {
    (void)state;
    save_part("x-00001-of-00002/renamed.gguf", (part){.number = 0, .count = 2, .total = 2, .tensor = "a"});
    assert_refused("x-00001-of-00002", HR_BAD_FILE, "part 1 of 2, so its name needs '-00001-of-00002'");
    save_part("m-00002-of-00002", (part){.number = 0, .count = 2, .total = 2, .tensor = "a"});
    assert_refused("m-00002-of-00002", HR_BAD_FILE, "so its name needs '-00001-of-00002'");
    save_part("odd", (part){.number = 1, .count = 1, .total = 1, .tensor = "a"});
    assert_refused("odd", HR_BAD_FILE, "its split.no, 1, is not below its split.count, 1");
    begin_file(3, 0, 1);
    put_number("split.count", I32, (uint64_t)-2, 4);
    save("odd");
    assert_refused("odd", HR_BAD_FILE, "its split.count is not a whole number");
}

static void save_whole(const char *name, const char *tensor) {
    save_part(name, (part){.number = 0, .count = 0, .total = 1, .tensor = tensor}); /* as a merge leaves it */
}

static void files_that_are_parts_in_name_only_get_a_warning(void **state) {
    (void)state;
    save_whole("named/m-00001-of-00002.gguf", "a");
    save_whole("named/m-00002-of-00002.gguf", "b");
    assert_opens("named", "a@0", "ignored: m-00002-of-00002.gguf");
}

static void the_suffix_plays_no_part(void **state) {
    (void)state;
    save_whole("misnamed/model.safetensors", "g");
    assert_opens("misnamed", "g@0", "");
    write_letters("misnamed.gguf", "s");
    assert_opens("misnamed.gguf", "s@0", "");
    save_part("p-00001-of-00002.bin", (part){.number = 0, .count = 2, .total = 2, .tensor = "a"});
    save_part("p-00002-of-00002.bin", (part){.number = 1, .count = 2, .total = 2, .tensor = "b"});
    assert_opens("p-00002-of-00002.bin", "a@0 b@1", "");
}

static void a_folder_gives_its_one_model_or_the_choices_and_prefers_safetensors(void **state) {
    (void)state;
    save_whole("repo/m-Q4_K.gguf", "g");
    write_json("repo/pytorch_model.bin", "x");
    assert_opens("repo", "g@0", "");
    save_whole("repo/m-Q8_0-00001-of-00002.gguf", "x");
    save_whole("repo/m-Q8_0-00001-of-00003.gguf", "x");
    save_whole("repo/m-Q8_0-00002-of-00002.gguf", "x");
    save_whole("repo/m-Q8_0-00003-of-00003.gguf", "x");
    save_whole("repo/n.gguf", "x");
    assert_refused("repo", HR_BAD_FILE,
                   "name one of them: m-Q4_K.gguf, m-Q8_0-00001-of-00002.gguf, m-Q8_0-00001-of-00003.gguf, n.gguf");
    write_letters("repo/adapter_model.safetensors", "s");
    assert_refused("repo", HR_BAD_FILE, "name one of them: adapter_model.safetensors, m-Q4_K.gguf");
    write_letters("repo/model.safetensors", "s");
    assert_opens("repo", "s@0", "ignored: adapter_model.safetensors");
}

static void twenty_quantizations_are_all_listed(void **state) {
    char name[64];
    (void)state;

    for (int i = 10; i < 30; i++) {
        snprintf(name, sizeof name, "many/Model-7B-Instruct-Q%d.gguf", i);
        save_whole(name, "x");
    }
    assert_refused("many", HR_BAD_FILE, "Q28.gguf, Model-7B-Instruct-Q29.gguf");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(any_part_or_the_folder_gives_the_whole_model, write_three),
        cmocka_unit_test_setup(each_part_has_its_own_alignment, write_three),
        cmocka_unit_test_setup(a_part_padded_to_an_alignment_that_it_does_not_record_is_refused, write_three),
        cmocka_unit_test_setup(a_missing_part_is_named, write_three),
        cmocka_unit_test_setup(parts_must_belong_together, write_three),
        cmocka_unit_test(a_part_is_never_taken_for_the_whole),
        cmocka_unit_test(files_that_are_parts_in_name_only_get_a_warning),
        cmocka_unit_test(the_suffix_plays_no_part),
        cmocka_unit_test(a_folder_gives_its_one_model_or_the_choices_and_prefers_safetensors),
        cmocka_unit_test(twenty_quantizations_are_all_listed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
