/* What a save must leave alone, keep or refuse, of all that it finds in its folder. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rig.h"

#define INDEX "model.safetensors.index.json"
#define FIRST "model-00001-of-00002.safetensors"
#define SECOND "model-00002-of-00002.safetensors"

static model *old;
static model *new;

static int start(void **state) {
    start_test(state);
    old = even_model(1, device, 2, 100);
    new = even_model(50, device, 2, 100);
    return 0;
}

static int end(void **state) {
    free_model(old);
    free_model(new);
    return end_test(state);
}

static void write_text(const char *name, const char *text) {
    char path[100];

    (void)snprintf(path, sizeof path, "saved/%s", name);
    write_scratch(path, text, strlen(text));
}

static void shards_of_another_name_stay_though_our_index_listed_them(void **state) {
    (void)state;
    stem = "best";
    assert_ok(save_in_shards(old, 2));
    stem = NULL;
    for (size_t shards = 1; shards <= 2; shards++) {
        write_text(INDEX, "{\"weight_map\":{\"t000\":\"best-00001-of-00002.safetensors\"}}");
        assert_ok(save_in_shards(new, shards));
        assert_true(holds_model(folder.text, new));
        assert_true(holds_model(inside("best.safetensors.index.json").text, old));
    }
}

static void our_shards_stay_while_another_index_lists_them(void **state) {
    (void)state;
    assert_ok(save_in_shards(old, 2));
    write_text("best.safetensors.index.json", "{\"weight_map\":{\"t000\":\"" FIRST "\",\"t001\":\"./" SECOND "\"}}");
    for (size_t shards = 2; shards > 0; shards--) {
        assert_ok(save_in_shards(new, shards));
        assert_true(holds_model(folder.text, new));
        assert_true(holds_model(inside("best.safetensors.index.json").text, old));
    }
    write_text("best.safetensors.index.json", "{\"weight_map\":{\"t000\":\"model.safetensors\"}}");
    assert_fails(save_in_shards(old, 2), HR_BAD_FILE, "another index in the folder lists it");
    assert_true(holds_model(folder.text, new));
}

static void a_tensor_that_no_index_lists_is_never_destroyed(void **state) {
    model *more = even_model(9, device, 3, 100);

    (void)state;
    assert_ok(save_in_shards(old, 2));
    assert_ok(hr_save(inside(SECOND).text, more->tensors, 3, NULL));
    for (size_t shards = 1; shards <= 2; shards++) {
        reset_steps();
        assert_fails(save_in_shards(new, shards), HR_BAD_FILE, SECOND ": the save would destroy its tensor 't002'");
        assert_int_equal(steps.writes, 0);
    }

    assert_int_equal(unlink(inside(INDEX).text), 0);
    assert_ok(save_in_shards(new, 2));
    assert_true(holds_model(folder.text, new) && holds_model(inside(SECOND).text, more));
    assert_ok(save_in_shards(more, 1));
    assert_string_equal(list_folder().text, "model.safetensors ");
    free_model(more);
}

static void a_checkpoint_whose_name_ends_like_a_shards_stays(void **state) {
    (void)state;
    stem = "epoch-3-of-10";
    assert_ok(save_in_shards(old, 1));
    stem = "epoch";
    assert_ok(save_in_shards(new, 2));
    assert_true(holds_model(inside("epoch-3-of-10.safetensors").text, old));
}

static void a_config_that_would_hide_the_save_or_lose_its_file_refuses_it(void **state) {
    static const struct {
        const char *stem;
        const char *named;
        size_t shards;
        bool saves;
    } cases[] = {
        {"model", "other.safetensors", 1, false},
        {"model", "model.safetensors", 2, false},
        {"model", INDEX, 1, false},
        {"model", "./" INDEX, 2, true},
        {"model", "model.safetensors", 1, true},
        {"ema", "other.safetensors", 1, true},
        {"ema", "ema.safetensors", 2, false},
    };
    char config[100];

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        empty_folder();
        stem = cases[i].stem;
        (void)snprintf(config, sizeof config, "{\"transformers_weights\":\"%s\"}", cases[i].named);
        write_text("config.json", config);
        if (cases[i].saves) {
            assert_ok(save_in_shards(new, cases[i].shards));
            assert_true(holds_model(stem[0] == 'm' ? folder.text : inside("ema.safetensors").text, new));
        } else {
            assert_fails(save_in_shards(new, cases[i].shards), HR_BAD_FILE, "its transformers_weights names");
            assert_string_equal(list_folder().text, "config.json ");
        }
    }
}

static void a_config_that_would_hide_a_single_file_refuses_it(void **state) {
    (void)state;
    assert_ok(save_in_shards(old, 2));
    write_text("config.json", "{\"transformers_weights\":\"" INDEX "\"}");
    reset_steps();
    assert_fails(save_in_shards(new, 0), HR_BAD_FILE, "its transformers_weights names " INDEX);
    assert_int_equal(steps.writes, 0);
    assert_ok(hr_save(inside("other.safetensors").text, new->tensors, new->count, NULL));
    assert_true(holds_model(folder.text, old));

    write_text("config.json", "{}");
    assert_ok(save_in_shards(new, 0));
    assert_true(holds_model(folder.text, new));
}

static void an_index_that_would_hide_a_single_file_refuses_it(void **state) {
    (void)state;
    stem = "ema";
    assert_ok(save_in_shards(old, 2));
    assert_fails(hr_save(inside("ema.safetensors").text, new->tensors, new->count, NULL), HR_BAD_FILE,
                 "ema.safetensors.index.json: a load of the folder would take this index");
    assert_true(holds_model(folder.text, old));
    assert_ok(save_in_shards(new, 1));
    assert_true(holds_model(folder.text, new));
}

#ifdef _WIN32
SKIPPED_TEST(a_link_to_our_index_follows_it_and_keeps_no_old_shard, "links need a privilege")
SKIPPED_TEST(new_files_and_their_drafts_are_as_private_as_the_old, "Windows has no modes")
#else
static void a_link_to_our_index_follows_it_and_keeps_no_old_shard(void **state) {
    (void)state;
    assert_ok(save_in_shards(old, 2));
    assert_int_equal(symlink(INDEX, inside("latest.safetensors.index.json").text), 0);
    assert_ok(save_in_shards(new, 2));
    assert_true(holds_model(inside("latest.safetensors.index.json").text, new));
    assert_string_equal(list_folder().text, "latest.safetensors.index.json " FIRST " " SECOND " " INDEX " ");
}

static unsigned mode_of(const char *name) {
    struct stat facts;

    assert_int_equal(stat(inside(name).text, &facts), 0);
    return facts.st_mode & 0777;
}

static void new_files_and_their_drafts_are_as_private_as_the_old(void **state) {
    (void)state;
    assert_ok(save_in_shards(old, 0));
    assert_int_equal(chmod(inside("model.safetensors").text, 0660), 0);
    reset_steps();
    steps.no_unnamed_files = true;
    assert_ok(save_in_shards(new, 0));
    assert_int_equal(mode_of("model.safetensors"), 0660);
    assert_ok(save_in_shards(new, 2));
    assert_true(mode_of(FIRST) == 0660 && mode_of(SECOND) == 0660 && mode_of(INDEX) == 0660);

    assert_int_equal(chmod(inside(SECOND).text, 0600), 0);
    assert_ok(save_in_shards(new, 2));
    assert_true(mode_of(FIRST) == 0600 && mode_of(SECOND) == 0600 && mode_of(INDEX) == 0660);
    assert_ok(save_in_shards(new, 1));
    assert_int_equal(mode_of("model.safetensors"), 0600);
    assert_int_equal(steps.created_mode, 0600);
}
#endif

#define neighbour_test(test) cmocka_unit_test_setup_teardown(test, start, end)

int run_neighbour_tests(void) {
    const struct CMUnitTest tests[] = {
        neighbour_test(shards_of_another_name_stay_though_our_index_listed_them),
        neighbour_test(our_shards_stay_while_another_index_lists_them),
        neighbour_test(a_tensor_that_no_index_lists_is_never_destroyed),
        neighbour_test(a_checkpoint_whose_name_ends_like_a_shards_stays),
        neighbour_test(a_config_that_would_hide_the_save_or_lose_its_file_refuses_it),
        neighbour_test(a_config_that_would_hide_a_single_file_refuses_it),
        neighbour_test(an_index_that_would_hide_a_single_file_refuses_it),
        neighbour_test(a_link_to_our_index_follows_it_and_keeps_no_old_shard),
        neighbour_test(new_files_and_their_drafts_are_as_private_as_the_old),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
