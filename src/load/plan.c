#include "load/plan.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "headrace/memory.h"

/* An item is cut only at multiples of this from its start, so that copies stay aligned on the device. */
enum { CUT_UNIT = 4096 };

/* Up to this many bytes skipped for each one taken, as in an eighth of the columns, chunks are full. */
enum { FULL_CHUNK_SPARSENESS = 4 };

typedef struct planner {
    hr_chunk *chunks;
    size_t count;
    size_t allocated;
    size_t room;   /* left in the last chunk */
    size_t pieces; /* in the last chunk */
} planner;

/* How many of the `size` bytes at `offset` the last chunk takes. */
static size_t extend_last(planner *plan, size_t source, uint64_t offset, uint64_t size) {
    hr_chunk *last = plan->count > 0 ? &plan->chunks[plan->count - 1] : NULL;

    if (!last || last->source != source || plan->pieces == HR_MOST_PIECES) return 0;
    if (offset < last->end || offset - last->end > HR_LARGEST_GAP) return 0;
    size_t gap = hr_round_up(offset - last->end, HR_ALIGNMENT);
    if (gap >= plan->room) return 0;

    size_t room = plan->room - gap;
    size_t taken = size <= room ? size : hr_round_down(room, CUT_UNIT);
    if (taken == 0) return 0;
    last->end = offset + taken;
    plan->room = taken < size ? 0 : room - hr_round_up(taken, HR_ALIGNMENT);
    plan->pieces++;
    return taken;
}

static hr_status open_chunk(planner *plan, hr_chunk chunk, size_t capacity) {
    if (plan->count == plan->allocated) {
        size_t allocated = hr_max(plan->allocated * 2, 64);
        hr_chunk *chunks = reallocarray(plan->chunks, allocated, sizeof *chunks);

        if (!chunks) return hr_fail_memory("the plan of a load");
        plan->chunks = chunks;
        plan->allocated = allocated;
    }
    plan->chunks[plan->count++] = chunk;
    plan->room = capacity;
    plan->pieces = 0;
    return HR_OK;
}

static hr_status plan_item(planner *plan, const hr_item *item, size_t index, size_t capacity) {
    for (uint64_t done = 0; done < item->size;) {
        uint64_t offset = item->offset + done;
        size_t taken = extend_last(plan, item->source, offset, item->size - done);

        if (taken == 0) {
            hr_chunk empty = {.source = item->source, .begin = offset, .end = offset, .first_item = index};

            HR_TRY(open_chunk(plan, empty, capacity));
        }
        plan->chunks[plan->count - 1].end_item = index + 1;
        done += taken;
    }
    return HR_OK;
}

/* A sparse pattern gets smaller chunks, or one thread would be left with all of its reading. */
static size_t pattern_capacity(const hr_pattern *pattern, size_t capacity) {
    uint64_t gap = pattern->rank > 0 ? hr_min(pattern->axes[0].stride - pattern->run, HR_LARGEST_GAP) : 0;
    size_t sparseness = hr_max(gap / pattern->run / FULL_CHUNK_SPARSENESS, 1);

    return hr_max(hr_round_down(capacity / sparseness, CUT_UNIT), CUT_UNIT);
}

static hr_status plan_pattern(planner *plan, const hr_item *item, size_t index, size_t capacity) {
    /* Even chunks, as a short last one would cost the link as much to start as a full one. */
    size_t count = hr_divide_up(item->size, pattern_capacity(item->pattern, capacity));
    size_t each = hr_round_up(hr_divide_up(item->size, count), CUT_UNIT);
    hr_chunk chunk = {.source = item->source, .first_item = index, .end_item = index + 1};

    for (; chunk.begin < item->size; chunk.begin = chunk.end) {
        chunk.end = hr_min(chunk.begin + each, item->size);
        HR_TRY(open_chunk(plan, chunk, 0));
    }
    return HR_OK;
}

hr_status hr_plan_chunks(const hr_item *items, size_t count, size_t capacity, hr_chunk **chunks, size_t *chunk_count) {
    planner plan = {0};
    hr_status status = HR_OK;

    for (size_t i = 0; i < count && status == HR_OK; i++) {
        status = (items[i].pattern ? plan_pattern : plan_item)(&plan, &items[i], i, capacity);
    }
    *chunks = plan.chunks;
    *chunk_count = plan.count;
    return status;
}

hr_item hr_chunk_piece(const hr_chunk *chunk, const hr_item *item) {
    hr_item piece = *item;

    if (item->size == 0) return piece;
    if (item->pattern) {
        piece.size = chunk->end - chunk->begin;
        piece.address += chunk->begin;
        return piece;
    }
    piece.offset = hr_max(item->offset, chunk->begin);
    piece.size = hr_min(item->offset + item->size, chunk->end) - piece.offset;
    piece.address += piece.offset - item->offset;
    return piece;
}
