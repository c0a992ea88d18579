/* Each stated limit holds and is named, and running out of memory anywhere is survived. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixtures.h"
#include "format/allocations.h"
#include "format/bounds.h"
#include "format/names.h"

static void write_repeated(const char *before, const char *piece, size_t count, const char *after) {
    char *header = repeat(before, piece, count, after);

    write_tensors("limit", header, 1);
    free(header);
}

static void rank_is_limited(void **state) {
    (void)state;
    write_repeated("{'a':['U8',[1", ",1", 4095, "],[0,1]]}");
    assert_opens("limit", "a@0", "");
    write_repeated("{'a':['U8',[1", ",1", 4096, "],[0,1]]}");
    assert_refused("limit", HR_BAD_FILE, "limit of 4096 dimensions");
}

static void nesting_is_limited(void **state) {
    (void)state;
    write_repeated("{'a':{'x':", "[{'k':", 100000, "");
    assert_refused("limit", HR_BAD_FILE, "nesting is deeper than the limit of 127");
}

static void header_size_is_limited(void **state) {
    static const struct {
        uint64_t length;
        char text[8];
    } at_limit = {100000000, "{}"}, over = {100000001, "{}"}, largest = {UINT64_MAX, "{}"};
    (void)state;

    write_scratch("limit", &at_limit, sizeof at_limit);
    assert_refused("limit", HR_BAD_FILE, "its header alone needs 100000008");
    assert_int_equal(truncate(write_scratch("limit", &over, sizeof over).text, 200000000), 0);
    assert_refused("limit", HR_BAD_FILE, "100000001 bytes, over the limit of 100000000");
    write_scratch("limit", &largest, sizeof largest);
    assert_refused("limit", HR_BAD_FILE, "over the limit of 100000000");
}

static void index_size_is_limited(void **state) {
    (void)state;
    assert_int_equal(truncate(write_json("limit", "{'weight_map':").text, 250000001), 0);
    assert_refused("limit", HR_BAD_FILE, "over the limit of 250000000");
}

static void tensors_and_metadata_are_limited(void **state) {
    (void)state;
    write_repeated("{", "'':['U8',[],[0,1]],", 2000000, "'':['U8',[],[0,1]]}");
    assert_refused("limit", HR_BAD_FILE, "limit of 2000000 tensors");
    write_repeated("{'__metadata__':{", "'':'',", 2000000, "'':''}}");
    assert_refused("limit", HR_BAD_FILE, "limit of 2000000 metadata entries");

    char *index = repeat("{'weight_map':{", "'':'',", 2000000, "'':''}}");
    write_json("limit", index);
    free(index);
    assert_refused("limit", HR_BAD_FILE, "limit of 2000000 tensors");
}

static void write_index_of(size_t shards) {
    char *index = malloc(32 * shards);
    char *end = stpcpy(index, "{'weight_map':{");

    for (size_t i = 0; i < shards; i++) end += snprintf(end, 32, "'%zu':'%zu',", i, i);
    stpcpy(end - 1, "}}");
    write_json("limit", index);
    free(index);
}

static void shards_are_limited(void **state) {
    (void)state;
    write_index_of(100000);
    assert_refused("limit", HR_NOT_FOUND, "its shard 0 is missing");
    write_index_of(100001);
    assert_refused("limit", HR_BAD_FILE, "limit of 100000 shards");
}

static void write_surveyed_index(const char *before, const char *after) {
    char *index = repeat(before, "[{\\'", HR_SURVEY_SIZE / 4, after);

    write_json("limit", index);
    free(index);
}

static void a_large_index_is_surveyed_past_its_strings_and_its_first_fault_is_named(void **state) {
    (void)state;
    write_letters("1", "a");
    write_surveyed_index("{'x':'", "','weight_map':{'a':'1'}}");
    assert_opens("limit", "a@0", "");
    write_surveyed_index("{'x':[1 2],'y':'", "','weight_map':{'a':1}}");
    assert_refused("limit", HR_BAD_FILE, "invalid at byte 8: expected ',' or ']'");
    write_surveyed_index("{'x':'", "");
    assert_refused("limit", HR_BAD_FILE, "truncated at byte");
    write_surveyed_index("{'weight_map':{'a':'1','", "");
    assert_refused("limit", HR_BAD_FILE, "truncated at byte");
}

static void each_table_hashes_with_its_own_key(void **state) {
    hr_list empty = {0};
    hr_names first = {0};
    hr_names second = {0};
    (void)state;

    assert_ok(hr_names_build(&first, &empty, sizeof(hr_text), 0));
    assert_ok(hr_names_build(&second, &empty, sizeof(hr_text), 0));
    assert_int_not_equal(hr_hash(first.key, hr_text_of("weight")), hr_hash(second.key, hr_text_of("weight")));
    hr_names_free(&first);
    hr_names_free(&second);
}

static void any_allocation_may_fail(void **state) {
    test_path path = scratch_path("models--m");
    char *header = repeat("{'__metadata__':{'k':'", "v", 5000, "'},'b':['U8',[1],[1,2]],'x':['U8',[],[0,1]]}");
    (void)state;

    write_json("models--m/snapshots/s/config.json", "{}");
    write_json("models--m/snapshots/s/model.safetensors.index.json", "{'weight_map':{'a':'1','b':'2'}}");
    write_letters("models--m/snapshots/s/1", "abx");
    write_tensors("models--m/snapshots/s/2", header, 2);
    write_letters("models--m/snapshots/s/stray.safetensors", "a");
    free(header);

    hr_checkpoint *checkpoint = open_failing_each_allocation(path.text, 20);
    assert_int_equal(hr_checkpoint_tensor_count(checkpoint), 3);
    hr_checkpoint_close(checkpoint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rank_is_limited),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(header_size_is_limited),
        cmocka_unit_test(index_size_is_limited),
        cmocka_unit_test(tensors_and_metadata_are_limited),
        cmocka_unit_test(shards_are_limited),
        cmocka_unit_test(a_large_index_is_surveyed_past_its_strings_and_its_first_fault_is_named),
        cmocka_unit_test(each_table_hashes_with_its_own_key),
        cmocka_unit_test(any_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
