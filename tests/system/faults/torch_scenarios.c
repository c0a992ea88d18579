/* Opening, loading and converting the files of torch.save. */
#include <string.h>
#include <unistd.h>

#include "format/fixtures.h"
#include "sweep.h"

/* {"w": torch.arange(6.0).view(2, 3).t(), "step": 0.5} */
static const char pickle[] = "\x80\2}q\0(U\1wctorch._utils\n_rebuild_tensor_v2\n"
                             "((U\7storagectorch\nFloatStorage\nU\1zU\3cpuK\6tQK\0K\3K\2\x86K\1K\3\x86\x89}tR"
                             "U\4stepG\x3f\xe0\0\0\0\0\0\0u.";
static const float stored[] = {0, 1, 2, 3, 4, 5};
static const float transposed[] = {0, 3, 1, 4, 2, 5};

typedef struct bytes {
    char data[1024];
    size_t size;
} bytes;

static void put(bytes *to, const void *data, size_t size) {
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

#define PUT_LITERAL(to, text) put(to, text, sizeof(text) - 1)

static void put_number(bytes *to, uint64_t number, size_t width) { put(to, &number, width); }

/* A `bytes` starts as zeros, so the fields that no reader needs are skipped. */
static void put_member(bytes *file, bytes *directory, const char *name, const void *data, size_t size) {
    PUT_LITERAL(directory, "PK\1\2");
    directory->size += 16;
    put_number(directory, size << 32 | size, 8);
    put_number(directory, strlen(name), 2);
    directory->size += 12;
    put_number(directory, file->size, 4);
    put(directory, name, strlen(name));

    PUT_LITERAL(file, "PK\3\4\24");
    file->size += 21;
    put_number(file, strlen(name), 4);
    put(file, name, strlen(name));
    put(file, data, size);
}

static void write_files(world *self) {
    bytes zip = {0}, directory = {0}, legacy = {0};

    (void)self;
    put_member(&zip, &directory, "m/data.pkl", pickle, sizeof pickle - 1);
    put_member(&zip, &directory, "m/byteorder", "little", strlen("little"));
    put_member(&zip, &directory, "m/data/z", stored, sizeof stored);
    PUT_LITERAL(&directory, "PK\5\6\0\0\0\0\3\0\3\0");
    put_number(&directory, zip.size << 32 | (directory.size - 12), 8);
    put(&zip, directory.data, directory.size + 2);
    write_scratch("pickled/pytorch_model.bin", zip.data, zip.size);
    write_json("pickled/config.json", "{}");

    PUT_LITERAL(&legacy, "\x80\2\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.M\xE9\3.}.");
    PUT_LITERAL(&legacy, pickle);
    PUT_LITERAL(&legacy, "]U\1za.");
    put_number(&legacy, COUNT(stored), 8);
    put(&legacy, stored, sizeof stored);
    write_scratch("legacy.pt", legacy.data, legacy.size);
    remove_files(scratch_path("converted").text);
}

static bool is_transposed(const float *values) {
    for (size_t i = 0; i < COUNT(transposed); i++) {
        if (values[i] != transposed[i]) return false;
    }
    return true;
}

static hr_status load_transposed(world *self) {
    test_path path = scratch_path("pickled");
    hr_span span = span_at(self, 0, sizeof stored);
    float values[COUNT(stored)];

    STEP(hr_checkpoint_open(path.text, NULL, &self->checkpoint));
    EXPECT(hr_checkpoint_tensor_count(self->checkpoint) == 1);
    EXPECT(strcmp(hr_checkpoint_file(self->checkpoint, 0)->metadata_values[0].data, "0.5") == 0);
    STEP(hr_load_into(self->checkpoint, self->device, &span, NULL));
    peek(values, span);
    EXPECT(is_transposed(values));
    return HR_OK;
}

static hr_status open_legacy_storages(world *self) {
    const hr_checkpoint_options options = {.struct_size = sizeof options, .torch_storages = HR_ON};
    test_path path = scratch_path("legacy.pt");

    STEP(hr_checkpoint_open(path.text, &options, &self->checkpoint));
    EXPECT(hr_checkpoint_tensor_count(self->checkpoint) == 2);
    EXPECT(tensor_named(self->checkpoint, "z")->size == sizeof stored);
    return HR_OK;
}

static bool is_converted(void) {
    float values[COUNT(stored)];
    hr_checkpoint *result;

    if (hr_checkpoint_open(scratch_path("converted/model.safetensors").text, NULL, &result) != HR_OK) return false;
    assert_ok(hr_checkpoint_read(result, 0, tensor_named(result, "w")->offset, values, sizeof values));
    hr_checkpoint_close(result);
    return is_transposed(values);
}

static hr_status try_converting(void) {
    test_path source = scratch_path("pickled"), destination = scratch_path("converted");
    bool was_there = is_converted();
    hr_status status = CALL(hr_convert(source.text, destination.text, NULL));
    bool in_place = status == HR_OK || strstr(hr_last_error(), "the new checkpoint is in place");

    EXPECT(is_converted() == (was_there || in_place));
    EXPECT(status != HR_OK || access(scratch_path("converted/config.json").text, F_OK) == 0);
    return status;
}

static hr_status convert(world *self) {
    (void)self;
    RETRY(try_converting());
    return HR_OK;
}

const scenario torch_scenarios[] = {
    {"a load of a PyTorch file", load_transposed, write_files, .size = KIB, .blocks = true},
    {"opening an old PyTorch file", open_legacy_storages, write_files, .bare = true},
    {"a PyTorch file's conversion", convert, write_files, .bare = true},
    {0},
};
