/* Files that change under a load, too few descriptors, and a page cache that fills an integrated device. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cases.h"
#include "ledger.h"
#include "sweep.h"

/* ---- Changes ---- */

static test_path file, newer;

static void cut_in_half(void) { (void)!truncate(file.text, (off_t)tensor_size(0)); }
static void cut_to_nothing(void) { (void)!truncate(file.text, 0); }
static void replace(void) { (void)rename(newer.text, file.text); }
static void erase(void) { (void)unlink(file.text); }

static void overwrite(void) {
    static char bytes[WORLD_SIZE];
    int from = open(newer.text, O_RDONLY), to = open(file.text, O_WRONLY);

    (void)!pwrite(to, bytes, (size_t)pread(from, bytes, sizeof bytes, 0), 0);
    close(from);
    close(to);
}

/* The file is an old one: a write in the clock tick of the one before it leaves no trace. */
static void write_two_versions(void) {
    file = scratch_path("changing/model.safetensors");
    newer = scratch_path("newer/model.safetensors");
    assert_ok(model_save(scratch_path("changing").text, 1, ONE_SHARD));
    assert_ok(model_save(scratch_path("newer").text, 2, ONE_SHARD));
    assert_int_equal(utimensat(AT_FDCWD, file.text, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
}

static bool works_or_blames_the_file(hr_status status) {
    return status == HR_OK || ((status == HR_BAD_FILE || status == HR_NOT_FOUND) && says("changing"));
}

/* If `sliced`, it takes the left half of the first tensor, by the path of slices and casts. */
static hr_status load_in_place(world *self, bool sliced) {
    const hr_slice left = {.dimension = 1, .end = ROW_BYTES / 4};
    const hr_view view = {.slices = &left, .slice_count = 1};
    const hr_load_options options = {.struct_size = sizeof options, .views = &view, .view_count = sliced};
    hr_span spans[TENSORS];

    for (size_t i = 0; i < TENSORS; i++) spans[i] = tensor_span(self, i);
    TRY(CALL(hr_checkpoint_open(scratch_path("changing").text, NULL, &self->checkpoint)));
    TRY(CALL(hr_load_into(self->checkpoint, self->device, spans, &options)));

    unsigned version = span_holds(spans[1], tensor_seed(1, 1)) ? 1 : 2;
    for (size_t i = sliced; i < TENSORS; i++) EXPECT(span_holds(spans[i], tensor_seed(i, version)));
    for (size_t row = 0; sliced && row < tensor_size(0) / ROW_BYTES; row++) {
        char half[ROW_BYTES / 2];

        peek(half, span_at(self, row * sizeof half, sizeof half));
        EXPECT(holds_pattern(half, sizeof half, tensor_seed(0, version), row * ROW_BYTES));
    }
    return HR_OK;
}

static void a_file_that_changes_at_any_point_gives_one_whole_version_or_an_error(void **state) {
    static const struct {
        const char *name;
        void (*make)(void);
    } changes[] = {{"cut in half", cut_in_half},
                   {"cut to nothing", cut_to_nothing},
                   {"replaced", replace},
                   {"removed", erase},
                   {"overwritten", overwrite}};
    uint64_t runs = 0, refusals = 0;

    (void)state;
    write_two_versions();
    assert_int_equal(version_on_disk(file.text),
                     1); /* from its first file on, a process has a descriptor for watches */
    for (size_t i = 0; i < 2 * COUNT(changes); i++) {
        bool sliced = i % 2, met = true;

        for (uint64_t nth = 1; met; nth++) {
            holdings before = ledger_now();
            world self = world_open((hr_settings){0}, WORLD_SIZE);

            write_two_versions();
            observe(sliced ? "a load of a slice" : "a load", changes[i / 2].name, nth,
                    (observer){.accepts = works_or_blames_the_file});
            fault_interpose(nth, changes[i / 2].make);
            hr_status status = load_in_place(&self, sliced);
            met = faults_met() > 0;
            fault_lift();
            EXPECT(sim_live().pending_operations == 0 && (met || status == HR_OK));
            runs += met;
            refusals += status != HR_OK;

            hr_checkpoint_close(self.checkpoint);
            write_two_versions();
            EXPECT(load_in_place(&self, sliced) == HR_OK);
            world_close(&self);
            EXPECT(!ledger_difference(&before));
        }
    }
    print_message("change   %6" PRIu64 " faults injected, %6" PRIu64 " reported as errors\n", runs, refusals);
    assert_true(refusals > 0);
}

/* ---- Descriptors ---- */

enum { SHARDS = 2000, SHARD_BYTES = 16, READERS = 8 };

static struct rlimit usual;

static void leave_descriptors(rlim_t spare) {
    int lowest_free = dup(STDERR_FILENO);

    close(lowest_free);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)lowest_free + spare, usual.rlim_max}), 0);
}

static int restore_descriptors(void **state) {
    (void)state;
    return setrlimit(RLIMIT_NOFILE, &usual);
}

static hr_status save_many(world *self, const char *folder) {
    static const uint64_t shape[] = {SHARD_BYTES};
    static hr_named_tensor tensors[SHARDS];
    static char names[SHARDS][8];
    const hr_save_options options = {.struct_size = sizeof options, .max_shard_size = 1};

    fill_pattern(self->host, (size_t)SHARDS * SHARD_BYTES, 1, 0);
    for (size_t i = 0; i < SHARDS; i++) {
        hr_text name = {names[i], (size_t)snprintf(names[i], sizeof names[i], "%zu", i)};

        tensors[i] = (hr_named_tensor){name, HR_DTYPE_U8, 1, shape, {self->host + i * SHARD_BYTES, SHARD_BYTES, NULL}};
    }
    return hr_save_sharded(folder, tensors, SHARDS, &options);
}

static hr_status load_many(world *self) {
    static hr_span spans[SHARDS];
    hr_span all = span_at(self, 0, (size_t)SHARDS * SHARD_BYTES);

    span_fill(all, 2);
    for (size_t i = 0; i < SHARDS; i++) spans[i] = span_at(self, i * SHARD_BYTES, SHARD_BYTES);
    TRY(hr_load_into(self->checkpoint, self->device, spans, NULL));
    assert_true(span_holds(all, 1));
    return HR_OK;
}

static void two_thousand_shards_need_few_descriptors(void **state) {
    holdings before = ledger_now();
    world self = world_open((hr_settings){.threads = READERS}, WORLD_SIZE);
    test_path folder = scratch_path("many");

    (void)state;
    observe("2,000 shards", "few descriptors", 0, (observer){0});
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    leave_descriptors(100);
    assert_ok(save_many(&self, folder.text));
    assert_int_equal(count_files(folder.text), SHARDS + 1);
    restore_descriptors(NULL);

    leave_descriptors(0);
    assert_fails(hr_checkpoint_open(folder.text, NULL, &self.checkpoint), HR_IO_ERROR, "Too many open files");
    restore_descriptors(NULL);
    leave_descriptors(1);
    assert_ok(hr_checkpoint_open(folder.text, NULL, &self.checkpoint));
    restore_descriptors(NULL);

    static const rlim_t spares[] = {0, 1, 3, 100};
    for (size_t i = 0; i < COUNT(spares); i++) {
        leave_descriptors(spares[i]);
        hr_status status = load_many(&self);
        if (spares[i] == 0 || (spares[i] < 100 && status != HR_OK)) {
            assert_fails(status, HR_IO_ERROR, "Too many open files");
        } else {
            assert_ok(status);
        }
        restore_descriptors(NULL);
    }
    world_close(&self);
    EXPECT(!ledger_difference(&before));
}

/* ---- The page cache ---- */

static bool refuse_place(void *user, size_t tensor, hr_span *out) {
    (void)user, (void)tensor, (void)out;
    return false;
}

static void a_refused_place_evicts_the_files_on_an_integrated_device_alone(void **state) {
    (void)state;
    write_two_versions();
    for (int integrated = 0; integrated <= on_gpu(); integrated++) {
        world self = world_open((hr_settings){.integrated = integrated ? HR_ON : HR_OFF}, KIB);

        assert_ok(hr_checkpoint_open(file.text, NULL, &self.checkpoint));
        fault_plan(FAULT_KINDS, 0, false);
        assert_fails(hr_load_placed(self.checkpoint, self.device, refuse_place, NULL, NULL), HR_CANCELLED, "no place");
        assert_int_equal(bytes_evicted() >= hr_checkpoint_file(self.checkpoint, 0)->size, integrated);
        world_close(&self);
    }
}

int run_file_cases(void) {
    const struct CMUnitTest files[] = {
        cmocka_unit_test(a_file_that_changes_at_any_point_gives_one_whole_version_or_an_error),
        cmocka_unit_test_teardown(two_thousand_shards_need_few_descriptors, restore_descriptors),
        cmocka_unit_test(a_refused_place_evicts_the_files_on_an_integrated_device_alone),
    };

    return cmocka_run_group_tests(files, NULL, NULL);
}
