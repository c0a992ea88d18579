/* File systems that take writes only in order, or that have no rename, as object stores' mounts are. */
#include "rig.h"

#ifdef _WIN32
SKIPPED_TEST(a_file_is_saved_and_replaced_by_writes_in_order, "such mounts are Linux's")
SKIPPED_TEST(without_rename_a_new_checkpoint_is_saved_and_an_old_one_is_kept, "such mounts are Linux's")
SKIPPED_TEST(without_rename_a_failure_leaves_nothing, "such mounts are Linux's")
#else
/* Of the device and the host in turn. */
static model *mixed_model(uint64_t seed) {
    model *self = new_model(seed);

    while (self->count < 6) add_tensor(self, self->count % 3 ? device : NULL, 100 * KIB);
    return self;
}

static void mount_store(bool has_rename) {
    reset_steps();
    steps.no_unnamed_files = steps.no_links = steps.in_order = true;
    steps.no_rename = !has_rename;
}

static void a_file_is_saved_and_replaced_by_writes_in_order(void **state) {
    (void)state;
    mount_store(true);
    for (size_t shards = 0; shards < 4; shards++) {
        model *saved = mixed_model(shards * 10);

        assert_ok(save_in_shards(saved, shards));
        assert_true(holds_model(folder.text, saved));
        assert_null(strstr(list_folder().text, "headrace"));
        free_model(saved);
    }
}

static void without_rename_a_new_checkpoint_is_saved_and_an_old_one_is_kept(void **state) {
    model *old = mixed_model(1);
    model *new = mixed_model(50);

    (void)state;
    for (size_t shards = 0; shards < 3; shards++) {
        empty_folder();
        mount_store(false);
        steps.in_order = shards != 1;
        assert_ok(save_in_shards(old, shards));
        listing files = list_folder();
        for (size_t again = shards == 2 ? 1 : 0; again < 4; again++) {
            assert_fails(save_in_shards(new, again), HR_IO_ERROR, "has no rename to replace it safely");
        }
        assert_true(holds_model(folder.text, old));
        assert_string_equal(list_folder().text, files.text);
        assert_null(strstr(files.text, "headrace"));
    }
    free_model(old);
    free_model(new);
}

static void without_rename_a_failure_leaves_nothing(void **state) {
    model *saved = even_model(1, device, 2, 100);
    size_t step = 0;

    (void)state;
    do {
        empty_folder();
        mount_store(false);
        steps.failing = ++step;
        if (save_in_shards(saved, 2) == HR_OK || strstr(hr_last_error(), "is in place")) {
            assert_true(holds_model(folder.text, saved));
        } else if (!steps.removal_failed) {
            assert_string_equal(list_folder().text, "");
        }
    } while (steps.taken >= step);
    free_model(saved);
}
#endif

int run_mount_tests(void) {
    const struct CMUnitTest tests[] = {
        save_test(a_file_is_saved_and_replaced_by_writes_in_order),
        save_test(without_rename_a_new_checkpoint_is_saved_and_an_old_one_is_kept),
        save_test(without_rename_a_failure_leaves_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
