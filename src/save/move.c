/* Moves tensors into a file: one device after another, each through its pipeline. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "save/saver.h"
#include "transfer/copy.h"
#include "transfer/pipeline.h"

enum { MOST_PIECES = 256 };

/* What one page table maps, so that threads that write through a mapping do not share a table's lock. */
static const size_t largest_chunk = 2 * HR_MIB;

/* For the slots of all devices together, which stay in their pools afterwards. */
static const size_t slot_budget = 192 * HR_MIB;

/* A range of the file that tensors of one device fill. */
typedef struct chunk {
    uint64_t offset;
    size_t size;
    const hr_written_tensor *first;
} chunk;

typedef struct mover {
    hr_saver *saver;
    const hr_save_file *file;
    size_t first; /* among the file's tensors */
    size_t end;
    hr_device *device;
    size_t chunk_size;
    hr_list chunks;
} mover;

static const chunk *chunk_at(const mover *self, size_t number) { return (const chunk *)self->chunks.items + number; }

/* `*pieces` counts those of the newest chunk. */
static hr_status plan_tensor(mover *self, const hr_written_tensor *tensor, size_t *pieces) {
    uint64_t at = self->file->header.size + tensor->offset;

    for (uint64_t end = at + tensor->size; at < end;) {
        chunk *last = self->chunks.count > 0 ? (chunk *)self->chunks.items + self->chunks.count - 1 : NULL;
        size_t size = hr_min(end - at, self->chunk_size - at % self->chunk_size);

        if (!last || last->offset + last->size != at || at % self->chunk_size == 0 || *pieces == MOST_PIECES) {
            last = hr_list_push(&self->chunks, sizeof *last);
            if (!last) return hr_fail_memory("the plan of a save");
            *last = (chunk){.offset = at, .first = tensor};
            *pieces = 0;
        }
        last->size += size;
        ++*pieces;
        at += size;
    }
    return HR_OK;
}

static const hr_written_tensor *tensor_at(const mover *self, size_t number) {
    return &self->saver->contents.tensors[self->file->first + number];
}

static hr_device *device_of(const mover *self, size_t number) {
    hr_device *device = tensor_at(self, number)->given->span.device;

    return device ? device : self->saver->host;
}

static hr_status plan(mover *self) {
    size_t pieces = 0;

    self->chunk_size = hr_min(self->device->policy.chunk_size, largest_chunk);
    self->chunks.count = 0;
    for (size_t i = self->first; i < self->end; i++) {
        if (device_of(self, i) == self->device) HR_TRY(plan_tensor(self, tensor_at(self, i), &pieces));
    }
    return HR_OK;
}

/* Where the chunk's bytes are on the device. Returns how many pieces there are. */
static size_t list_pieces(const mover *self, const chunk *range, hr_io_part out[MOST_PIECES]) {
    uint64_t skip = range->offset - self->file->header.size - range->first->offset;
    size_t count = 0;
    size_t left = range->size;

    for (const hr_written_tensor *tensor = range->first; left > 0; tensor++, skip = 0) {
        size_t size = hr_min(tensor->size - skip, left);

        if (size > 0) out[count++] = (hr_io_part){(char *)tensor->given->span.address + skip, size};
        left -= size;
    }
    return count;
}

static hr_status put(const hr_save_file *file, uint64_t offset, hr_io_part *parts, size_t count) {
    if (file->draft) return hr_draft_write(file->draft, offset, parts, count);
    for (size_t i = 0; i < count; offset += parts[i++].iov_len) {
        memcpy(file->memory + offset, parts[i].iov_base, parts[i].iov_len);
    }
    return HR_OK;
}

static hr_status put_chunk(const mover *self, const chunk *range, hr_io_part *parts, size_t count) {
    HR_TRY(put(self->file, range->offset, parts, count));
    self->saver->done += range->size;
    return HR_OK;
}

static hr_status write_in_place(void *context, size_t number, hr_carrier *carrier, char *slot) {
    const chunk *range = chunk_at(context, number);
    hr_io_part pieces[MOST_PIECES];

    (void)carrier, (void)slot;
    return put_chunk(context, range, pieces, list_pieces(context, range, pieces));
}

/* Without a carrier it blocks, and each piece takes the route that the policy gives a download. */
static hr_status download(void *context, size_t number, hr_carrier *carrier, char *slot) {
    const mover *self = context;
    hr_io_part pieces[MOST_PIECES];
    size_t count = list_pieces(self, chunk_at(self, number), pieces);

    for (size_t i = 0; i < count; slot += pieces[i++].iov_len) {
        hr_span from = {.address = pieces[i].iov_base, .size = pieces[i].iov_len, .device = self->device};
        hr_tile tile = {.host = slot, .device = from.address, .shape = {.width = from.size, .rows = 1}};

        HR_TRY(carrier ? hr_carrier_copy(carrier, HR_DOWNLOAD, &tile) : hr_download_at_once(slot, from));
    }
    return HR_OK;
}

static hr_status write_slot(void *context, size_t number, const char *slot) {
    const chunk *range = chunk_at(context, number);

    return put_chunk(context, range, &(hr_io_part){(void *)slot, range->size}, 1);
}

static hr_status tick(void *context) { return hr_saver_tick(((mover *)context)->saver); }

/* On this thread, and not through the pipeline's pageable slots, whose pages an integrated device's driver can miss. */
static hr_status move_unstaged(mover *self) {
    bool in_place = self->device->policy.traits.host_addressable;
    char *buffer = in_place ? NULL : malloc(self->chunk_size);
    hr_status status = in_place || buffer ? HR_OK : hr_fail_memory("a save");

    for (size_t i = 0; i < self->chunks.count && status == HR_OK; i++) {
        status = in_place ? write_in_place(self, i, NULL, NULL) : download(self, i, NULL, buffer);
        if (status == HR_OK && !in_place) status = write_slot(self, i, buffer);
        if (status == HR_OK) status = tick(self);
    }
    free(buffer);
    return status;
}

static hr_status run(mover *self) {
    const hr_policy *policy = &self->device->policy;
    bool in_place = policy->traits.host_addressable;
    size_t affordable = slot_budget / self->saver->devices.count / policy->chunk_size / 2;
    hr_job job = {.device = self->device,
                  .context = self,
                  .chunks = self->chunks.count,
                  .threads = in_place ? policy->threads : hr_clamp(affordable, 1, policy->threads),
                  .slots = in_place ? HR_NO_SLOTS : HR_PINNED_SLOTS,
                  .start = in_place ? write_in_place : download,
                  .finish = in_place ? NULL : write_slot,
                  .tick = self->saver->options.progress ? tick : NULL};
    hr_job_outcome outcome;

    HR_TRY(hr_pipeline_run(&job, &outcome));
    if (job.chunks > 0 && outcome.threads == 0) HR_TRY(move_unstaged(self));
    return tick(self);
}

static hr_status move_by_device(mover *self) {
    self->end = self->file->count;
    HR_EACH(hr_device *, device, self->saver->devices) {
        self->device = *device;
        HR_TRY(plan(self));
        HR_TRY(run(self));
    }
    return HR_OK;
}

/* Takes the neighbours that share a device together. */
static hr_status move_in_order(mover *self) {
    while (self->end < self->file->count) {
        self->first = self->end++;
        if (tensor_at(self, self->first)->size == 0) continue;
        self->device = device_of(self, self->first);
        while (self->end < self->file->count && device_of(self, self->end) == self->device) self->end++;
        HR_TRY(plan(self));
        HR_TRY(move_unstaged(self));
    }
    return HR_OK;
}

hr_status hr_saver_move(hr_saver *saver, const hr_save_file *file) {
    mover self = {.saver = saver, .file = file};
    hr_status status = put(file, 0, &(hr_io_part){file->header.data, file->header.size}, 1);

    if (status == HR_OK) status = file->draft && file->draft->in_order ? move_in_order(&self) : move_by_device(&self);
    hr_list_free(&self.chunks);
    return status;
}
