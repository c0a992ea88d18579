/* Scratch files for the fuzzers, and the checks on a catalogue. */
#include "harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"

static char folder[PATH_MAX / 2];

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *position) {
    (void)facts, (void)kind, (void)position;
    return remove(path);
}

static void remove_folder(void) { nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS); }

const char *scratch_path(const char *name) {
    static char path[PATH_MAX];

    if (!folder[0]) {
        const char *parent = getenv("TMPDIR");

        (void)snprintf(folder, sizeof folder, "%s/headrace-fuzz-XXXXXX", parent ? parent : "/dev/shm");
        REQUIRE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

static void write_file(const char *name, size_t prefix_size, const void *data, uint64_t size, size_t zeros) {
    int file = open(scratch_path(name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    REQUIRE(file >= 0 && write(file, &size, prefix_size) == (ssize_t)prefix_size);
    REQUIRE(write(file, data, size) == (ssize_t)size);
    REQUIRE(ftruncate(file, (off_t)(prefix_size + size + zeros)) == 0 && close(file) == 0);
}

void write_bytes(const char *name, const void *data, size_t size) { write_file(name, 0, data, size, 0); }

void write_padded(const char *name, const void *data, size_t size, size_t zeros) {
    write_file(name, 0, data, size, zeros);
}

void write_tensors(const char *name, const void *header, size_t size, size_t data_size) {
    write_file(name, sizeof(uint64_t), header, size, data_size);
}

void check_printable(const char *message) {
    REQUIRE(message[0] && hr_escape(message, strlen(message), NULL, 0) == strlen(message));
}

static void check_place(const hr_tensor_info *tensor, uint64_t file_size) {
    uint64_t last = 0;
    uint64_t extent = tensor->size;

    for (size_t i = 0; tensor->strides && i < tensor->rank; i++) {
        uint64_t reach;

        REQUIRE(hr_multiply(tensor->shape[i] - 1, tensor->strides[i], &reach) && hr_add(last, reach, &last));
        REQUIRE(
            hr_multiply(last / hr_dtype_block_size(tensor->dtype) + 1, hr_dtype_block_bytes(tensor->dtype), &extent));
    }
    REQUIRE(hr_fits(tensor->strides ? tensor->origin : tensor->offset, extent, file_size));
}

static void check_tensor(const hr_checkpoint *checkpoint, size_t index) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, index);
    const hr_tensor_info *next = hr_checkpoint_tensor(checkpoint, index + 1);
    size_t block = hr_dtype_block_size(tensor->dtype);
    uint64_t elements = 1;
    uint64_t bytes;
    size_t found;

    REQUIRE(tensor->name.data[tensor->name.size] == '\0');
    REQUIRE(hr_checkpoint_find(checkpoint, tensor->name.data, tensor->name.size, &found) == HR_OK && found == index);
    for (size_t i = 0; i < tensor->rank; i++) REQUIRE(hr_multiply(elements, tensor->shape[i], &elements));
    REQUIRE(elements % block == 0 && hr_multiply(elements / block, hr_dtype_block_bytes(tensor->dtype), &bytes));
    REQUIRE(bytes == tensor->size && tensor->offset % hr_checkpoint_file(checkpoint, tensor->file)->alignment == 0);
    REQUIRE(!hr_dtype_is_quantized(tensor->dtype) || tensor->shape[tensor->rank - 1] % block == 0);
    REQUIRE((tensor->offset == HR_NO_OFFSET) == (tensor->strides || tensor->obstacle));
    if (!tensor->obstacle) check_place(tensor, hr_checkpoint_file(checkpoint, tensor->file)->size);
    if (hr_checkpoint_file(checkpoint, tensor->file)->format == HR_FORMAT_TORCH) return; /* its tensors may be tied */
    REQUIRE(!next || next->file > tensor->file ||
            (next->file == tensor->file && next->offset >= tensor->offset + tensor->size));
}

/* NOLINTNEXTLINE(misc-no-recursion): the reader bounds the depth. */
static void check_value(const hr_metadata_value *value) {
    REQUIRE(hr_metadata_type_name(value->type) && (value->is_array || value->count == 1));
    for (size_t i = 0; i < value->count; i++) {
        if (value->type == HR_METADATA_ARRAY) check_value(&value->items.array[i]);
        if (value->type == HR_METADATA_STRING) REQUIRE(!value->items.string[i].data[value->items.string[i].size]);
        if (value->type == HR_METADATA_BOOL) REQUIRE(value->items.u8[i] <= 1);
    }
}

static void check_file(const hr_file_info *file) {
    const char *within = strstr(file->path, folder);

    REQUIRE(within && !strstr(within + strlen(folder), "/../"));
    for (size_t i = 0; i < file->metadata_count; i++) {
        REQUIRE(file->metadata_values[i].data[file->metadata_values[i].size] == '\0');
        check_value(&file->metadata_typed[i]);
    }
}

void check_same_tensors(const hr_checkpoint *a, const hr_checkpoint *b) {
    const hr_tensor_info *ours;
    size_t found;

    REQUIRE(!a == !b && hr_checkpoint_tensor_count(a) == hr_checkpoint_tensor_count(b));
    for (size_t i = 0; (ours = hr_checkpoint_tensor(a, i)); i++) {
        REQUIRE(hr_checkpoint_find(b, ours->name.data, ours->name.size, &found) == HR_OK && found == i);

        const hr_tensor_info *theirs = hr_checkpoint_tensor(b, i);
        REQUIRE(ours->file == theirs->file && ours->offset == theirs->offset && ours->size == theirs->size);
        REQUIRE(ours->dtype == theirs->dtype && ours->rank == theirs->rank && ours->unlisted == theirs->unlisted);
    }
}

static void check_catalogue(const hr_checkpoint *checkpoint) {
    for (size_t i = 0; i < hr_checkpoint_tensor_count(checkpoint); i++) check_tensor(checkpoint, i);
    for (size_t i = 0; i < hr_checkpoint_file_count(checkpoint); i++) check_file(hr_checkpoint_file(checkpoint, i));
    for (size_t i = 0; hr_checkpoint_warning(checkpoint, i); i++) check_printable(hr_checkpoint_warning(checkpoint, i));
}

static void check_surplus_is_refused(const hr_checkpoint *lenient, const char *name) {
    hr_checkpoint *strict;

    if (hr_checkpoint_open(scratch_path(name), NULL, &strict) != HR_OK) {
        REQUIRE(hr_checkpoint_warning(lenient, 0) && strstr(hr_last_error(), "belong to no tensor"));
        return;
    }
    for (size_t i = 0; hr_checkpoint_warning(lenient, i); i++) REQUIRE(hr_checkpoint_warning(strict, i));
    check_same_tensors(lenient, strict);
    hr_checkpoint_close(strict);
}

hr_checkpoint *open_and_check(const char *name) {
    hr_checkpoint_options options = {.struct_size = sizeof options, .ignore_trailing_bytes = HR_ON};
    hr_checkpoint *checkpoint;
    hr_status status = hr_checkpoint_open(scratch_path(name), &options, &checkpoint);

    if (status == HR_OK) {
        check_catalogue(checkpoint);
        check_surplus_is_refused(checkpoint, name);
    } else {
        REQUIRE(!checkpoint && status != HR_OUT_OF_MEMORY && strstr(hr_last_error(), folder));
        check_printable(hr_last_error());
    }
    return checkpoint;
}
