/* A shard index is the authority on where each tensor lives. */
#include <stdio.h>
#include <stdlib.h>

#include "fixtures.h"

static void shards_come_in_the_order_of_their_names(void **state) {
    (void)state;
    write_letters("plain/1", "ca");
    write_letters("plain/sub/2", "b");
    write_json("plain/index", "{'metadata':{'total_size':999},'weight_map':{'b':'sub/2','a':'1','c':'1'}}");
    assert_opens("plain/index", "c@0 a@0 b@1", "");

    hr_checkpoint *checkpoint = open_scratch("plain/index");
    assert_string_equal(hr_checkpoint_file(checkpoint, 1)->path, native_path(scratch_path("plain/sub/2")).text);
    assert_string_equal(hr_checkpoint_file(checkpoint, 1)->metadata_values[0].data, "pt");
    hr_checkpoint_close(checkpoint);
}

static void a_stale_copy_loses_whether_it_is_earlier_or_later(void **state) {
    (void)state;
    write_letters("stale/1", "ab");
    write_letters("stale/2", "ab");
    write_json("stale/index", "{'weight_map':{'a':'1','b':'2'}}");
    assert_opens("stale/index", "a@0 b@1", "elsewhere are ignored (2 in all, such as 'b' in 1)");
}

static void a_copy_elsewhere_does_not_stand_in_for_a_missing_tensor(void **state) {
    (void)state;
    write_letters("lacking/1", "ab");
    write_letters("lacking/2", "c");
    write_json("lacking/index", "{'weight_map':{'a':'1','b':'2','c':'2'}}");
    assert_refused("lacking/index", HR_BAD_FILE, "places tensor 'b' in 2, which does not hold it");
}

static void unlisted_tensors_are_marked_and_the_later_copy_wins(void **state) {
    (void)state;
    write_letters("unlisted/1", "xya");
    write_letters("unlisted/2", "bx");
    write_json("unlisted/index", "{'weight_map':{'b':'2','a':'1'}}");
    assert_opens("unlisted/index", "y@0? a@0 b@1 x@1?", "only on request (2 in all, such as 'y' in 1)|later file wins");
}

static void two_spellings_are_one_shard(void **state) {
    (void)state;
    write_letters("spelt/sub/1", "abc");
    write_json("spelt/index", "{'weight_map':{'a':'sub/1','b':'./sub//1','c':'sub/./1'}}");
    assert_opens("spelt/index", "a@0 b@0 c@0", "");
}

static void two_links_to_one_file_repeat_no_tensor(void **state) {
    (void)state;
    write_letters("linked/1", "ab");
    write_link("linked/2", "1");
    write_json("linked/index", "{'weight_map':{'a':'1','b':'2'}}");
    assert_opens("linked/index", "a@0 b@1", "stale");
}

static void a_shard_name_that_could_leave_the_folder_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"../inside/1", "'..'"}, {"sub/../1", "'..'"}, {"..", "'..'"},
        {"1\\u0000x", "NUL"},    {"", "no file name"}, {"./", "no file name"},
    };
    char text[8192];
    (void)state;

    test_path shard = write_letters("inside/1", "a");
    write_letters("inside/sub/..x..y", "a");
    for (size_t i = 0; i < COUNT(cases); i++) {
        (void)snprintf(text, sizeof text, "{'weight_map':{'a':'%s'}}", cases[i][0]);
        write_json("inside/index", text);
        assert_refused("inside/index", HR_BAD_FILE, cases[i][1]);
    }
    for (char *at = shard.text; (at = strchr(at, '\\'));) *at = '/';
    (void)snprintf(text, sizeof text, "{'weight_map':{'a':'%s'}}", shard.text);
    write_json("inside/index", text);
    assert_refused("inside/index", HR_BAD_FILE, "absolute");
    (void)snprintf(text, sizeof text, "{'weight_map':{'a':'%05000d'}}", 1);
    write_json("inside/index", text);
    assert_refused("inside/index", HR_BAD_FILE, "too long");

    write_json("inside/index", "{'weight_map':{'a':'sub/..x..y'}}");
    assert_opens("inside/index", "a@0", "");
}

static void an_index_is_read_as_python_reads_it(void **state) {
    (void)state;
    write_letters("python/1", "a");
    write_json("python/index.safetensors", "\xEF\xBB\xBF\r\n{'weight_map':{'z':'gone'},'metadata':[NaN,-Infinity],"
                                           "'weight_map':{'a':'../gone','a':'1'}}\n");
    assert_opens("python/index.safetensors", "a@0", "");
}

static void a_bad_index_is_refused_with_its_cause(void **state) {
    (void)state;
    write_json("bad/index", "{'weight_map':{'a':'1");
    assert_refused("bad/index", HR_BAD_FILE, "the index is truncated at byte 21");
    write_json("bad/index", "{'weight_map':{'a':1}}");
    assert_refused("bad/index", HR_BAD_FILE, "the index is invalid at byte 19: expected a string");
    write_json("bad/index", "{'weight_map':{}}");
    assert_refused("bad/index", HR_BAD_FILE, "lists no tensors");
    write_json("bad/index", "{'weight_map':{'a':'index'}}");
    assert_refused("bad/index", HR_BAD_FILE, "not a safetensors file");
    write_json("bad/index", "{'weight_map':{'a':'gone'}}");
    assert_refused("bad/index", HR_NOT_FOUND, "its shard gone is missing");
}

static void a_warning_holds_no_control_characters(void **state) {
    (void)state;
    write_letters("odd\x7f/1", "ax");
    write_json("odd\x7f/index", "{'weight_map':{'a':'1'}}");
    assert_opens("odd\x7f/index", "a@0 x@0?", "odd\\x7f/index");
}

static void write_many_shards(size_t shards, size_t per_shard) {
    char *index = malloc(32 * shards * per_shard);
    char *header = malloc(64 * per_shard);
    char *index_end = stpcpy(index, "{'weight_map':{");
    char name[32];

    for (size_t shard = 0; shard < shards; shard++) {
        char *header_end = stpcpy(header, "{");

        for (size_t i = 0; i < per_shard; i++) {
            header_end += snprintf(header_end, 64, "'t%zu':['U8',[],[%zu,%zu]],", i * shards + shard, i, i + 1);
            index_end += snprintf(index_end, 32, "'t%zu':'%04zu',", i * shards + shard, shard);
        }
        stpcpy(header_end - 1, "}");
        (void)snprintf(name, sizeof name, "many/%04zu", shard);
        write_tensors(name, header, per_shard);
    }
    stpcpy(index_end - 1, "}}");
    write_json("many/index", index);
    free(header);
    free(index);
}

static void thousands_of_shards_need_one_descriptor(void **state) {
    const size_t shards = 2000;
    const size_t per_shard = 112;
    hr_checkpoint *checkpoint;
    char name[32];
    (void)state;

    write_many_shards(shards, per_shard);
    limit_descriptors(1);
    hr_status status = hr_checkpoint_open(scratch_path("many/index").text, NULL, &checkpoint);
    lift_descriptor_limit();
    assert_ok(status);

    assert_int_equal(hr_checkpoint_tensor_count(checkpoint), shards * per_shard);
    for (size_t i = 0; i < shards * per_shard; i++) {
        (void)snprintf(name, sizeof name, "t%zu", i);
        assert_ptr_equal(tensor_named(checkpoint, name),
                         hr_checkpoint_tensor(checkpoint, i % shards * per_shard + i / shards));
    }
    hr_checkpoint_close(checkpoint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shards_come_in_the_order_of_their_names),
        cmocka_unit_test(a_stale_copy_loses_whether_it_is_earlier_or_later),
        cmocka_unit_test(a_copy_elsewhere_does_not_stand_in_for_a_missing_tensor),
        cmocka_unit_test(unlisted_tensors_are_marked_and_the_later_copy_wins),
        cmocka_unit_test(two_spellings_are_one_shard),
        cmocka_unit_test(two_links_to_one_file_repeat_no_tensor),
        cmocka_unit_test(a_shard_name_that_could_leave_the_folder_is_refused),
        cmocka_unit_test(an_index_is_read_as_python_reads_it),
        cmocka_unit_test(a_bad_index_is_refused_with_its_cause),
        cmocka_unit_test(a_warning_holds_no_control_characters),
        cmocka_unit_test(thousands_of_shards_need_one_descriptor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
