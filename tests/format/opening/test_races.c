/* A save that lands between any two files of an opening or a load never gives a mix of versions. */
#include <stdio.h>
#include <unistd.h>

#include "base/os_file.h"
#include "format/fixtures.h"

enum { TENSORS = 4 };

static struct {
    size_t opens_before_save;
    const char *save_before; /* each file whose path has this */
    size_t shards;
    char version;
} rival;

/* A link that is turned to the folder "2" when a path with this in it is opened. */
static const char *turn_before;

/* On the thread whose opening a save is to interrupt, while none does. */
static _Thread_local bool watched;

static void save(size_t shards) {
    hr_named_tensor tensors[TENSORS];
    hr_save_options options = {.struct_size = sizeof options,
                               .metadata_keys = &(hr_text){"version", 7},
                               .metadata_values = &(hr_text){&rival.version, 1},
                               .metadata_count = 1,
                               .max_shard_size = TENSORS / shards};

    for (size_t i = 0; i < TENSORS; i++) {
        tensors[i] = (hr_named_tensor){{&"abcd"[i], 1}, HR_DTYPE_U8, .span = {.address = &rival.version, .size = 1}};
    }
    rival.version++;
    assert_ok(hr_save_sharded(scratch_path("model").text, tensors, TENSORS, &options));
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap sets these names. */
hr_status __real_hr_file_open(const char *path, int *descriptor, hr_file_identity *identity);
hr_status __wrap_hr_file_open(const char *path, int *descriptor, hr_file_identity *identity);

hr_status __wrap_hr_file_open(const char *path, int *descriptor, hr_file_identity *identity) {
    if (watched && (rival.opens_before_save-- == 0 || (rival.save_before && strstr(path, rival.save_before)))) {
        watched = false;
        save(rival.shards);
        watched = true;
    }
    if (turn_before && strstr(path, turn_before)) {
        turn_before = NULL;
        assert_int_equal(unlink(scratch_path("latest").text), 0);
        write_link("latest", "2");
    }
    return __real_hr_file_open(path, descriptor, identity);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Says whether the opening was long enough to meet the save. */
static bool race(size_t old_shards, size_t new_shards, size_t opens) {
    rival.version = '0';
    save(old_shards);
    rival.shards = new_shards;
    rival.opens_before_save = opens;
    watched = true;

    hr_checkpoint *checkpoint = open_scratch("model");
    bool met = rival.opens_before_save > opens;
    watched = false;
    assert_int_equal(hr_checkpoint_tensor_count(checkpoint), TENSORS);
    assert_int_equal(hr_checkpoint_file_count(checkpoint), met ? new_shards : old_shards);
    for (size_t i = 0; i < hr_checkpoint_file_count(checkpoint); i++) {
        assert_string_equal(hr_checkpoint_file(checkpoint, i)->metadata_values[0].data, met ? "2" : "1");
    }
    hr_checkpoint_close(checkpoint);
    return met;
}

static void an_opening_that_a_save_overtakes_gives_the_new_version_whole(void **state) {
    (void)state;
    for (size_t old_shards = TENSORS; old_shards > 0; old_shards /= 2) {
        for (size_t new_shards = TENSORS; new_shards > 0; new_shards /= 2) {
            size_t opens = 0;

            while (race(old_shards, new_shards, opens)) opens++;
            assert_true(opens >= old_shards);
        }
    }
}

static void an_opening_that_is_always_overtaken_says_so(void **state) {
    (void)state;
    save(rival.shards = TENSORS);
    rival.save_before = "-00003-of-";
    watched = true;
    assert_refused("model", HR_BAD_FILE, "it was replaced each of the 8 times that it was being read");
    watched = false;
    rival.save_before = NULL;
}

/* The versions share their index, as those in a hub's cache do. */
static void a_link_that_is_turned_between_two_shards_gives_one_version(void **state) {
    (void)state;
#ifdef _WIN32
    skip_because("a link to a folder is of another kind on Windows");
#endif
    write_json("index", "{'weight_map':{'a':'first','b':'second'}}");
    write_letters("1/first", "ax");
    write_letters("1/second", "b");
    write_letters("2/first", "ay");
    write_letters("2/second", "bz");
    write_link("1/index", "../index");
    write_link("2/index", "../index");
    write_link("latest", "1");
    turn_before = "latest/second";
    assert_opens("latest/index", "a@0 y@0? b@1 z@1?", "does not list");
}

typedef struct loading {
    hr_device *device;
    size_t save_at;
    char bytes[TENSORS];
} loading;

static bool place(void *user, size_t tensor, hr_span *out) {
    loading *load = user;

    if (tensor == load->save_at) save(rival.shards);
    *out = (hr_span){&load->bytes[tensor], 1, load->device};
    return true;
}

static void race_a_load(size_t old_shards, loading load) {
    rival.version = '0';
    save(old_shards);

    hr_checkpoint *checkpoint = open_scratch("model");
    hr_status status = hr_load_placed(checkpoint, load.device, place, &load, NULL);
    hr_checkpoint_close(checkpoint);
    if (status == HR_OK) {
        assert_memory_equal(load.bytes, "1111", TENSORS);
    } else {
        assert_fails(status, status == HR_NOT_FOUND ? HR_NOT_FOUND : HR_BAD_FILE, ".safetensors");
    }
    assert_null(memchr(load.bytes, '2', TENSORS));
}

static void a_load_that_a_save_overtakes_takes_no_byte_of_the_new_version(void **state) {
    loading load = {0};
    (void)state;

    assert_ok(hr_device_open("cpu", NULL, &load.device));
    for (size_t old_shards = TENSORS; old_shards > 0; old_shards /= 2) {
        for (rival.shards = TENSORS; rival.shards > 0; rival.shards /= 2) {
            for (load.save_at = 0; load.save_at < TENSORS; load.save_at++) race_a_load(old_shards, load);
        }
    }
    hr_device_close(load.device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_opening_that_a_save_overtakes_gives_the_new_version_whole),
        cmocka_unit_test(an_opening_that_is_always_overtaken_says_so),
        cmocka_unit_test(a_link_that_is_turned_between_two_shards_gives_one_version),
        cmocka_unit_test(a_load_that_a_save_overtakes_takes_no_byte_of_the_new_version),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
