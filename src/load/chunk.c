/* Moving one chunk: one read, then as few copies as its pieces' places on the device allow. */
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "load/gather.h"
#include "load/loader.h"

enum { CACHE_LINE = 64 };
_Static_assert((int)CACHE_LINE <= (int)HR_SLOT_SLACK, "lay_out() must stay within the slot");

typedef struct piece {
    uint64_t offset;
    size_t size;
    char *device;
    uintptr_t allocation;
    char *host; /* where the read puts it */
} piece;

typedef struct chunk_move {
    hr_loader *loader;
    const hr_chunk *chunk;
    size_t number;
    hr_input *input;
    char *slot;
    bool in_slot;  /* false if the read went straight to the device's memory */
    bool resident; /* known to be cached, so a sleep was for a lock on our mappings and more threads would not help */
    uint64_t bytes;
    size_t count;
    piece pieces[HR_MOST_PIECES];
} chunk_move;

static void list_pieces(chunk_move *move) {
    move->bytes = move->count = 0;
    for (size_t i = 0; i < move->chunk->count; i++) {
        hr_item part = hr_chunk_piece(move->chunk, &move->chunk->items[i]);

        if (part.size == 0) continue;
        move->pieces[move->count++] =
            (piece){.offset = part.offset, .size = part.size, .device = part.address, .allocation = part.allocation};
        move->bytes += part.size;
    }
}

/* Whether one copy may cover both: no byte of the caller's lies between them on the device. */
static bool adjoin(const chunk_move *move, const piece *before, const piece *after) {
    uintptr_t end = (uintptr_t)before->device + before->size;

    if (move->loader->owns_memory) return (uintptr_t)after->device == hr_round_up(end, HR_ALIGNMENT);
    return (uintptr_t)after->device == end && before->allocation != 0 && before->allocation == after->allocation;
}

/* Lays the pieces out in the slot as they will lie on the device. */
static void lay_out(chunk_move *move) {
    size_t end = 0;

    /* The kernel copies a sixth faster when source and destination lie alike in their cache lines. */
    if (move->loader->reading.resident) move->slot += hr_round_down(move->chunk->begin % CACHE_LINE, sizeof(uint64_t));
    for (size_t i = 0; i < move->count; i++) {
        piece *next = &move->pieces[i];
        bool packed = i > 0 && !move->loader->owns_memory && adjoin(move, next - 1, next);
        size_t start = packed ? end : hr_round_up(end, HR_ALIGNMENT);

        memset(move->slot + end, 0, start - end);
        next->host = move->slot + start;
        end = start + next->size;
    }
}

static hr_status read_cached(chunk_move *move) {
    char dropped[HR_LARGEST_GAP];
    hr_io_part parts[HR_IO_PARTS];
    size_t count = 0;
    uint64_t at = move->chunk->begin;

    move->in_slot = !move->loader->device->policy.traits.host_addressable;
    if (move->in_slot) lay_out(move);
    for (size_t i = 0; i < move->count; i++) {
        const piece *next = &move->pieces[i];

        if (next->offset > at) parts[count++] = (hr_io_part){.iov_base = dropped, .iov_len = next->offset - at};
        parts[count++] = (hr_io_part){.iov_base = move->in_slot ? next->host : next->device, .iov_len = next->size};
        at = next->offset + next->size;
    }
    return hr_reader_read_parts(&move->input->reader, move->chunk->begin, parts, count);
}

static bool read_direct(chunk_move *move) {
    uint64_t first = hr_round_down(move->chunk->begin, HR_DIRECT_ALIGNMENT);
    size_t needed = move->chunk->end - first;
    size_t size = hr_round_up(needed, HR_DIRECT_ALIGNMENT);

    if (!hr_reader_read_direct(&move->input->reader, first, move->slot, size, needed)) return false;
    for (size_t i = 0; i < move->count; i++) move->pieces[i].host = move->slot + (move->pieces[i].offset - first);
    move->in_slot = true;
    return true;
}

static hr_status read_chunk(chunk_move *move) {
    const hr_reader *reader = &move->input->reader;
    uint64_t begin = move->chunk->begin;
    size_t size = move->chunk->end - begin;

    if (!reader->spares_cache || hr_reader_residence(reader, begin, size) == HR_CACHED) return read_cached(move);

    if (!read_direct(move)) HR_TRY(read_cached(move));
    /* After a direct read too, as looking for the chunk in the cache can bring a page in. */
    hr_reader_evict(reader, begin, size);
    move->loader->past_cache += move->bytes;
    return HR_OK;
}

static hr_status gather_chunk(chunk_move *move, hr_carrier *carrier) {
    const hr_item *item = move->chunk->items;
    char *in_place = item->address + (item->pattern->scatter.rank > 0 ? 0 : move->chunk->begin);

    move->in_slot = !move->loader->device->policy.traits.host_addressable;
    hr_gather gather = {.reader = &move->input->reader,
                        .expects_resident = move->loader->reading.resident,
                        .may_map = !move->loader->device->policy.no_mappings,
                        .item = item,
                        .begin = move->chunk->begin,
                        .size = move->bytes,
                        .out = move->in_slot ? move->slot : in_place};
    HR_TRY(hr_carrier_scratch(carrier, &gather.scratch));
    HR_TRY(hr_gather_run(&gather, &move->resident));
    if (gather.reader->spares_cache && !move->resident) move->loader->past_cache += move->bytes;
    return HR_OK;
}

static hr_status send_pieces(const chunk_move *move, hr_carrier *carrier) {
    for (size_t i = 0; i < move->count; i++) {
        const piece *first = &move->pieces[i];
        const piece *last = first;

        for (; i + 1 < move->count && adjoin(move, last, last + 1); i++, last++) {
            if (last[1].host - last->host != last[1].device - last->device) break;
        }
        size_t size = (size_t)(last->host - first->host) + last->size;
        hr_tile run = {.host = first->host, .device = first->device, .shape = {.width = size, .rows = 1}};
        HR_TRY(hr_carrier_copy(carrier, HR_UPLOAD, &run));
    }
    return HR_OK;
}

/* The whole runs along the target's innermost axis are one copy. */
static hr_status send_gathered(const chunk_move *move, hr_carrier *carrier) {
    const hr_item *item = move->chunk->items;
    const hr_walk *target = &item->pattern->target;
    hr_walker at;

    for (size_t done = 0; done < move->bytes;) {
        hr_walker_seek(&at, target, 0, move->chunk->begin + done);
        hr_rows shape = {.width = hr_min(at.left, move->bytes - done), .rows = 1};

        if (target->rank > 0 && shape.width == target->run) {
            shape.rows = hr_min((move->bytes - done) / target->run, target->axes[0].count - at.index[0]);
            shape.host_pitch = target->run;
            shape.device_pitch = target->axes[0].stride;
        }
        hr_tile tile = {.host = move->slot + done, .device = item->address + at.offset, .shape = shape};
        HR_TRY(hr_carrier_copy(carrier, HR_UPLOAD, &tile));
        done += shape.width * shape.rows;
    }
    return HR_OK;
}

static bool is_wanted(void *loader) { return !((hr_loader *)loader)->pipeline.failed && !hr_process_is_exiting(); }

static hr_status open_reader(hr_loader *loader, hr_input *input) {
    hr_reader *reader = &input->reader;

    if (reader->source) return HR_OK;
    HR_TRY(hr_reader_open(input->source, loader->reading.spares_cache, reader));
    reader->stop = (hr_stop){is_wanted, loader};
    input->prefetches = hr_policy_prefetches(&input->source->traits, reader->spares_cache, input->chunks_left) &&
                        hr_reader_residence(reader, 0, input->source->size) == HR_NOT_CACHED;
    return HR_OK;
}

static hr_status read_checked(chunk_move *move, hr_carrier *carrier) {
    hr_input *input = move->input;

    hr_lock(&input->lock);
    hr_status status = open_reader(move->loader, input);
    hr_unlock(&input->lock);
    HR_TRY(status);

    if (input->source->traits.longest_request)
        hr_stretch_announce(move->loader, move->number, hr_carrier_run_end(carrier));
    uint64_t sleeps = hr_thread_sleeps();
    if (input->prefetches) hr_stretch_prefetch(move->loader, move->number);
    HR_TRY(move->chunk->items->pattern ? gather_chunk(move, carrier) : read_chunk(move));
    hr_carrier_report(carrier, !move->resident && hr_thread_sleeps() != sleeps);
    HR_TRY(hr_reader_check(&input->reader));

    if (--input->chunks_left > 0) return HR_OK;
    hr_lock(&input->lock);
    if (input->chunks_left == 0) hr_reader_close(&input->reader);
    hr_unlock(&input->lock);
    return HR_OK;
}

hr_status hr_chunk_move(hr_loader *loader, const hr_chunk *chunk, size_t number, hr_carrier *carrier, char *slot) {
    chunk_move move;

    move.loader = loader;
    move.chunk = chunk;
    move.number = number;
    move.input = &loader->inputs[chunk->items->source];
    move.slot = slot;
    move.resident = false;
    list_pieces(&move);
    HR_TRY(read_checked(&move, carrier));
    if (!move.in_slot) return HR_OK;

    hr_status status = (chunk->items->pattern ? send_gathered : send_pieces)(&move, carrier);
    return status == HR_OK ? HR_OK : hr_fail(status, "%s: %s", move.input->source->address, hr_last_error());
}
