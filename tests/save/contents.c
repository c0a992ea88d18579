/* What a save writes, and what it refuses. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rig.h"

#define TEXT(literal) ((hr_text){literal, sizeof(literal) - 1})

static model *ragged_model(size_t large) {
    model *self = new_model(1);
    uint64_t random = 7;

    while (self->count < 300) add_tensor(self, device, 1 + self->count % 3); /* more than one chunk takes */
    while (self->count < 340) {
        uint64_t draw = next_random(&random);

        add_tensor(self, draw & 1 ? device : NULL, draw % 5 == 0 ? 0 : (draw >> 8) % (150 * KIB));
    }
    add_tensor(self, device, large);
    return self;
}

static void tensors_of_a_device_and_of_the_host_share_a_file_through_short_writes(void **state) {
    model *saved = ragged_model(MIB + 1);

    (void)state;
    steps.short_writes = true;
    assert_ok(save_in_shards(saved, 0));
    assert_true(holds_model(folder.text, saved));
    free_model(saved);
}

#ifdef _WIN32
SKIPPED_TEST(a_file_in_memory_is_whole_whether_or_not_its_pages_can_be_mapped, "files are not mapped on Windows")
#else
static void a_file_in_memory_is_whole_whether_or_not_its_pages_can_be_mapped(void **state) {
    model *saved = ragged_model(8 * MIB + 1);
    char path[64];

    (void)state;
    (void)snprintf(path, sizeof path, "/dev/shm/headrace-test-%d", (int)getpid());
    for (int round = 0; round < 3; round++) {
        reset_steps();
        steps.no_pages = round == 2;
        steps.stalls_write = round > 0;
        hr_status status = hr_save(path, saved->tensors, saved->count, NULL);
        bool whole = holds_model(path, saved);
        unlink(path);
        assert_ok(status);
        assert_true(whole);
        assert_true(round == 0 || steps.populated > 3);
        assert_true(round != 2 || steps.writes > 2);
    }
    free_model(saved);
}
#endif

static void the_header_has_the_references_order_escapes_and_padding(void **state) {
    static const char expected[] = "\xd8\0\0\0\0\0\0\0{\"__metadata__\":{\"\":\"\\u0000\x7f/\",\"b\":\"\\n\\\"\"},"
                                   "\"z\":{\"dtype\":\"I16\",\"shape\":[],\"data_offsets\":[0,2]},"
                                   "\"\xc3\xa9\":{\"dtype\":\"F6_E3M2\",\"shape\":[2,2],\"data_offsets\":[2,5]},"
                                   "\"a\":{\"dtype\":\"BOOL\",\"shape\":[2,0],\"data_offsets\":[5,5]}}        ";
    const hr_named_tensor tensors[] = {
        {TEXT("a"), HR_DTYPE_BOOL, 2, (uint64_t[]){2, 0}, {0}},
        {TEXT("\xc3\xa9"), HR_DTYPE_F6_E3M2, 2, (uint64_t[]){2, 2}, {"345", 3, NULL}},
        {TEXT("z"), HR_DTYPE_I16, 0, NULL, {"12 and more", 11, NULL}},
    };
    hr_save_options options = {.struct_size = sizeof options,
                               .metadata_keys = (hr_text[]){TEXT("b"), {0}},
                               .metadata_values = (hr_text[]){TEXT("\n\""), TEXT("\0\x7f/")},
                               .metadata_count = 2};
    char file[300] = "";
    uint64_t size = 0;

    (void)state;
    assert_ok(hr_save_size(tensors, 3, &options, &size));
    assert_int_equal(size, 8 + 0xd8 + 5);
    assert_fails(hr_save_to_memory(file, size - 1, tensors, 3, &options), HR_INVALID_ARGUMENT, "do not fit");
    assert_int_equal(file[0], 0);
    assert_ok(hr_save_to_memory(file, size, tensors, 3, &options));
    assert_memory_equal(file, expected, size - 5);
    assert_string_equal(file + size - 5, "12345");
}

static void what_would_give_an_unreadable_file_is_refused_before_anything_is_made(void **state) {
    const hr_span span = {"12345678", 8, NULL};
    const uint64_t *three = (uint64_t[]){3};
    const struct {
        hr_named_tensor tensor;
        const char *words;
    } cases[] = {
        {{TEXT("good"), HR_DTYPE_U8, 1, three, span}, "'good' is given twice"},
        {{TEXT("__metadata__"), HR_DTYPE_U8, 1, three, span}, "keeps for metadata"},
        {{TEXT("a\xed\xa0\x80"), HR_DTYPE_U8, 1, three, span}, "not UTF-8"},
        {{{NULL, 1}, HR_DTYPE_U8, 1, three, span}, "is NULL"},
        {{TEXT("a"), 0, 1, three, span}, "unknown dtype"},
        {{TEXT("a"), HR_DTYPE_Q4_0, 1, (uint64_t[]){32}, span}, "quantized"},
        {{TEXT("a"), HR_DTYPE_F4, 1, three, span}, "whole bytes"},
        {{TEXT("a"), HR_DTYPE_U8, 1, NULL, span}, "NULL shape"},
        {{TEXT("a"), HR_DTYPE_U8, 5000, three, span}, "too many dimensions"},
        {{TEXT("a"), HR_DTYPE_U8, 3, (uint64_t[]){GIB << 10, GIB << 10, 0}, span}, "overflows"},
        {{TEXT("a"), HR_DTYPE_U8, 1, (uint64_t[]){GIB << 31}, span}, "overflows"},
        {{TEXT("a\n"), HR_DTYPE_F32, 1, three, span}, "tensor 'a\\x0a': 12 bytes do not fit"},
        {{TEXT("a"), HR_DTYPE_U8, 1, three, {NULL, 3, NULL}}, "address is NULL"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        hr_named_tensor pair[] = {{TEXT("good"), HR_DTYPE_U8, 1, three, span}, cases[i].tensor};

        assert_fails(hr_save(inside("a").text, pair, 2, NULL), HR_INVALID_ARGUMENT, cases[i].words);
        assert_fails(hr_save_sharded(inside("a").text, pair, 2, NULL), HR_INVALID_ARGUMENT, cases[i].words);
    }
    assert_string_equal(list_folder().text, "");
}

static void bad_options_and_paths_are_refused(void **state) {
    const hr_text *twice = (hr_text[]){TEXT("k"), TEXT("k")};
    const struct {
        hr_save_options options;
        const char *words;
    } cases[] = {
        {{.metadata_keys = twice, .metadata_values = twice, .metadata_count = 2}, "'k' is given twice"},
        {{.metadata_keys = twice, .metadata_count = 1}, "metadata_values is NULL"},
        {{.stream_count = 1}, "streams is NULL"},
        {{.name = "../up"}, "no slash"},
        {{.name = ""}, "must be 1 to"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        hr_save_options options = cases[i].options;

        options.struct_size = sizeof options;
        assert_fails(hr_save_sharded(inside("a").text, NULL, 0, &options), HR_INVALID_ARGUMENT, cases[i].words);
    }
    assert_fails(hr_save(NULL, NULL, 0, NULL), HR_INVALID_ARGUMENT, "path is NULL");
    assert_fails(hr_save(inside("a").text, NULL, 1, NULL), HR_INVALID_ARGUMENT, "tensors is NULL");
    assert_fails(hr_save(inside("a/b").text, NULL, 0, NULL), HR_NOT_FOUND, "saved/a/");
    assert_fails(hr_save(folder.text, NULL, 0, NULL), HR_IO_ERROR, "is a folder");
    assert_fails(hr_save(inside("").text, NULL, 0, NULL), HR_IO_ERROR, "is a folder");
}

static void a_pipe_is_not_written_to_or_replaced(void **state) {
    test_path fifo = make_pipe(inside("model.safetensors").text);

    (void)state;
    assert_fails(hr_save(fifo.text, NULL, 0, NULL), HR_IO_ERROR, BY_SYSTEM("is a pipe", "pipe"));
    if (strcmp(fifo.text, inside("model.safetensors").text) != 0) return;
    assert_fails(hr_save_sharded(folder.text, NULL, 0, NULL), HR_IO_ERROR, "is a pipe");
    assert_string_equal(list_folder().text, "model.safetensors ");
}

static bool refuse_at(void *user, uint64_t done, uint64_t total) { return (done == total) != *(bool *)user; }

static void a_save_can_be_cancelled_at_its_first_call_and_at_its_last(void **state) {
    model *old = even_model(1, device, 4, 100 * KIB);
    model *new = even_model(50, device, 4, 100 * KIB);
    bool last = false;
    hr_save_options options = {
        .struct_size = sizeof options, .progress = refuse_at, .user = &last, .max_shard_size = 200 * KIB};

    (void)state;
    assert_ok(save_in_shards(old, 0));
    for (int round = 0; round < 2; round++, last = true) {
        const char *words = last ? "after 409600 of 409600" : "after 0 of 409600";

        assert_fails(hr_save(inside("model.safetensors").text, new->tensors, 4, &options), HR_CANCELLED, words);
        assert_fails(hr_save_sharded(folder.text, new->tensors, 4, &options), HR_CANCELLED, words);
    }
    assert_true(holds_model(folder.text, old));
    assert_string_equal(list_folder().text, "model.safetensors ");
    free_model(old);
    free_model(new);
}

static void a_full_disk_is_reported_with_the_files_name_at_the_start_and_from_a_worker(void **state) {
    model *saved = even_model(1, device, 1, MIB);

    (void)state;
    for (size_t step = 2; step <= 10; step += 8) {
        reset_steps();
        steps.failing = step;
        assert_fails(save_in_shards(saved, 0), HR_IO_ERROR, "model.safetensors: cannot write it: ");
        assert_non_null(strstr(hr_last_error(), DISK_FULL));
    }
    assert_string_equal(list_folder().text, "");
    free_model(saved);
}

int run_content_tests(void) {
    const struct CMUnitTest tests[] = {
        save_test(tensors_of_a_device_and_of_the_host_share_a_file_through_short_writes),
        save_test(a_file_in_memory_is_whole_whether_or_not_its_pages_can_be_mapped),
        save_test(the_header_has_the_references_order_escapes_and_padding),
        save_test(what_would_give_an_unreadable_file_is_refused_before_anything_is_made),
        save_test(bad_options_and_paths_are_refused),
        save_test(a_pipe_is_not_written_to_or_replaced),
        save_test(a_save_can_be_cancelled_at_its_first_call_and_at_its_last),
        save_test(a_full_disk_is_reported_with_the_files_name_at_the_start_and_from_a_worker),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
