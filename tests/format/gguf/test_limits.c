/* Each stated limit on GGUF holds and is named, a claim costs no memory, and running out of it is survived. */
#include <stdlib.h>
#include <unistd.h>

#include "builder.h"
#include "format/allocations.h"

/* `size` is what the file is stretched to with a hole, or 0. */
static void refused_cheaply(off_t size, const char *words) {
    test_path path = save("file");

    if (size > 0) assert_int_equal(truncate(path.text, size), 0);
    bytes_asked_for = 0;
    assert_refused("file", HR_BAD_FILE, words);
    assert_in_range(bytes_asked_for, 1, 512 * KIB);
}

static void claim_array(uint32_t type, uint64_t count) {
    begin_file(3, 0, 1);
    put_key("k", ARRAY);
    put_array(type, count);
}

static void claim_string(uint64_t size) {
    begin_file(3, 0, 1);
    put_number("k", STRING, size, 8);
}

static void a_small_file_that_claims_much_allocates_nothing_for_it(void **state) {
    static const uint64_t claims[] = {1000000, 1ULL << 32, 1ULL << 61, 1ULL << 63, UINT64_MAX};
    (void)state;

    for (size_t i = 0; i < COUNT(claims); i++) {
        begin_file(3, claims[i], 0);
        refused_cheaply(0, " tensors, and only 0 bytes are left");
        begin_file(3, 0, claims[i]);
        refused_cheaply(0, " metadata entries, and only 0 bytes are left");
        claim_string(claims[i]);
        refused_cheaply(0, " bytes of text, and only 0 bytes are left");
        for (uint32_t type = U8; type <= F64; type++) {
            claim_array(type, claims[i]);
            refused_cheaply(0, " items of an array, and only 0 bytes are left");
        }
    }
}

static void the_claims_of_nested_arrays_cannot_all_count_on_the_same_bytes(void **state) {
    (void)state;
    claim_array(ARRAY, 8000);
    for (int depth = 1; depth < 16; depth++) put_array(ARRAY, 8000);
    refused_cheaply(100000, "items of an array, and only");
}

static void a_large_file_is_held_to_the_limits(void **state) {
    const off_t large = 1000000000;
    (void)state;

    begin_file(3, 2000001, 0);
    refused_cheaply(large, "limit of 2000000 tensors");
    begin_file(3, 0, 2000001);
    refused_cheaply(large, "limit of 2000000 metadata entries");
    claim_string(250000000);
    refused_cheaply(large, "header is over the limit of 250000000 bytes");
    claim_array(STRING, 250000000 / 8);
    refused_cheaply(large, "header is over the limit of 250000000 bytes");
}

static void nest(int levels) {
    begin_file(3, 0, 1);
    put_key("k", ARRAY);
    for (int i = 1; i < levels; i++) put_array(ARRAY, 1);
    put_array(U8, 0);
    save("file");
}

static void name_and_shape(size_t name_size, uint32_t rank) {
    char *name = repeat("", "n", name_size, "");

    begin_file(3, 1, 0);
    put_string(name);
    put(rank, 4);
    for (uint32_t i = 0; i < rank; i++) put(1, 8);
    put(BYTES, 4);
    put(0, 8);
    put_data(32, 1);
    save("file");
    free(name);
}

static void nesting_names_rank_and_parts_are_limited(void **state) {
    (void)state;
    nest(16);
    assert_opens("file", "", "");
    nest(17);
    refused_cheaply(0, "metadata 'k' nests arrays over the limit of 16 levels");
    name_and_shape(65535, 4096);
    hr_checkpoint_close(open_scratch("file"));
    name_and_shape(65536, 1);
    refused_cheaply(0, "a tensor's name has 65536 bytes, over the limit of 65535");
    name_and_shape(1, 4097);
    refused_cheaply(0, "4097 dimensions, over the limit of 4096");
    begin_file(3, 0, 1);
    put_number("split.count", U32, 65536, 4);
    refused_cheaply(0, "one of 65536 parts, over the limit of 65535");
}

static void skipped_arrays_cost_no_memory_and_are_still_checked(void **state) {
    enum { ITEMS = 100000 };
    hr_checkpoint_options options = {.struct_size = sizeof options, .skip_arrays = true};
    hr_checkpoint *checkpoint;
    (void)state;

    begin_file(3, 1, 3);
    put_key("tokens", ARRAY);
    put_array(STRING, ITEMS);
    for (int i = 0; i < ITEMS; i++) put_string(&"a few letters"[i % 14]);
    put_key("nested", ARRAY);
    put_array(ARRAY, 1);
    put_array(U64, ITEMS);
    for (int i = 0; i < ITEMS; i++) put(UINT64_MAX, 8);
    put_number("after", U16, 7, 2);
    put_tensor("t", BYTES, 1, 1, 0);
    put_data(32, 1);
    test_path path = save("file");

    bytes_asked_for = 0;
    assert_ok(hr_checkpoint_open(path.text, &options, &checkpoint));
    assert_in_range(bytes_asked_for, 1, 256 * KIB);
    const hr_metadata_value *values = hr_checkpoint_file(checkpoint, 0)->metadata_typed;
    assert_true(values[0].type == HR_METADATA_STRING && values[0].count == ITEMS && !values[0].items.any);
    assert_int_equal(*values[2].items.u16, 7);
    assert_int_equal(tensor_named(checkpoint, "t")->offset, file_size() - 1);
    hr_checkpoint_close(checkpoint);

    for (off_t size = (off_t)file_size() - 1; size > 0; size -= 100003) {
        assert_int_equal(truncate(path.text, size), 0);
        assert_fails(hr_checkpoint_open(path.text, &options, &checkpoint), HR_BAD_FILE, "it is truncated");
    }
}

static void any_allocation_may_fail(void **state) {
    test_path path = save_part("m-00002-of-00002", (part){.number = 1, .count = 2, .total = 1, .tensor = "a"});
    (void)state;

    begin_file(3, 0, 2);
    put_number("split.count", U16, 2, 2);
    put_key("tokens", ARRAY);
    put_array(STRING, 200000);
    for (int i = 0; i < 200000; i++) put_string("token");
    save("m-00001-of-00002");

    hr_checkpoint *checkpoint = open_failing_each_allocation(path.text, 10);
    assert_int_equal(hr_checkpoint_file_count(checkpoint), 2);
    hr_checkpoint_close(checkpoint);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_file_that_claims_much_allocates_nothing_for_it),
        cmocka_unit_test(the_claims_of_nested_arrays_cannot_all_count_on_the_same_bytes),
        cmocka_unit_test(a_large_file_is_held_to_the_limits),
        cmocka_unit_test(nesting_names_rank_and_parts_are_limited),
        cmocka_unit_test(skipped_arrays_cost_no_memory_and_are_still_checked),
        cmocka_unit_test(any_allocation_may_fail),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
