/* The objects of one run, and a small model in several versions. */
#ifndef HR_TESTS_FAULTS_WORLD_H
#define HR_TESTS_FAULTS_WORLD_H

#include <stdatomic.h>

#include "support/support.h"

#define WORLD_SIZE (256 * KIB)

/* Whatever is set here, world_close() destroys. */
typedef struct world {
    hr_device *device;
    hr_stream *stream, *other;
    hr_event *event, *joined;
    hr_buffer *buffer;
    hr_pinned *pinned;
    char *host; /* pageable, and as large as the buffer */
    hr_checkpoint *checkpoint;
    hr_weights *weights;
    hr_module *module, *reloaded;
    hr_kernel *kernel;
    hr_graph *graph;
    hr_ring *inputs, *results;
    hr_replay *replay;
    hr_workspace_hold *hold;
} world;

/* As hr_device_open() takes it. */
extern const char *device_name;
bool on_gpu(void);

/* Small chunks and two threads, where `settings` says nothing, so that little data takes every path. */
hr_settings small_settings(hr_settings settings);

/* A device with a stream, an event, `size` bytes of zeros, and as many of pageable and, if allowed, pinned memory. */
world world_open(hr_settings settings, size_t size);
void world_close(world *self);

hr_span span_at(const world *self, size_t offset, size_t size);

/* These reach device memory with no call of the driver, and run no queued work. */
void peek(void *to, hr_span from);
void poke(hr_span to, const void *from);
void span_fill(hr_span span, uint64_t seed);
bool span_holds(hr_span span, uint64_t seed);

/* The tensors "a" to "d", of BF16 in rows of ROW_BYTES. Together they fit in WORLD_SIZE. */
enum { TENSORS = 4, ROW_BYTES = 512, TWO_SHARDS = 101 << 10, FOUR_SHARDS = 1, ONE_SHARD = 1 << 20 };
size_t tensor_size(size_t tensor);
uint64_t tensor_seed(size_t tensor, unsigned version);
hr_span tensor_span(const world *self, size_t tensor);
hr_named_tensor tensor_at(size_t tensor, hr_span span);

/* From host memory. Thread-safe. */
hr_status model_save(const char *folder, unsigned version, uint64_t shard_size);

/* The version that all of the tensors have, or 0. Thread-safe, like the next. */
unsigned version_of(const hr_span spans[TENSORS]);
unsigned version_of_weights(const hr_weights *weights);

/* The same for a file or folder, whose tensors it reads by itself. 0 if that does not open. */
unsigned version_on_disk(const char *path);

/* A progress function that cancels while `cancel_wanted` is set, and then sets `cancel_given`. */
bool note_progress(void *user, uint64_t done, uint64_t total);
extern atomic_bool cancel_wanted, cancel_given;

void pause_a_millisecond(void);

size_t count_files(const char *folder);
void remove_files(const char *folder);

#endif
