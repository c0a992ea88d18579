/* What a refusal allocates: nothing for a claim, and no catalogue for a large header that passes a limit at its end. */
#include <stdio.h>
#include <stdlib.h>

#include "format/allocations.h"
#include "format/gguf/builder.h"

static void refused_within(size_t most, const char *words) {
    bytes_asked_for = 0;
    assert_refused("file", HR_BAD_FILE, words);
    assert_in_range(bytes_asked_for, 1, most);
}

/* Windows converts each path. */
static const size_t little = BY_SYSTEM(8, 16) * KIB;

static void a_safetensors_file_that_claims_much_allocates_nothing_for_it(void **state) {
    static const struct {
        uint64_t length;
        char text[8];
    } claim = {100000000, "{}"};
    (void)state;

    write_scratch("file", &claim, sizeof claim);
    refused_within(little, "its header alone needs");
    write_tensors("file", "{'a':['F64',[1000000,1000000],[0,8000000000000]]}", 8);
    refused_within(little, "it is truncated");
    write_json("file", "{'metadata':{'total_size':1e18},'weight_map':{}}");
    refused_within(little, "lists no tensors");
}

/* The text itself is read whole. */
static void json_is_refused(char *text, bool is_header, const char *words) {
    if (is_header) {
        write_tensors("file", text, 0);
    } else {
        write_json("file", text);
    }
    refused_within(strlen(text) + 12 * MIB, words);
    free(text);
}

static void a_large_header_is_refused_before_its_entries_are_kept(void **state) {
    (void)state;
    char *last = repeat("'':['U8',[0", ",0", 4096, "],[0,0]]}");

    json_is_refused(repeat("{", "'':['U8',[0],[0,0]],", 900000, last), true, "limit of 4096 dimensions");
    json_is_refused(repeat("{'__metadata__':{", "'key':'',", 2000000, "'':''}}"), true, "limit of 2000000 metadata");
    json_is_refused(repeat("{'weight_map':{", "'a':'one',", 2000000, "'':''}}"), false, "limit of 2000000 tensors");
    json_is_refused(repeat("{", "'weight_map':{'':'','':''},", 1000001, "'':0}"), false, "limit of 2000000 tensors");
    free(last);
}

static char *large_index(size_t shards) {
    enum { TENSORS = 200000, ENTRY = 100 };
    char *index = malloc((size_t)TENSORS * ENTRY);
    char *end = stpcpy(index, "{'weight_map':{");

    for (size_t i = 0; i < TENSORS; i++) end += snprintf(end, ENTRY, "'%080zu':'%zu',", i, i % shards);
    stpcpy(end - 1, "}}");
    return index;
}

static void a_large_index_may_have_as_many_shards_as_a_small_one(void **state) {
    char *index = large_index(100000);
    (void)state;

    write_json("file", index);
    free(index);
    assert_refused("file", HR_NOT_FOUND, "its shard 0 is missing");
    json_is_refused(large_index(100001), false, "limit of 100000 shards");
}

enum { STRINGS = 64, PREAMBLE = 24 };

/* Saves the file in the making, with STRINGS entries of 1 MiB each put before its own. */
static void save_behind_strings(void) {
    static char zeros[MIB];
    char rest[512];
    FILE *file = fopen(save("file").text, "r+b");

    assert_non_null(file);
    assert_int_equal(fread(rest, 1, sizeof rest, file), file_size());
    assert_int_equal(fseek(file, PREAMBLE, SEEK_SET), 0);
    for (int i = 0; i < STRINGS; i++) {
        uint64_t key_size = 1;
        uint32_t type = STRING;
        uint64_t size = sizeof zeros;

        assert_true(fwrite(&key_size, sizeof key_size, 1, file) && fputc('0' + i, file) != EOF);
        assert_true(fwrite(&type, sizeof type, 1, file) && fwrite(&size, sizeof size, 1, file));
        assert_true(fwrite(zeros, sizeof zeros, 1, file));
    }
    assert_true(fwrite(rest + PREAMBLE, file_size() - PREAMBLE, 1, file));
    assert_int_equal(fclose(file), 0);
}

static void a_large_gguf_header_is_refused_before_most_of_it_is_kept(void **state) {
    (void)state;
    begin_file(3, 1, STRINGS);
    put_string("t");
    put(4097, 4);
    save_behind_strings();
    refused_within(40 * MIB, "tensor 't' has 4097 dimensions");

    begin_file(3, 0, STRINGS + 1);
    put_number("split.count", U32, 65536, 4);
    save_behind_strings();
    refused_within(40 * MIB, "one of 65536 parts");

    begin_file(3, 0, STRINGS + 1);
    put_number("split.tensors.count", I32, 2000001, 4);
    save_behind_strings();
    refused_within(40 * MIB, "a model of 2000001 tensors, over the limit of 2000000");

    begin_file(3, 1, STRINGS);
    put_tensor("t", BYTES, 0, 0, 0);
    put_data(32, 0);
    save_behind_strings();
    assert_opens("file", "t@0", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_safetensors_file_that_claims_much_allocates_nothing_for_it),
        cmocka_unit_test(a_large_header_is_refused_before_its_entries_are_kept),
        cmocka_unit_test(a_large_index_may_have_as_many_shards_as_a_small_one),
        cmocka_unit_test(a_large_gguf_header_is_refused_before_most_of_it_is_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
