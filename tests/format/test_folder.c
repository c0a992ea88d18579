/* Which file a model folder or a hub cache leads to. */
#include <stdio.h>
#include <unistd.h>

#include "fixtures.h"

static void remove_scratch(const char *name) { assert_int_equal(unlink(scratch_path(name).text), 0); }

static void a_folder_follows_the_precedence_of_transformers(void **state) {
    (void)state;
    write_json("all/config.json", "{'limit':[0.0,Infinity],'transformers_weights':'sub/chosen.safetensors'}");
    write_letters("all/sub/chosen.safetensors", "c");
    write_letters("all/model.safetensors", "m");
    write_json("all/model.safetensors.index.json", "{'weight_map':{'i':'model-00001-of-00001.safetensors'}}");
    write_letters("all/model-00001-of-00001.safetensors", "i");
    write_letters("all/consolidated.safetensors", "iz");
    assert_opens("all", "c@0", "chosen.safetensors is the checkpoint");

    write_json("all/config.json", "{'transformers_weights':null,'text':{'transformers_weights':'nested'}}");
    assert_opens("all/", "m@0", "model.safetensors.index.json");

    remove_scratch("all/model.safetensors");
    write_json("all/consolidated.safetensors.index.json", "{'weight_map':{'z':'consolidated.safetensors'}}");
    assert_opens("all", "i@0", "ignored: consolidated.safetensors, consolidated.safetensors.index.json");
}

static void a_config_cannot_lead_outside_or_to_a_guess(void **state) {
    (void)state;
    write_letters("config/model.safetensors", "m");
    write_json("config/config.json", "{'transformers_weights':'../config/model.safetensors'}");
    assert_refused("config", HR_BAD_FILE, "'..'");
    write_json("config/config.json", "{'transformers_weights':'gone.safetensors'}");
    assert_refused("config", HR_NOT_FOUND, "gone.safetensors");
    write_json("config/config.json", "{'a':oops,'transformers_weights':'other.safetensors'}");
    assert_refused("config", HR_BAD_FILE, "config.json: it has transformers_weights but is invalid");
    write_json("config/config.json", "{'a':oops}");
    assert_opens("config", "m@0", "config.json is ignored");
}

static void the_only_tensor_file_is_taken(void **state) {
    (void)state;
    write_letters("only/adapter_model.safetensors", "a");
    write_json("only/._adapter_model.safetensors", "left by macOS");
    write_json("only/training_args.bin", "x");
    assert_opens("only", "a@0", "");
}

static void the_only_index_is_taken(void **state) {
    (void)state;
    write_json("variant/model.safetensors.index.fp16.json",
               "{'weight_map':{'a':'model.fp16-00001-of-00002.safetensors','b':'rest.safetensors'}}");
    write_letters("variant/model.fp16-00001-of-00002.safetensors", "a");
    write_letters("variant/rest.safetensors", "b");
    assert_opens("variant", "a@0 b@1", "");
}

static void several_checkpoints_are_listed_and_none_is_taken(void **state) {
    (void)state;
    write_letters("several/b.safetensors", "b");
    write_letters("several/a.safetensors", "a");
    assert_refused("several", HR_BAD_FILE, "name one of them: a.safetensors, b.safetensors");
    for (int i = 10; i < 42; i++) {
        char name[64];

        (void)snprintf(name, sizeof name, "several/%d.safetensors.index.json", i);
        write_json(name, "{}");
    }
    assert_refused("several", HR_BAD_FILE, "41.safetensors.index.json and 2 more");
}

static void part_of_a_model_is_never_taken(void **state) {
    (void)state;
    write_letters("part/model-00001-of-00002.safetensors", "a");
    assert_refused("part", HR_NOT_FOUND, "their index is missing");
    assert_opens("part/model-00001-of-00002.safetensors", "a@0", "");
    write_letters("part/adapter_model.safetensors", "x");
    assert_refused("part", HR_NOT_FOUND, "their index is missing");
    write_json("part/model.safetensors.index.json",
               "{'weight_map':{'a':'model-00001-of-00002.safetensors','b':'model-00002-of-00002.safetensors'}}");
    assert_refused("part", HR_NOT_FOUND, "model-00002-of-00002.safetensors is missing");
}

static void a_folder_without_safetensors_says_what_it_has(void **state) {
    (void)state;
    write_json("none/README.md", "x");
    assert_refused("none", HR_NOT_FOUND, "no safetensors file, shard index, GGUF file or PyTorch file");
    write_json("none/pytorch_model.bin", "x");
    assert_refused("none", HR_BAD_FILE, "pytorch_model.bin: it is truncated");
}

static void a_hub_cache_resolves_beside_its_links(void **state) {
    (void)state;
    write_json("models--o--n/blobs/0a", "{'weight_map':{'a':'model-00001-of-00001.safetensors'}}");
    write_letters("models--o--n/blobs/1b", "a");
    write_link("models--o--n/snapshots/c1/model.safetensors.index.json", "../../blobs/0a");
    write_link("models--o--n/snapshots/c1/model-00001-of-00001.safetensors", "../../blobs/1b");
    assert_opens("models--o--n/snapshots/c1/model.safetensors.index.json", "a@0", "");
    assert_opens("models--o--n/snapshots/c1", "a@0", "");
    assert_opens("models--o--n/", "a@0", "");

    remove_scratch("models--o--n/blobs/1b");
    assert_refused("models--o--n", HR_NOT_FOUND,
                   BY_SYSTEM("links to a file that ", "") "is missing, so the download is incomplete");
}

static void refs_main_chooses_the_snapshot(void **state) {
    (void)state;
    write_letters("models--r/snapshots/old/model.safetensors", "o");
    write_letters("models--r/snapshots/new/model.safetensors", "n");
    assert_refused("models--r", HR_BAD_FILE, "2 snapshots");
    write_json("models--r/refs/main", "new\n");
    assert_opens("models--r", "n@0", "");
    write_json("models--r/refs/main", "gone");
    assert_refused("models--r", HR_NOT_FOUND, "the snapshot is missing");
    write_json("models--r/refs/main", "../snapshots/new");
    assert_refused("models--r", HR_BAD_FILE, "'..'");
}

static void a_dangling_link_is_not_passed_over(void **state) {
    (void)state;
    write_link("dangling/model.safetensors", "gone");
    if (BY_SYSTEM(false, !list_names(scratch_path("dangling").text).text[0]))
        skip_because("Wine hides a link whose target is missing");
    write_letters("dangling/other.safetensors", "o");
    assert_refused("dangling", HR_NOT_FOUND, "the download is incomplete");
}

static void a_training_folder_with_snapshots_is_no_hub_cache(void **state) {
    (void)state;
    write_letters("run/snapshots/1/model.safetensors", "s");
    write_letters("run/model.safetensors", "m");
    assert_opens("run", "m@0", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_folder_follows_the_precedence_of_transformers),
        cmocka_unit_test(a_config_cannot_lead_outside_or_to_a_guess),
        cmocka_unit_test(the_only_tensor_file_is_taken),
        cmocka_unit_test(the_only_index_is_taken),
        cmocka_unit_test(several_checkpoints_are_listed_and_none_is_taken),
        cmocka_unit_test(part_of_a_model_is_never_taken),
        cmocka_unit_test(a_folder_without_safetensors_says_what_it_has),
        cmocka_unit_test(a_hub_cache_resolves_beside_its_links),
        cmocka_unit_test(refs_main_chooses_the_snapshot),
        cmocka_unit_test(a_dangling_link_is_not_passed_over),
        cmocka_unit_test(a_training_folder_with_snapshots_is_no_hub_cache),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
