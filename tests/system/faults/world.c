#include "world.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sim/control.h"

enum { MOST_VERSIONS = 3 };

const char *device_name;

static const uint64_t shapes[TENSORS][2] = {
    {200, ROW_BYTES / 2}, {4, ROW_BYTES / 2}, {140, ROW_BYTES / 2}, {1, ROW_BYTES / 2}};

bool on_gpu(void) { return strcmp(device_name, "cpu") != 0; }

hr_settings small_settings(hr_settings settings) {
    settings.struct_size = sizeof settings;
    if (!settings.threads) settings.threads = 2;
    if (!settings.chunk_size) settings.chunk_size = 64 * KIB;
    settings.workspace_size = 64 * KIB;
    return settings;
}

world world_open(hr_settings settings, size_t size) {
    world self = {.host = calloc(size, 1)};

    settings = small_settings(settings);
    assert_non_null(self.host);
    assert_ok(hr_device_open(device_name, &settings, &self.device));
    assert_ok(hr_stream_create(self.device, &self.stream));
    assert_ok(hr_event_create(self.device, &self.event));
    assert_ok(hr_buffer_create(self.device, size, &self.buffer));
    if (settings.no_pinned != HR_ON) assert_ok(hr_pinned_create(self.device, size, &self.pinned));
    poke(hr_buffer_span(self.buffer), self.host);
    return self;
}

/* The streams go first, as they wait for their work. */
void world_close(world *self) {
    hr_stream_destroy(self->other);
    hr_stream_destroy(self->stream);
    hr_workspace_hold_destroy(self->hold);
    hr_replay_destroy(self->replay);
    hr_graph_destroy(self->graph);
    hr_ring_destroy(self->inputs);
    hr_ring_destroy(self->results);
    hr_module_destroy(self->module);
    hr_module_destroy(self->reloaded);
    hr_weights_destroy(self->weights);
    hr_checkpoint_close(self->checkpoint);
    hr_event_destroy(self->event);
    hr_event_destroy(self->joined);
    hr_pinned_destroy(self->pinned);
    hr_buffer_destroy(self->buffer);
    hr_device_close(self->device);
    free(self->host);
    *self = (world){0};
}

hr_span span_at(const world *self, size_t offset, size_t size) {
    return (hr_span){(char *)hr_buffer_span(self->buffer).address + offset, size, self->device};
}

static bool is_simulated(hr_span span) { return span.device && hr_device_describe(span.device)->kind != HR_DEVICE_CPU; }

void peek(void *to, hr_span from) {
    if (!is_simulated(from) || !sim_peek(from.address, to, from.size)) memcpy(to, from.address, from.size);
}

void poke(hr_span to, const void *from) {
    if (!is_simulated(to) || !sim_poke(to.address, from, to.size)) memcpy(to.address, from, to.size);
}

void span_fill(hr_span span, uint64_t seed) {
    char *bytes = new_pattern(span.size, seed);

    poke(span, bytes);
    free(bytes);
}

bool span_holds(hr_span span, uint64_t seed) {
    char *bytes = malloc(span.size);

    if (!bytes) abort();
    peek(bytes, span);
    bool holds = holds_pattern(bytes, span.size, seed, 0);
    free(bytes);
    return holds;
}

size_t tensor_size(size_t tensor) { return shapes[tensor][0] * ROW_BYTES; }
uint64_t tensor_seed(size_t tensor, unsigned version) { return (uint64_t)version * TENSORS + tensor; }

hr_span tensor_span(const world *self, size_t tensor) {
    size_t offset = 0;

    for (size_t i = 0; i < tensor; i++) offset += tensor_size(i);
    return span_at(self, offset, tensor_size(tensor));
}

hr_named_tensor tensor_at(size_t tensor, hr_span span) {
    return (hr_named_tensor){{&"abcd"[tensor], 1}, HR_DTYPE_BF16, 2, shapes[tensor], span};
}

hr_status model_save(const char *folder, unsigned version, uint64_t shard_size) {
    const hr_save_options options = {.struct_size = sizeof options, .max_shard_size = shard_size};
    hr_named_tensor tensors[TENSORS];

    for (size_t i = 0; i < TENSORS; i++)
        tensors[i] =
            tensor_at(i, (hr_span){new_pattern(tensor_size(i), tensor_seed(i, version)), tensor_size(i), NULL});
    hr_status status = hr_save_sharded(folder, tensors, TENSORS, &options);
    for (size_t i = 0; i < TENSORS; i++) free(tensors[i].span.address);
    return status;
}

unsigned version_of(const hr_span spans[TENSORS]) {
    for (unsigned version = 1; version <= MOST_VERSIONS; version++) {
        size_t i = 0;

        while (i < TENSORS && spans[i].size == tensor_size(i) && span_holds(spans[i], tensor_seed(i, version))) i++;
        if (i == TENSORS) return version;
    }
    return 0;
}

unsigned version_of_weights(const hr_weights *weights) {
    hr_span spans[TENSORS];

    for (size_t i = 0; i < TENSORS; i++) {
        if (hr_weights_span(weights, i, &spans[i]) != HR_OK) return 0;
    }
    return version_of(spans);
}

unsigned version_on_disk(const char *path) {
    static char bytes[WORLD_SIZE];
    hr_checkpoint *checkpoint = NULL;
    hr_span spans[TENSORS] = {0};
    char *next = bytes;

    if (hr_checkpoint_open(path, NULL, &checkpoint) != HR_OK) return 0;
    for (size_t i = 0; i < TENSORS && hr_checkpoint_tensor_count(checkpoint) == TENSORS; next += tensor_size(i++)) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, i);
        int descriptor = open(hr_checkpoint_file(checkpoint, tensor->file)->path, O_RDONLY);

        spans[i] = (hr_span){next, (size_t)pread(descriptor, next, tensor_size(i), (off_t)tensor->offset), NULL};
        close(descriptor);
    }
    hr_checkpoint_close(checkpoint);
    return version_of(spans);
}

atomic_bool cancel_wanted, cancel_given;

bool note_progress(void *user, uint64_t done, uint64_t total) {
    (void)user;
    if (done > total) abort();
    cancel_given = cancel_wanted;
    return !cancel_given;
}

void pause_a_millisecond(void) { usleep(1000); }

static size_t visit_files(const char *folder, bool removing) {
    DIR *entries = opendir(folder);
    size_t count = 0;

    if (!entries) return 0;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
        if (removing) unlinkat(dirfd(entries), entry->d_name, 0);
        count++;
    }
    closedir(entries);
    return count;
}

size_t count_files(const char *folder) { return visit_files(folder, false); }

void remove_files(const char *folder) {
    visit_files(folder, true);
    rmdir(folder);
}
