/* The input as a file of torch.save, and as the pickle in an archive that has a storage of each of a few sizes. */
#include <string.h>

#include "harness.h"

typedef struct bytes {
    uint8_t *data;
    size_t size;
} bytes;

static void put(bytes *to, const void *data, size_t size) {
    memcpy(to->data + to->size, data, size);
    to->size += size;
}

static void put_number(bytes *to, uint64_t number, size_t width) { put(to, &number, width); }

static void put_member(bytes *file, bytes *directory, const char *name, const void *data, size_t size) {
    static const char zeros[18] = {0};

    put(directory, "PK\1\2", 4);
    put(directory, zeros, 16);
    put_number(directory, size << 32 | size, 8);
    put_number(directory, strlen(name), 8);
    put(directory, zeros, 6);
    put_number(directory, file->size, 4);
    put(directory, name, strlen(name));

    put(file, "PK\3\4\24\0\0\0", 8);
    put(file, zeros, 18);
    put_number(file, strlen(name), 4);
    put(file, name, strlen(name));
    put(file, data, size);
}

static void write_archive(const char *name, const uint8_t *pickle, size_t size) {
    static const char storage[48] = {0};
    uint8_t entries[256];
    bytes directory = {entries, 0};
    bytes file = {malloc(size + 1024), 0};

    REQUIRE(file.data);
    put_member(&file, &directory, "m/data.pkl", pickle, size);
    put_member(&file, &directory, "m/data/0", storage, 48);
    put_member(&file, &directory, "m/data/1", storage, 6);
    put_member(&file, &directory, "m/data/2", storage, 0);

    size_t start = file.size;
    put(&file, entries, directory.size);
    put(&file, "PK\5\6\0\0\0\0\4\0\4\0", 12);
    put_number(&file, start << 32 | directory.size, 8);
    put_number(&file, 0, 2);
    write_bytes(name, file.data, file.size);
    free(file.data);
}

/* Whatever gives a nest also gives its storages. */
static void open_both_ways(const char *name) {
    hr_checkpoint_options options = {
        .struct_size = sizeof options, .ignore_trailing_bytes = HR_ON, .torch_storages = HR_ON};
    hr_checkpoint *nest = open_and_check(name);
    hr_checkpoint *storages;
    hr_status status = hr_checkpoint_open(scratch_path(name), &options, &storages);

    REQUIRE(status == HR_OK || !nest || hr_checkpoint_file(nest, 0)->format != HR_FORMAT_TORCH);
    hr_checkpoint_close(storages);
    hr_checkpoint_close(nest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    write_bytes("m.pt", data, size);
    open_both_ways("m.pt");
    write_archive("m.pt", data, size);
    open_both_ways("m.pt");
    return 0;
}
