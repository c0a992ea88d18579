/* One safetensors file: what the catalogue holds, and what is said of a bad one. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "fixtures.h"
#include "format/catalogue.h"

static void tensors_come_in_the_order_of_their_bytes(void **state) {
    static const char header[] = "{'late':{'dtype':'BF16','shape':[2,3],'data_offsets':[4,16]},"
                                 "'early':{'data_offsets':[0,4],'shape':[],'dtype':'F32'}}";
    (void)state;
    write_tensors("order", header, 16);
    assert_opens("order", "early@0 late@0", "");

    hr_checkpoint *checkpoint = open_scratch("order");
    const hr_tensor_info *late = hr_checkpoint_tensor(checkpoint, 1);
    assert_int_equal(late->dtype, HR_DTYPE_BF16);
    assert_int_equal(late->rank, 2);
    assert_memory_equal(late->shape, ((uint64_t[]){2, 3}), 2 * sizeof(uint64_t));
    assert_int_equal(late->offset, 8 + strlen(header) + 4);
    assert_int_equal(late->size, 12);
    assert_int_equal(hr_checkpoint_file(checkpoint, 0)->size, 8 + strlen(header) + 16);
    assert_int_equal(hr_checkpoint_source(checkpoint, 0)->size, 8 + strlen(header) + 16);
    assert_false(hr_checkpoint_file(checkpoint, 0)->has_metadata);
    assert_null(hr_checkpoint_tensor(checkpoint, 2));
    assert_null(hr_checkpoint_file(checkpoint, 1));
    hr_checkpoint_close(checkpoint);
}

static void offsets_past_four_gibibytes_are_exact(void **state) {
    static const char header[] = "{'a':['U8',[5000000000],[0,5000000000]],'b':['U8',[],[5000000000,5000000001]]}";
    (void)state;
    write_tensors("large", header, 5000000001);

    hr_checkpoint *checkpoint = open_scratch("large");
    assert_int_equal(tensor_named(checkpoint, "b")->offset, 8 + strlen(header) + 5000000000);
    hr_checkpoint_close(checkpoint);
}

static void the_last_of_a_repeated_name_or_key_wins(void **state) {
    (void)state;
    write_tensors("twice", "{'a':['F64',[9],[7,2]],'__metadata__':{'k':'old','k':'new'},'a':['I8',[1],[0,1]]}", 1);
    assert_opens("twice", "a@0", "");

    hr_checkpoint *checkpoint = open_scratch("twice");
    assert_int_equal(tensor_named(checkpoint, "a")->dtype, HR_DTYPE_I8);
    assert_int_equal(hr_checkpoint_file(checkpoint, 0)->metadata_count, 1);
    assert_string_equal(hr_checkpoint_file(checkpoint, 0)->metadata_values[0].data, "new");
    hr_checkpoint_close(checkpoint);
}

static void a_name_is_all_of_its_bytes(void **state) {
    size_t index;
    (void)state;
    write_tensors("zero", "{'a\\u0000b':['U8',[],[0,1]],'a':['U8',[],[1,2]],'':['U8',[],[2,3]]}", 3);

    hr_checkpoint *checkpoint = open_scratch("zero");
    assert_ok(hr_checkpoint_find(checkpoint, "a\0b", 3, &index));
    assert_int_equal(index, 0);
    assert_ok(hr_checkpoint_find(checkpoint, "ab", 1, &index));
    assert_int_equal(index, 1);
    assert_ok(hr_checkpoint_find(checkpoint, "", 0, &index));
    assert_int_equal(index, 2);
    assert_fails(hr_checkpoint_find(checkpoint, "a\0", 2, &index), HR_NOT_FOUND, "no tensor named 'a\\x00'");
    hr_checkpoint_close(checkpoint);
}

static void a_bad_header_is_refused_with_its_cause(void **state) {
    static const struct {
        const char *header;
        size_t data_size;
        const char *words;
    } cases[] = {
        {"{'a':['U8',[4],[0,4]],'b':['U8',[4],[2,6]]}", 6, "tensors 'a' and 'b' overlap"},
        {"{'a':['U8',[4],[0,4]],'b':['U8',[0],[2,2]]}", 4, "tensors 'a' and 'b' overlap"},
        {"{'a':['U8',[4],[0,4]],'b':['U8',[4],[7,11]]}", 11, "a hole of 3 bytes before tensor 'b'"},
        {"{'a':['U8',[4],[90,94]]}", 4, "tensor 'a' leaves the file: it ends at 94, and the data has 4 bytes"},
        {"{'a':['U8',[4],[0,4]]}", 1, "truncated: it has 31 of the 34 bytes"},
        {"{'a':['U8',[4],[4,0]]}", 4, "ends at 0, before it begins at 4"},
        {"{'a':['F32',[4],[0,4]]}", 4, "needs 16 bytes, but its range has 4"},
        {"{'a':['U8',[4294967296,4294967296],[0,0]]}", 0, "the shape of tensor 'a' overflows"},
        {"{'a':['U8',[2305843009213693952],[0,0]]}", 0, "the shape of tensor 'a' overflows"},
        {"{'a':['U8',[18446744073709551616],[0,0]]}", 0, "in the shape of tensor 'a': expected a whole number"},
        {"{'a':['F4',[3],[0,1]]}", 1, "12 bits of F4"},
        {"{'a':['f32',[1],[0,4]]}", 4, "unknown dtype 'f32'"},
        {"{'a':{'dtype':'U8','shape':[]}}", 1, "tensor 'a' has no data_offsets"},
        {"{'a':{'dtype':'U8','dtype':'U8'}}", 1, "tensor 'a' has its dtype twice"},
        {"{'a':['U8',[],[0,1],0]}", 1, "expected three items"},
        {"{'a':['U8',[],[0]]}", 1, "data_offsets of tensor 'a': expected two numbers"},
        {"{'\\u001b[2J':7}", 0, "tensor '\\x1b[2J'"},
        {"{'__metadata__':{'k':1}}", 0, "at byte 29, in __metadata__: expected a string"},
        {"{'__metadata__':null,'__metadata__':{}}", 0, "__metadata__ twice"},
        {"{'\xFF':0}", 0, "not valid UTF-8"},
        {"{} x", 0, "at byte 11: something follows"},
        {"{", 0, "ends early"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_tensors("bad", cases[i].header, cases[i].data_size);
        assert_refused("bad", HR_BAD_FILE, cases[i].words);
    }
}

static void ranges_that_add_up_to_nearly_64_bits_do_not_wrap(void **state) {
    const size_t size = ((size_t)1 << 61) - 1;
    char header[1024] = "{";
    size_t at = 1;
    (void)state;

    for (size_t i = 0; i < 8; i++) {
        at += (size_t)snprintf(header + at, sizeof header - at, "'%zu':['U8',[%zu],[%zu,%zu]],", i, size, i * size,
                               (i + 1) * size);
    }
    header[at - 1] = '}';
    write_tensors("wrap", header, 0);
    assert_refused("wrap", HR_BAD_FILE, "tensor '7' leaves the file");
}

static void a_download_cut_anywhere_is_called_truncated(void **state) {
    test_path path = write_letters("cut", "ab");
    size_t whole = 0;
    char words[64];
    (void)state;

    free(read_whole(path.text, &whole));
    for (off_t size = (off_t)whole - 1; size > 0; size--) {
        assert_int_equal(truncate(path.text, size), 0);
        (void)snprintf(words, sizeof words, "it is truncated: it has %zu ", (size_t)size);
        assert_refused("cut", HR_BAD_FILE, words);
    }
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void what_arrives_in_place_of_a_checkpoint_is_named(void **state) {
    static const struct {
        const char *bytes;
        size_t size;
        const char *words;
    } cases[] = {
        {BYTES(""), "it is empty"},
        {BYTES("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"), "Git LFS pointer"},
        {BYTES("\n<!DOCTYPE html><html>403</html>"), "HTML"},
        {BYTES("\x80\x02\x8a\x0alegacy torch"), "pickle"},
        {BYTES("\x80\x04\x95\x05\0\0\0\0\0\0\0}\x94."), "pickle"},
        {BYTES("PK\3\4\0\0\x08\x08\0\0\0\0"), "zip archive has no end"},
        {BYTES("tjgg\3\0\0\0\0\0\0\0\0\0\0\0"), "GGML formats that came before GGUF"},
        {BYTES("Entry not found\n"), "text that starts 'Entry not found'"},
        {BYTES("{\"error\":\"denied\"}"), "JSON with no weight_map"},
        {BYTES("\0\0\0\0\0\0\0\0\0\0\0\0"), "starts with zeros"},
        {BYTES("\0\0\0\0\0\0\0\0{}"), "its header is empty"},
        {BYTES("\x89HDF\r\n\x1a\n\0\0"), "not a safetensors file"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        write_scratch("foreign.safetensors", cases[i].bytes, cases[i].size);
        assert_refused("foreign.safetensors", HR_BAD_FILE, cases[i].words);
    }
}

static void a_length_that_looks_like_another_format_is_still_a_length(void **state) {
    static const size_t lengths[] = {'{', '<', 0x0280, 0x7B20};
    (void)state;
    for (size_t i = 0; i < COUNT(lengths); i++) {
        char *header = repeat("{}", " ", lengths[i] - 2, "");
        test_path path = write_tensors("lookalike", header, 0);

        free(header);
        assert_opens("lookalike", "", "");
        assert_int_equal(truncate(path.text, 50), 0);
        assert_refused("lookalike", HR_BAD_FILE, "truncated");
    }
}

static void single_file_refuses_a_folder_and_an_index(void **state) {
    hr_checkpoint_options options = {.struct_size = sizeof options, .single_file = true};
    test_path file = write_letters("single/model.safetensors", "a");
    test_path index = write_json("single/index.json", "{'weight_map':{'a':'model.safetensors'}}");
    hr_checkpoint *checkpoint;
    (void)state;

    assert_fails(hr_checkpoint_open(scratch_path("single").text, &options, &checkpoint), HR_IO_ERROR, "folder");
    assert_fails(hr_checkpoint_open(index.text, &options, &checkpoint), HR_BAD_FILE, "it is JSON");
    assert_ok(hr_checkpoint_open(file.text, &options, &checkpoint));
    hr_checkpoint_close(checkpoint);
}

static void a_relative_path_is_recorded_as_an_absolute_one(void **state) {
    hr_checkpoint *checkpoint;
    (void)state;

    write_letters("relative/shard", "a");
    write_json("relative/index", "{'weight_map':{'a':'shard'}}");
    assert_int_equal(chdir(scratch_path("relative").text), 0);
    assert_ok(hr_checkpoint_open("index", NULL, &checkpoint));
    assert_int_equal(chdir("/"), 0);
    assert_string_equal(hr_checkpoint_path(checkpoint), "index");
    assert_int_equal(access(hr_checkpoint_file(checkpoint, 0)->path, R_OK), 0);
    hr_checkpoint_close(checkpoint);
}

static void wrong_calls_and_paths_fail_cleanly(void **state) {
    hr_checkpoint_options unsized = {0};
    hr_checkpoint *checkpoint;
    size_t index;
    (void)state;

    assert_refused("absent", HR_NOT_FOUND, BY_SYSTEM("No such file", "(error 2)"));
    test_path fifo = make_pipe(scratch_path("pipe").text);
    assert_fails(hr_checkpoint_open(fifo.text, NULL, &checkpoint), HR_IO_ERROR, "is a pipe");
    assert_non_null(strstr(hr_last_error(), fifo.text));
    assert_fails(hr_checkpoint_open("", NULL, &checkpoint), HR_NOT_FOUND, "empty");
    assert_fails(hr_checkpoint_open(NULL, NULL, &checkpoint), HR_INVALID_ARGUMENT, "path is NULL");
    assert_fails(hr_checkpoint_open("x", NULL, NULL), HR_INVALID_ARGUMENT, "out is NULL");
    assert_fails(hr_checkpoint_open("x", &unsized, &checkpoint), HR_INVALID_ARGUMENT, "struct_size");
    assert_fails(hr_checkpoint_find(NULL, "a", 1, &index), HR_INVALID_ARGUMENT, "checkpoint is NULL");
    assert_null(hr_checkpoint_tensor(NULL, 0));
    assert_null(hr_checkpoint_file(NULL, 0));
    assert_null(hr_checkpoint_warning(NULL, 0));
    assert_null(hr_dtype_name((hr_dtype)0));
    assert_null(hr_dtype_name((hr_dtype)(HR_DTYPE_BITS4X2 + 1)));
    hr_checkpoint_close(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tensors_come_in_the_order_of_their_bytes),
        cmocka_unit_test(offsets_past_four_gibibytes_are_exact),
        cmocka_unit_test(the_last_of_a_repeated_name_or_key_wins),
        cmocka_unit_test(a_name_is_all_of_its_bytes),
        cmocka_unit_test(a_bad_header_is_refused_with_its_cause),
        cmocka_unit_test(ranges_that_add_up_to_nearly_64_bits_do_not_wrap),
        cmocka_unit_test(a_download_cut_anywhere_is_called_truncated),
        cmocka_unit_test(what_arrives_in_place_of_a_checkpoint_is_named),
        cmocka_unit_test(a_length_that_looks_like_another_format_is_still_a_length),
        cmocka_unit_test(single_file_refuses_a_folder_and_an_index),
        cmocka_unit_test(a_relative_path_is_recorded_as_an_absolute_one),
        cmocka_unit_test(wrong_calls_and_paths_fail_cleanly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
