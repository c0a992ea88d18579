/* Moves tensors from a checkpoint into a file, through two windows: a load fills one while the other is written. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "headrace/loader.h"
#include "save/saver.h"
#include "transfer/pipeline.h"

/* Windows and chunks start at multiples of chunk_size in the file. No element straddles two, as the header's size is a
 * multiple of 8, and wider types come first. */
static const size_t window_size = 64 * HR_MIB;
static const size_t chunk_size = 2 * HR_MIB;

/* The disk is idle until the first window is full, so windows start small and double. */
static const size_t first_window_size = 4 * HR_MIB;

typedef struct window {
    char *bytes;     /* of the file, from `origin` */
    uint64_t origin; /* a multiple of chunk_size */
    uint64_t begin;
    uint64_t end;
} window;

typedef struct relay {
    hr_saver *saver;
    const hr_save_file *file;
    hr_loader *loader;
    size_t next; /* the first of the file's tensors that has not been asked for whole */
    window writing;
} relay;

static size_t number_of(const hr_saver *saver, const hr_written_tensor *tensor) {
    return saver->origin->numbers[tensor->given - saver->origin->tensors];
}

/* Bytes `begin` to `end` of the file, which lie within the tensor. */
static hr_status ask_for(relay *self, const hr_written_tensor *tensor, const window *to, uint64_t begin, uint64_t end) {
    size_t number = number_of(self->saver, tensor);
    hr_dtype dtype = tensor->given->dtype;
    bool casts = dtype != hr_checkpoint_tensor(self->saver->origin->checkpoint, number)->dtype;
    size_t unit = casts ? hr_dtype_block_bytes(dtype) : 1;
    hr_move move = {
        .view = {.tensor = number, .dtype = casts ? dtype : 0, .as_bytes = !casts},
        .span = {.address = to->bytes + (begin - to->origin), .size = end - begin, .device = self->saver->host},
        .dimensions = &(hr_dimension){(end - begin) / unit, 1, 1},
        .rank = 1,
        .first = (begin - self->file->header.size - tensor->offset) / unit};

    return hr_loader_add(self->loader, &move, 1, NULL);
}

static hr_status fill(relay *self, const window *to) {
    const hr_save_file *file = self->file;

    for (; self->next < file->count; self->next++) {
        const hr_written_tensor *tensor = &self->saver->contents.tensors[file->first + self->next];
        uint64_t start = file->header.size + tensor->offset;
        uint64_t begin = hr_max(start, to->begin);
        uint64_t end = hr_min(start + tensor->size, to->end);

        if (begin < end) HR_TRY(ask_for(self, tensor, to, begin, end));
        if (start + tensor->size > to->end) break;
    }
    return HR_OK;
}

static hr_status write_chunk(void *context, size_t number, hr_carrier *carrier, char *slot) {
    const relay *self = context;
    const window *from = &self->writing;
    uint64_t start = hr_round_down(from->begin, chunk_size) + number * chunk_size;
    uint64_t begin = hr_max(start, from->begin);
    size_t size = hr_min(start + chunk_size, from->end) - begin;

    (void)carrier, (void)slot;
    HR_TRY(hr_draft_write(self->file->draft, begin, &(hr_io_part){from->bytes + (begin - from->origin), size}, 1));
    self->saver->done += size;
    return HR_OK;
}

static hr_status write_window(relay *self) {
    hr_device *host = self->saver->host;
    hr_job job = {.device = host,
                  .context = self,
                  .chunks = hr_divide_up(self->writing.end, chunk_size) - self->writing.begin / chunk_size,
                  .threads = host->policy.threads,
                  .slots = HR_NO_SLOTS,
                  .start = write_chunk};
    hr_job_outcome outcome = {0};

    if (!self->file->draft->in_order) HR_TRY(hr_pipeline_run(&job, &outcome));
    for (size_t i = 0; outcome.threads == 0 && i < job.chunks; i++) HR_TRY(write_chunk(self, i, NULL, NULL));
    return hr_saver_tick(self->saver);
}

static hr_status await_window(relay *self) {
    hr_status status;

    while ((status = hr_loader_wait(self->loader, HR_ALL_TENSORS, HR_TICK_NS)) == HR_TIMED_OUT) {
        HR_TRY(hr_saver_tick(self->saver));
    }
    return status;
}

static hr_status run(relay *self, char *memory) {
    const hr_save_file *file = self->file;

    for (uint64_t at = file->header.size, turn = 0; at < file->size; at = self->writing.end, turn ^= 1) {
        window filling = {memory + turn * window_size, hr_round_down(at, chunk_size), at, 0};

        filling.end = hr_min(filling.origin + hr_clamp(filling.origin, first_window_size, window_size), file->size);
        HR_TRY(fill(self, &filling));
        if (self->writing.bytes) HR_TRY(write_window(self));
        HR_TRY(await_window(self));
        self->writing = filling;
    }
    return write_window(self);
}

static hr_status start(relay *self) {
    const hr_save_file *file = self->file;
    size_t *numbers = calloc(file->count, sizeof *numbers);

    if (!numbers) return hr_fail_memory("the plan of a save");
    for (size_t i = 0; i < file->count; i++) {
        numbers[i] = number_of(self->saver, &self->saver->contents.tensors[file->first + i]);
    }
    hr_load_options options = {.struct_size = sizeof options, .tensors = numbers, .tensor_count = file->count};
    hr_status status = hr_loader_start(self->saver->origin->checkpoint, self->saver->host, &options, &self->loader);
    free(numbers);
    return status;
}

hr_status hr_saver_relay(hr_saver *saver, const hr_save_file *file) {
    relay self = {.saver = saver, .file = file};

    HR_TRY(hr_draft_write(file->draft, 0, &(hr_io_part){file->header.data, file->header.size}, 1));
    if (file->size == file->header.size) return HR_OK;

    char *memory = hr_pages_allocate(2 * window_size);
    hr_status status = memory ? start(&self) : hr_fail_memory("a conversion");
    if (status == HR_OK) status = run(&self, memory);
    if (status == HR_OK) {
        status = hr_loader_finish(self.loader);
    } else {
        hr_loader_cancel(self.loader);
        HR_QUIETLY((void)hr_loader_finish(self.loader));
    }
    hr_pages_free(memory, 2 * window_size);
    return status;
}
