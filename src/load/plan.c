#include "load/plan.h"

#include "base/error.h"

/* An item is cut only at multiples of this from its start, so that copies stay aligned on the device. */
enum { CUT_UNIT = 4096 };

/* Up to this many bytes skipped for each one taken, as in an eighth of the columns, chunks are full. */
enum { FULL_CHUNK_SPARSENESS = 4 };

typedef struct planner {
    hr_list *chunks;
    size_t capacity;
    hr_chunk *last;
    size_t room;   /* left in the last chunk */
    size_t pieces; /* in the last chunk */
} planner;

/* How many of the item's bytes after the first `done` the last chunk takes. */
static size_t extend_last(planner *plan, const hr_item *item, uint64_t done) {
    hr_chunk *last = plan->last;
    uint64_t offset = item->offset + done;
    uint64_t size = item->size - done;

    if (!last || last->items->source != item->source || plan->pieces == HR_MOST_PIECES) return 0;
    if (offset < last->end || offset - last->end > HR_LARGEST_GAP) return 0;
    size_t gap = hr_round_up(offset - last->end, HR_ALIGNMENT);
    if (gap >= plan->room) return 0;

    size_t room = plan->room - gap;
    size_t taken = size <= room ? size : hr_round_down(room, CUT_UNIT);
    if (taken == 0) return 0;
    last->end = offset + taken;
    last->count = (size_t)(item - last->items) + 1;
    plan->room = taken < size ? 0 : room - hr_round_up(taken, HR_ALIGNMENT);
    plan->pieces++;
    return taken;
}

static hr_status open_chunk(planner *plan, hr_chunk chunk, size_t room) {
    plan->last = hr_list_push(plan->chunks, sizeof chunk);
    if (!plan->last) return hr_fail_memory("the plan of a load");
    *plan->last = chunk;
    plan->room = room;
    plan->pieces = 0;
    return HR_OK;
}

static hr_status plan_plain(planner *plan, const hr_item *item) {
    for (uint64_t done = 0; done < item->size;) {
        uint64_t offset = item->offset + done;
        size_t taken = extend_last(plan, item, done);

        if (taken == 0) HR_TRY(open_chunk(plan, (hr_chunk){offset, offset, item, 1}, plan->capacity));
        done += taken;
    }
    return HR_OK;
}

/* A sparse pattern gets smaller chunks, or one thread would be left with all of its reading. */
static size_t pattern_capacity(const hr_walk *source, size_t capacity) {
    size_t sparseness = hr_max(hr_min(hr_walk_gap(source), HR_LARGEST_GAP) / source->run / FULL_CHUNK_SPARSENESS, 1);

    return hr_max(hr_round_down(capacity / sparseness, CUT_UNIT), CUT_UNIT);
}

static hr_status plan_pattern(planner *plan, const hr_item *item) {
    const hr_pattern *pattern = item->pattern;
    /* Even chunks, as a short last one would cost the link as much to start as a full one. */
    size_t count =
        pattern->one_chunk ? 1 : hr_divide_up(item->size, pattern_capacity(&pattern->source, plan->capacity));
    size_t each = hr_round_up(hr_divide_up(item->size, count), CUT_UNIT);

    for (uint64_t begin = 0; begin < item->size; begin += each)
        HR_TRY(open_chunk(plan, (hr_chunk){begin, hr_min(begin + each, item->size), item, 1}, 0));
    return HR_OK;
}

hr_status hr_plan_chunks(const hr_item *items, size_t count, size_t capacity, hr_list *chunks) {
    planner plan = {.chunks = chunks, .capacity = capacity};

    for (size_t i = 0; i < count; i++) HR_TRY((items[i].pattern ? plan_pattern : plan_plain)(&plan, &items[i]));
    return HR_OK;
}

hr_item hr_chunk_piece(const hr_chunk *chunk, const hr_item *item) {
    hr_item piece = *item;

    if (item->size == 0) return piece;
    if (item->pattern) {
        piece.size = chunk->end - chunk->begin;
        return piece;
    }
    piece.offset = hr_max(item->offset, chunk->begin);
    piece.size = hr_min(item->offset + item->size, chunk->end) - piece.offset;
    piece.address += piece.offset - item->offset;
    return piece;
}
