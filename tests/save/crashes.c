/* Every change from one layout to another, stopped at each of its steps. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif

#include "rig.h"

#define INDEX "model.safetensors.index.json "
#define TWO_SHARDS "model-00001-of-00002.safetensors model-00002-of-00002.safetensors "

enum { PLAIN_FILE = 0, NOTHING = 9, FILE_OVER_SHARDS = 10 };

/* Each is a number of shards, or one of the above. */
static const struct {
    size_t from;
    size_t to;
} changes[] = {{NOTHING, PLAIN_FILE}, {1, PLAIN_FILE},      {NOTHING, 2}, {1, 1}, {1, 2}, {2, 1}, {2, 2}, {3, 2},
               {FILE_OVER_SHARDS, 2}, {FILE_OVER_SHARDS, 1}};

static model *old;
static model *new;
static const model *before; /* `old`, or NULL */
static bool saw_new;
static bool saw_neither;

static int start(void **state) {
    start_test(state);
    old = even_model(1, device, 6, 100);
    new = even_model(50, device, 6, 100);
    return 0;
}

static int end(void **state) {
    free_model(old);
    free_model(new);
    return end_test(state);
}

static void lay_out(size_t from) {
    reset_steps();
    empty_folder();
    if (from == FILE_OVER_SHARDS) {
        model *hidden = even_model(99, device, 6, 100);

        assert_ok(save_in_shards(hidden, 2));
        free_model(hidden);
    }
    if (from != NOTHING) assert_ok(save_in_shards(old, from == FILE_OVER_SHARDS ? PLAIN_FILE : from));
    before = from == NOTHING ? NULL : old;
    reset_steps();
}

static const char *files_of(size_t shards) { return shards == 2 ? TWO_SHARDS INDEX : "model.safetensors "; }

static void look(void) {
    bool is_new = holds_model(folder.text, new);

    if (!is_new && (saw_new || !holds_model(folder.text, before))) saw_neither = true;
    saw_new = is_new;
}

static void a_reader_finds_the_old_checkpoint_and_then_the_new_and_each_step_is_synced_first(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(changes) * 3; i++) {
        size_t system = i % 3;

        lay_out(changes[i / 3].from);
        saw_new = saw_neither = false;
        steps.before_each = look;
        steps.no_unnamed_files = system > 0;
        steps.no_links = system > 1;
        assert_ok(save_in_shards(new, changes[i / 3].to));
        look();
        assert_true(saw_new && !saw_neither);
        assert_true(switch_is_synced() && !steps.out_of_order);
        if (steps.no_links) assert_ok(save_in_shards(new, changes[i / 3].to));
        if (!steps.no_links || !strstr(list_folder().text, "headrace")) {
            assert_string_equal(list_folder().text, files_of(changes[i / 3].to));
        }
    }
}

/* False once the save has fewer steps than that. */
static bool fail_step(size_t from, size_t to, size_t step, unsigned variant) {
    lay_out(from);
    listing files = list_folder();
    steps.failing = step;
    steps.lasting = variant & 1;
    steps.no_unnamed_files = variant & 2;

    hr_status status = save_in_shards(new, to);
    bool replaced = status == HR_OK || strstr(hr_last_error(), "the new checkpoint is in place");
    if (status != HR_OK) assert_fails(status, HR_IO_ERROR, DISK_FULL);
    assert_true(holds_model(folder.text, replaced ? new : before));
    if (steps.removal_failed) (void)unlink(inside(".headrace.lock").text);
    if (!replaced && from != FILE_OVER_SHARDS) assert_string_equal(list_folder().text, files.text);
    if (!steps.removal_failed) assert_null(strstr(list_folder().text, ".part"));
    if (!steps.removal_failed && status == HR_OK) assert_string_equal(list_folder().text, files_of(to));
    return steps.taken >= step;
}

static void a_failure_at_any_step_leaves_the_checkpoint_that_the_message_says(void **state) {
    (void)state;
    for (unsigned i = 0; i < COUNT(changes) * 4; i++) {
        size_t step = 1;

        while (fail_step(changes[i / 4].from, changes[i / 4].to, step, i % 4)) step++;
        assert_true(step > 6);
    }
}

int save_until_killed(char **arguments) {
    folder = (test_path){"."};
    new = even_model(50, open_device("cpu", (hr_settings){0}), 6, 100);
    steps.killing = strtoul(arguments[1], NULL, 10);
    stem = arguments[2];
    _exit((int)save_in_shards(new, strtoul(arguments[0], NULL, 10)));
}

static int save_in_child(size_t to, size_t killing) {
    char numbers[2][24];

    (void)snprintf(numbers[0], sizeof numbers[0], "%zu", to);
    (void)snprintf(numbers[1], sizeof numbers[1], "%zu", killing);
    return wait_for_child(start_self((const char *[]){"--kill", numbers[0], numbers[1], stem, NULL}));
}

static void assert_no_file_is_partial(void) {
    listing names = list_folder();
    char *rest = NULL;

    for (char *name = strtok_r(names.text, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        hr_checkpoint *checkpoint = NULL;

        if (strcmp(name, ".headrace.lock") == 0) continue;
        /* A whole index may lack its shards. */
        assert_int_not_equal(hr_checkpoint_open(inside(name).text, NULL, &checkpoint), HR_BAD_FILE);
        hr_checkpoint_close(checkpoint);
    }
}

static void age_lock(void) {
    test_path lock = inside(".headrace.lock");

    if (access(lock.text, F_OK) == 0) set_modified_time(lock.text, (time(NULL) - 100) * NS_PER_SECOND);
}

static void a_kill_at_any_step_leaves_one_whole_checkpoint_and_no_partial_file(void **state) {
    static const char *const stems[] = {"model", "ema", "diffusion_pytorch_model"};
    char expected[300];

    (void)state;
    assert_int_equal(chdir(folder.text), 0); /* for the children */
    for (size_t round = 0; round < COUNT(changes) * COUNT(stems); round++) {
        size_t i = round % COUNT(changes);

        stem = stems[round / COUNT(changes)];
        /* Only the usual name of one file hides an index. */
        if (stem != stems[0] && (changes[i].from == FILE_OVER_SHARDS || changes[i].to == PLAIN_FILE)) continue;
        for (size_t step = 1;; step++) {
            lay_out(changes[i].from);
            int ending = save_in_child(changes[i].to, step);
            if (ending == 0 && step > 6) break;
            assert_int_equal(ending, KILLED);
            assert_true(holds_model(folder.text, before) || holds_model(folder.text, new));
            assert_no_file_is_partial();

            age_lock(); /* on a file system that other machines may share, the next save would wait for that */
            reset_steps();
            assert_ok(save_in_shards(old, 1));
            assert_true(holds_model(folder.text, old));
            (void)snprintf(expected, sizeof expected, "%s.safetensors ", stem);
            /* Windows tells a dead save's draft only by its age. */
            assert_string_equal(BY_SYSTEM(list_folder().text, strstr(list_folder().text, stem)), expected);
        }
    }
    assert_int_equal(chdir("/"), 0);
}

#ifdef _WIN32
SKIPPED_TEST(a_file_size_limit_is_an_error_and_not_a_signal, "Windows has no such signal")
#else
static void a_file_size_limit_is_an_error_and_not_a_signal(void **state) {
    (void)state;
    lay_out(1);
    pid_t child = fork();
    if (child == 0) _exit(setrlimit(RLIMIT_FSIZE, &(struct rlimit){500, 500}) ? 0 : (int)save_in_shards(new, 0));
    assert_int_equal(wait_for_child(child), HR_IO_ERROR);
    assert_true(holds_model(folder.text, old));
}
#endif

static void a_new_shard_never_completes_an_old_set_that_lacked_it(void **state) {
    (void)state;
    lay_out(2);
    assert_int_equal(unlink(inside("model-00001-of-00002.safetensors").text), 0);
    assert_int_equal(unlink(inside("model-00002-of-00002.safetensors").text), 0);
    write_scratch("saved/model.safetensors.index.json",
                  "{\"weight_map\":{\"t000\":\"model-00001-of-00002.safetensors\"}}", 58);
    before = NULL;
    saw_new = saw_neither = false;
    steps.before_each = look;
    assert_ok(save_in_shards(new, 2));
    assert_false(saw_neither);
}

static void only_the_old_checkpoints_shards_and_abandoned_drafts_are_removed(void **state) {
    static const char index[] = "{\"weight_map\":{\"a\":\"odd.safetensors\",\"b\":\"config.json\",\"c\":"
                                "\"sub/x.safetensors\",\"d\":\"gone.safetensors\"}}";
    const char *names[] = {"odd.safetensors",
                           "config.json",
                           "sub/x.safetensors",
                           "model-00001-of-00009.safetensors",
                           ".headrace-0123456789abcdef.part",
                           ".headrace-1123456789abcdef.part"};
    char path[100];

    (void)state;
    write_scratch("saved/model.safetensors.index.json", index, sizeof index - 1);
    for (size_t i = 0; i < COUNT(names); i++) {
        (void)snprintf(path, sizeof path, "saved/%s", names[i]);
        test_path made = write_scratch(path, "{}", 2);
        if (i + 1 < COUNT(names)) set_modified_time(made.text, (time(NULL) - 7200) * NS_PER_SECOND);
    }
    assert_ok(save_in_shards(new, 1));
    assert_int_equal(unlink(inside("sub/x.safetensors").text), 0);
    assert_string_equal(list_folder().text, ".headrace-1123456789abcdef.part config.json "
                                            "model-00001-of-00009.safetensors model.safetensors odd.safetensors sub ");
}

static bool count_calls(void *user, uint64_t done, uint64_t total) { return done <= total && ++*(int *)user < 4; }

static void a_save_waits_for_another_ones_lock_and_can_be_cancelled_meanwhile(void **state) {
    int calls = 0;
    hr_save_options options = {.struct_size = sizeof options, .progress = count_calls, .user = &calls};

    (void)state;
    lay_out(2);
    int lock = lock_file(inside(".headrace.lock").text);
    assert_fails(hr_save_sharded(folder.text, new->tensors, 6, &options), HR_CANCELLED, "cancelled");
    assert_string_equal(list_folder().text, ".headrace.lock " TWO_SHARDS INDEX);
    close(lock);
    age_lock();
    assert_ok(save_in_shards(new, 2));
    assert_string_equal(list_folder().text, TWO_SHARDS INDEX);
}

#ifdef _WIN32
SKIPPED_TEST(a_save_waits_for_a_machine_whose_locks_it_cannot_see, "a share's server keeps Windows' locks")
SKIPPED_TEST(a_save_keeps_its_lock_fresh_for_other_machines, "a share's server keeps Windows' locks")
#else
static void a_save_waits_for_a_machine_whose_locks_it_cannot_see(void **state) {
    int calls = 0;
    hr_save_options options = {.struct_size = sizeof options, .progress = count_calls, .user = &calls};

    (void)state;
    lay_out(2);
    steps.shared = true;
    write_scratch("saved/.headrace.lock", "", 0);
    assert_fails(hr_save_sharded(folder.text, new->tensors, 6, &options), HR_CANCELLED, "cancelled");
    assert_string_equal(list_folder().text, ".headrace.lock " TWO_SHARDS INDEX);
    age_lock();
    assert_ok(save_in_shards(new, 2));
    assert_string_equal(list_folder().text, TWO_SHARDS INDEX);
}

static size_t stale_steps;

/* As if every step took minutes. */
static void check_and_age_lock(void) {
    test_path lock = inside(".headrace.lock");

    if (access(lock.text, F_OK) == 0) stale_steps += modified_time(lock.text) < (time(NULL) - 50) * NS_PER_SECOND;
    age_lock();
}

static void a_save_keeps_its_lock_fresh_for_other_machines(void **state) {
    (void)state;
    lay_out(2);
    steps.shared = steps.no_unnamed_files = true;
    steps.before_each = check_and_age_lock;
    assert_ok(save_in_shards(new, 2));
    assert_in_range(stale_steps, 0, 1); /* the lock's own removal */
}
#endif

static void more_shards_than_descriptors_can_be_saved(void **state) {
    model *many = even_model(1, device, 150, 1);

    (void)state;
    limit_descriptors(95);
    hr_status status = save_in_shards(many, 150);
    lift_descriptor_limit();
    assert_ok(status);
    assert_true(holds_model(folder.text, many));
    free_model(many);
}

#define crash_test(test) cmocka_unit_test_setup_teardown(test, start, end)

int run_crash_tests(void) {
    const struct CMUnitTest tests[] = {
        crash_test(a_reader_finds_the_old_checkpoint_and_then_the_new_and_each_step_is_synced_first),
        crash_test(a_failure_at_any_step_leaves_the_checkpoint_that_the_message_says),
        crash_test(a_kill_at_any_step_leaves_one_whole_checkpoint_and_no_partial_file),
        crash_test(a_file_size_limit_is_an_error_and_not_a_signal),
        crash_test(a_new_shard_never_completes_an_old_set_that_lacked_it),
        crash_test(only_the_old_checkpoints_shards_and_abandoned_drafts_are_removed),
        crash_test(a_save_waits_for_another_ones_lock_and_can_be_cancelled_meanwhile),
        crash_test(a_save_waits_for_a_machine_whose_locks_it_cannot_see),
        crash_test(a_save_keeps_its_lock_fresh_for_other_machines),
        crash_test(more_shards_than_descriptors_can_be_saved),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
