/* A few threads take pieces of tensors in order, and each compares its piece of the device with the file's. */
#include "verify.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

#include "command.h"
#include "interrupt.h"
#include "progress.h"
#include "strided.h"
#include "system.h"
#include "text.h"

#define PIECE_SIZE (2 * MIB)
enum { MOST_THREADS = 8 };

typedef struct piece {
    size_t tensor;
    uint64_t offset;
    size_t size;
} piece;

typedef struct comparison {
    const hr_checkpoint *checkpoint;
    const selection *chosen;
    const hr_weights *weights;
    bool spare_cache; /* On an integrated device the page cache is the same RAM as the weights. */

    pthread_mutex_t lock; /* For all that follows. */
    size_t next;          /* The next piece is of chosen->tensors[next], at `next_offset`. */
    uint64_t next_offset;
    uint64_t taken;
    progress_bar bar;
    piece failed; /* The earliest that has, so that the verdict does not depend on the threads' timing. */
    verdict *verdict;
} comparison;

typedef struct reader {
    comparison *shared;
    unsigned char from_file[PIECE_SIZE];
    unsigned char from_device[PIECE_SIZE];
} reader;

static PRINTF(3, 4) bool reject(verdict *out, const char *code, const char *format, ...) {
    *out = (verdict){.code = code};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out->message, sizeof out->message, format, arguments);
    va_end(arguments);
    return false;
}

static bool take_piece(comparison *shared, piece *out) {
    pthread_mutex_lock(&shared->lock);
    if (!shared->verdict->code && !progress_update(&shared->bar, shared->taken, shared->chosen->bytes))
        reject(shared->verdict, hr_status_name(HR_CANCELLED), "the verification was cancelled");
    bool more = !shared->verdict->code && shared->next < shared->chosen->count;
    if (more) {
        size_t tensor = shared->chosen->tensors[shared->next];
        uint64_t left = hr_checkpoint_tensor(shared->checkpoint, tensor)->size - shared->next_offset;
        *out = (piece){tensor, shared->next_offset, left < PIECE_SIZE ? left : PIECE_SIZE};
        shared->taken += out->size;
        shared->next += out->size == left;
        shared->next_offset = out->size == left ? 0 : shared->next_offset + out->size;
    }
    pthread_mutex_unlock(&shared->lock);
    return more;
}

static void record_failure(comparison *shared, piece part, const verdict *found) {
    pthread_mutex_lock(&shared->lock);
    bool earlier = part.tensor != shared->failed.tensor ? part.tensor < shared->failed.tensor
                                                        : part.offset < shared->failed.offset;
    if (!shared->verdict->code || earlier) {
        shared->failed = part;
        *shared->verdict = *found;
    }
    pthread_mutex_unlock(&shared->lock);
}

/* One plain read of the version that was loaded, which shares nothing with the load's plan, slots or copies. */
static bool read_file(reader *self, const hr_tensor_info *tensor, piece part, verdict *out) {
    const hr_checkpoint *checkpoint = self->shared->checkpoint;
    uint64_t start = tensor->offset + part.offset;
    hr_status status = tensor->strides
                           ? read_strided(checkpoint, tensor, part.offset, part.size, self->from_file)
                           : hr_checkpoint_read(checkpoint, tensor->file, start, self->from_file, part.size);
    if (status != HR_OK) return reject(out, hr_status_name(status), "%s", hr_last_error());
    if (self->shared->spare_cache) {
        /* Only whole pages are dropped, and they may be huge, so reach back for the one that the last piece shared. */
        uint64_t from = start - start % PIECE_SIZE;
        hr_checkpoint_evict(checkpoint, tensor->file, from, start + part.size - from);
    }
    return true;
}

static bool read_device(reader *self, piece part, verdict *out) {
    hr_span span;
    hr_status status = hr_weights_span(self->shared->weights, part.tensor, &span);
    if (status == HR_OK) status = hr_span_slice(span, part.offset, part.size, &span);
    if (status == HR_OK) status = hr_download(self->from_device, span, part.size);
    return status == HR_OK || reject(out, hr_status_name(status), "cannot read the tensors back: %s", hr_last_error());
}

static bool compare_piece(reader *self, piece part, verdict *out) {
    const hr_tensor_info *tensor = hr_checkpoint_tensor(self->shared->checkpoint, part.tensor);
    if (!read_file(self, tensor, part, out) || !read_device(self, part, out)) return false;
    if (memcmp(self->from_file, self->from_device, part.size) == 0) return true;

    size_t at = 0;
    while (at < part.size - 1 && self->from_file[at] == self->from_device[at]) at++;
    reject(out, "MISMATCH", "tensor '%s' differs at its byte %" PRIu64 ": the device has 0x%02x, and %s has 0x%02x",
           shorten(tensor->name).text, part.offset + at, self->from_device[at],
           hr_checkpoint_file(self->shared->checkpoint, tensor->file)->path, self->from_file[at]);
    out->differs = true;
    out->tensor = part.tensor;
    out->byte = part.offset + at;
    return false;
}

static void *compare_pieces(void *argument) {
    reader *self = argument;
    piece part;
    verdict found;
    while (take_piece(self->shared, &part)) {
        if (!compare_piece(self, part, &found)) record_failure(self->shared, part, &found);
    }
    return NULL;
}

static void check_hashes(const hr_checkpoint *checkpoint, verdict *out) {
    const hr_file_info *file;
    bool checked;
    for (size_t i = 0; !out->code && (file = hr_checkpoint_file(checkpoint, i)); i++) {
        hr_status status = hr_check_cached_file(file->path, uninterrupted, NULL, &checked);
        if (status != HR_OK) reject(out, hr_status_name(status), "%s", hr_last_error());
    }
}

static size_t thread_count(void) {
    size_t count = usable_cpus();
    return count > 0 && count < MOST_THREADS ? count : MOST_THREADS;
}

void verify_weights(const hr_checkpoint *checkpoint, const selection *chosen, const hr_weights *weights,
                    const hr_device *device, verdict *out) {
    *out = (verdict){0};
    size_t count = thread_count();
    reader *readers = new_array(count, sizeof *readers);
    if (!readers) {
        reject(out, hr_status_name(HR_OUT_OF_MEMORY), "out of host memory for the verification");
        return;
    }
    comparison shared = {
        .checkpoint = checkpoint,
        .chosen = chosen,
        .weights = weights,
        .spare_cache = hr_device_describe(device)->traits->integrated,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .bar = progress_begin("verifying", false),
        .verdict = out,
    };
    for (size_t i = 0; i < count; i++) readers[i].shared = &shared;

    /* This thread is the first reader, so a helper that cannot start costs only time. */
    pthread_t helpers[MOST_THREADS];
    size_t running = 1;
    while (running < count && pthread_create(&helpers[running], NULL, compare_pieces, &readers[running]) == 0)
        running++;
    compare_pieces(&readers[0]);
    while (running > 1) pthread_join(helpers[--running], NULL);
    check_hashes(checkpoint, out);
    /* What the system read ahead. */
    for (size_t i = 0; shared.spare_cache && i < hr_checkpoint_file_count(checkpoint); i++)
        hr_checkpoint_evict(checkpoint, i, 0, UINT64_MAX);
    progress_end(&shared.bar);
    pthread_mutex_destroy(&shared.lock);
    free(readers);
}
