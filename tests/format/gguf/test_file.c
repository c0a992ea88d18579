/* One GGUF file: what it gives, and the sentence for each thing that can be wrong with it. */
#include <stdio.h>
#include <unistd.h>

#include "builder.h"

static void refused(const char *words) {
    save("file");
    assert_refused("file", HR_BAD_FILE, words);
}

static void put_sample(uint32_t version) {
    begin_file(version, 2, 6);
    put_key("name", STRING);
    put_string("sample");
    put_number("negative", I64, (uint64_t)-7, 8);
    put_number("tenth", F32, 0x3DCCCCCD, 4);
    put_number("flag", BOOL, 2, 1);
    put_key("nested", ARRAY);
    put_array(ARRAY, 2);
    put_array(U16, 2);
    put(0x00020001, 4);
    put_array(STRING, 1);
    put_string("inner");
    put_key("empty", ARRAY);
    put_array(F64, 0);
    put_tensor("late", FLOATS, 2, 3, 864);
    put_tensor("early", Q4_K, 3, 512, 0);
    put_data(32, 864 + 24);
}

static void tensors_come_in_the_order_of_their_bytes_outermost_dimension_first(void **state) {
    (void)state;
    for (uint32_t version = 2; version <= 3; version++) {
        put_sample(version);
        save("file");
        assert_opens("file", "early@0 late@0", "");

        hr_checkpoint *checkpoint = open_scratch("file");
        const hr_file_info *file = hr_checkpoint_file(checkpoint, 0);
        const hr_tensor_info *early = tensor_named(checkpoint, "early");
        assert_true(file->format == HR_FORMAT_GGUF && file->version == version && file->alignment == 32);
        assert_true(early->dtype == HR_DTYPE_Q4_K && early->size == 864 && early->offset == file_size() - 888);
        assert_true(early->rank == 2 && early->shape[0] == 3 && early->shape[1] == 512);
        hr_checkpoint_close(checkpoint);
    }
}

static void metadata_comes_typed_and_as_text(void **state) {
    static const char *const texts[] = {"sample", "-7", "0.1", "true", "ARRAY[2]", "F64[0]"};
    (void)state;

    put_sample(3);
    save("file");
    hr_checkpoint *checkpoint = open_scratch("file");
    const hr_file_info *file = hr_checkpoint_file(checkpoint, 0);
    const hr_metadata_value *values = file->metadata_typed;
    const hr_metadata_value *nested = values[4].items.array;

    assert_int_equal(file->metadata_count, COUNT(texts));
    for (size_t i = 0; i < COUNT(texts); i++) assert_string_equal(file->metadata_values[i].data, texts[i]);
    assert_true(values[1].type == HR_METADATA_I64 && !values[1].is_array && *values[1].items.i64 == -7);
    assert_int_equal(*values[3].items.u8, 1);
    assert_true(nested[0].type == HR_METADATA_U16 && nested[0].count == 2 && nested[0].items.u16[1] == 2);
    assert_true(nested[1].type == HR_METADATA_STRING && nested[1].is_array);
    assert_string_equal(nested[1].items.string[0].data, "inner");
    hr_checkpoint_close(checkpoint);
}

static void the_metadata_of_safetensors_is_typed_too(void **state) {
    (void)state;
    write_tensors("file", "{'__metadata__':{'k':'v'}}", 0);
    hr_checkpoint *checkpoint = open_scratch("file");
    const hr_file_info *file = hr_checkpoint_file(checkpoint, 0);

    assert_true(file->format == HR_FORMAT_SAFETENSORS && file->version == 0 && file->alignment == 1);
    assert_int_equal(file->metadata_typed[0].type, HR_METADATA_STRING);
    assert_string_equal(file->metadata_typed[0].items.string->data, "v");
    hr_checkpoint_close(checkpoint);
}

static void strings_of_every_length_cross_the_readers_window(void **state) {
    enum { STRINGS = 50000 };
    char text[80];
    (void)state;

    begin_file(3, 0, 1);
    put_key("tokens", ARRAY);
    put_array(STRING, STRINGS);
    for (int i = 0; i < STRINGS; i++) {
        snprintf(text, sizeof text, "%.*d", i % 41, i);
        put_string(text);
    }
    save("file");
    hr_checkpoint *checkpoint = open_scratch("file");
    const hr_text *tokens = hr_checkpoint_file(checkpoint, 0)->metadata_typed[0].items.string;
    for (int i = 0; i < STRINGS; i++) {
        assert_int_equal(tokens[i].size, snprintf(text, sizeof text, "%.*d", i % 41, i));
        assert_string_equal(tokens[i].data, text);
    }
    hr_checkpoint_close(checkpoint);
}

static void a_file_cut_anywhere_is_called_truncated(void **state) {
    (void)state;
    put_sample(3);
    test_path path = save("file");
    for (size_t size = file_size() - 1; size > 0; size--) {
        assert_int_equal(truncate(path.text, (off_t)size), 0);
        assert_refused("file", HR_BAD_FILE, "it is truncated");
    }
}

static void other_versions_are_named(void **state) {
    (void)state;
    begin_file(1, 0, 0);
    refused("GGUF version 1, which is obsolete");
    begin_file(4, 0, 0);
    refused("GGUF version 4, and only versions 2 and 3");
    begin_file(0, 0, 0);
    refused("GGUF version 0, and only");
    begin_file(0x03000000, 0, 0);
    refused("big-endian");
}

static void one_tensor(uint32_t type, uint64_t rows, uint64_t columns, uint64_t offset) {
    begin_file(3, 1, 0);
    put_tensor("t", type, rows, columns, offset);
    put_data(32, 32);
}

static void retired_and_unknown_types_are_told_apart(void **state) {
    static const uint32_t retired[] = {4, 5, 31, 32, 33, 36, 37, 38};
    (void)state;

    for (size_t i = 0; i < COUNT(retired); i++) {
        one_tensor(retired[i], 1, 32, 0);
        refused("which ggml has retired");
    }
    one_tensor(43, 1, 32, 0);
    refused("tensor 't' has the type 43, which this release does not know");
}

static void a_shape_must_be_whole_blocks_and_fit_63_bits(void **state) {
    (void)state;
    one_tensor(Q4_K, 256, 255, 0);
    refused("rows of 255 elements, but a block of Q4_K has 256");
    one_tensor(BYTES, 1ULL << 32, 1ULL << 32, 0);
    refused("shape of tensor 't' overflows");
    one_tensor(FLOATS, 1ULL << 31, 1ULL << 31, 0);
    refused("shape of tensor 't' overflows");
    one_tensor(FLOATS, 1ULL << 31, 1ULL << 30, 0);
    refused("shape of tensor 't' overflows");
    one_tensor(Q4_K, 0, 1ULL << 63, 0);
    refused("shape of tensor 't' overflows");

    begin_file(3, 1, 0);
    put_string("scalar");
    put(0, 4);
    put(Q4_K, 4);
    put(0, 8);
    refused("rows of 1 elements");
}

static void a_range_must_be_aligned_and_within_the_file(void **state) {
    (void)state;
    one_tensor(BYTES, 1, 1, 8);
    refused("offset of tensor 't', 8, is no multiple of the alignment, 32");
    one_tensor(BYTES, 1, 33, 0);
    refused("it has 128 of the 129 bytes");
    one_tensor(BYTES, 0, 0, 64);
    refused("it is truncated");
    one_tensor(BYTES, 1, 32, UINT64_MAX - 31);
    refused("range of tensor 't' overflows");
}

static void two_tensors(const char *second, uint64_t offset, size_t data_size) {
    begin_file(3, 2, 0);
    put_tensor("a", BYTES, 1, 33, 0);
    put_tensor(second, BYTES, 1, 1, offset);
    put_data(32, data_size);
    save("file");
}

static void tensors_share_neither_bytes_nor_names(void **state) {
    (void)state;
    two_tensors("b", 32, 64);
    refused("tensors 'a' and 'b' overlap");
    two_tensors("a", 64, 96);
    refused("two tensors named 'a'");
}

static void bytes_that_are_not_padding_are_refused(void **state) {
    (void)state;
    two_tensors("b", 64, 96);
    assert_opens("file", "a@0 b@0", "");
    two_tensors("b", 96, 128);
    refused("32 bytes that belong to no tensor");
    two_tensors("b", 64, 97);
    refused("1 bytes that belong to no tensor");
}

static void aligned(uint32_t type, uint32_t alignment) {
    begin_file(3, 0, 1);
    put_number("general.alignment", type, alignment, 4);
}

static void bad_metadata_is_named(void **state) {
    (void)state;
    aligned(I32, 32);
    refused("general.alignment is not a U32");
    aligned(U32, 0);
    refused("its alignment is 0");
    aligned(U32, 12);
    refused("its alignment is 12");
    aligned(13, 0);
    refused("metadata 'general.alignment' has the unknown type 13");

    begin_file(3, 0, 2);
    put_number("k", U8, 1, 1);
    put_number("k", U8, 1, 1);
    refused("the metadata key 'k' twice");
    begin_file(3, 0, 1);
    put_number("k\xFF", U8, 1, 1);
    refused("a metadata key, 'k\\xff', is not UTF-8");
    two_tensors("\xC0\x80", 64, 96);
    refused("a tensor's name, '\\xc0\\x80', is not UTF-8");
}

static void it_is_refused_where_only_safetensors_will_do(void **state) {
    hr_checkpoint_options options = {.struct_size = sizeof options, .single_file = true};
    hr_checkpoint *checkpoint;
    (void)state;

    put_sample(3);
    assert_fails(hr_checkpoint_open(save("shards/a").text, &options, &checkpoint), HR_BAD_FILE, "it is a GGUF file");
    write_json("shards/index", "{'weight_map':{'late':'a'}}");
    hr_checkpoint_close(open_scratch("shards/index"));
    write_letters("shards/0", "x");
    write_json("shards/index", "{'weight_map':{'x':'0','late':'a'}}");
    assert_fails(hr_checkpoint_open(scratch_path("shards/index").text, NULL, &checkpoint), HR_BAD_FILE,
                 "it is a GGUF file, and only safetensors will do here");
    write_tensors("file", "{'a':['Q8_0',[32],[0,34]]}", 34);
    assert_refused("file", HR_BAD_FILE, "Q8_0");
}

static void every_dtype_has_a_block(void **state) {
    size_t quantized = 0;
    (void)state;

    for (hr_dtype dtype = HR_DTYPE_BOOL; hr_dtype_name(dtype); dtype++) {
        assert_true(hr_dtype_block_size(dtype) > 0 && hr_dtype_block_bytes(dtype) > 0);
        assert_int_equal(hr_dtype_is_quantized(dtype), hr_dtype_block_size(dtype) >= 32);
        quantized += hr_dtype_is_quantized(dtype);
    }
    assert_int_equal(quantized, 27);
    assert_true(hr_dtype_block_size((hr_dtype)0) == 0 && hr_dtype_block_bytes((hr_dtype)-1) == 0);
    assert_true(!hr_metadata_type_name((hr_metadata_type)0) && !hr_metadata_type_name((hr_metadata_type)14));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_come_in_the_order_of_their_bytes_outermost_dimension_first),
        cmocka_unit_test(metadata_comes_typed_and_as_text),
        cmocka_unit_test(the_metadata_of_safetensors_is_typed_too),
        cmocka_unit_test(strings_of_every_length_cross_the_readers_window),
        cmocka_unit_test(a_file_cut_anywhere_is_called_truncated),
        cmocka_unit_test(other_versions_are_named),
        cmocka_unit_test(retired_and_unknown_types_are_told_apart),
        cmocka_unit_test(a_shape_must_be_whole_blocks_and_fit_63_bits),
        cmocka_unit_test(a_range_must_be_aligned_and_within_the_file),
        cmocka_unit_test(tensors_share_neither_bytes_nor_names),
        cmocka_unit_test(bytes_that_are_not_padding_are_refused),
        cmocka_unit_test(bad_metadata_is_named),
        cmocka_unit_test(it_is_refused_where_only_safetensors_will_do),
        cmocka_unit_test(every_dtype_has_a_block),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
