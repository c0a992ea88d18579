#include "rig.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *device_name;
const char *stem;
hr_device *device;
test_path folder;

hr_device *open_device(const char *name, hr_settings settings) {
    hr_device *opened = NULL;

    settings.struct_size = sizeof settings;
    settings.threads = 4;
    if (!settings.chunk_size) settings.chunk_size = 64 * KIB;
    assert_ok(hr_device_open(name, &settings, &opened));
    return opened;
}

model *new_model(uint64_t seed) {
    model *self = calloc(1, sizeof *self);

    assert_non_null(self);
    self->seed = seed;
    return self;
}

void add_tensor(model *self, hr_device *where, size_t size) {
    size_t i = self->count++;
    char *bytes = size ? new_pattern(size, self->seed + i) : NULL;
    hr_span span = {.address = bytes, .size = size};

    if (where) {
        assert_ok(hr_buffer_create(where, size, &self->buffers[i]));
        span = hr_buffer_span(self->buffers[i]);
        assert_ok(hr_upload(span, bytes, size));
        free(bytes);
    }
    (void)snprintf(self->names[i], sizeof self->names[i], "t%03u", (unsigned)i % 1000);
    self->sizes[i] = size;
    self->tensors[i] = (hr_named_tensor){{self->names[i], 4}, HR_DTYPE_U8, 1, &self->sizes[i], span};
}

model *even_model(uint64_t seed, hr_device *where, size_t count, size_t size) {
    model *self = new_model(seed);

    while (self->count < count) add_tensor(self, where, size);
    return self;
}

void free_model(model *self) {
    for (size_t i = 0; self && i < self->count; i++) {
        if (!self->buffers[i]) free(self->tensors[i].span.address);
        hr_buffer_destroy(self->buffers[i]);
    }
    free(self);
}

static bool holds_tensor(const hr_checkpoint *checkpoint, const model *expected, size_t i) {
    size_t number = 0;

    if (hr_checkpoint_find(checkpoint, expected->names[i], 4, &number) != HR_OK) return false;
    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);
    int descriptor = open_file(hr_checkpoint_file(checkpoint, tensor->file)->path, O_RDONLY);
    char *bytes = malloc(tensor->size + 1);
    bool same = tensor->size == expected->sizes[i] &&
                pread(descriptor, bytes, tensor->size, (off_t)tensor->offset) == (ssize_t)tensor->size &&
                holds_pattern(bytes, tensor->size, expected->seed + i, 0);

    free(bytes);
    close(descriptor);
    return same;
}

bool holds_model(const char *path, const model *expected) {
    hr_checkpoint *checkpoint = NULL;
    hr_status status = hr_checkpoint_open(path, NULL, &checkpoint);
    bool same = status == HR_OK && expected && hr_checkpoint_tensor_count(checkpoint) == expected->count;

    for (size_t i = 0; same && i < expected->count; i++) same = holds_tensor(checkpoint, expected, i);
    hr_checkpoint_close(checkpoint);
    return expected ? same : status == HR_NOT_FOUND;
}

test_path inside(const char *name) {
    test_path out;

    (void)snprintf(out.text, sizeof out.text, "%.700s/%.300s", folder.text, name);
    return out;
}

listing list_folder(void) { return list_names(folder.text); }

void empty_folder(void) {
    listing names = list_folder();
    char *rest = NULL;

    for (char *name = strtok_r(names.text, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        assert_int_equal(remove(inside(name).text), 0);
    }
}

hr_status save_in_shards(const model *self, size_t shards) {
    hr_save_options options = {.struct_size = sizeof options, .name = stem};
    char name[200];

    (void)snprintf(name, sizeof name, "%s.safetensors", stem ? stem : "model");
    if (shards == 0) return hr_save(inside(name).text, self->tensors, self->count, NULL);
    options.max_shard_size = self->count / shards * self->sizes[0];
    return hr_save_sharded(folder.text, self->tensors, self->count, &options);
}

int start_test(void **state) {
    (void)state;
    folder = scratch_path("saved");
    (void)mkdir(folder.text, 0777);
    stem = NULL;
    empty_folder();
    reset_steps();
    device = open_device(device_name, (hr_settings){0});
    return 0;
}

int end_test(void **state) {
    (void)state;
    reset_steps();
    hr_device_close(device);
    return 0;
}
