/* From items to chunks that each fill a slot with one read. */
#ifndef HR_LOAD_PLAN_H
#define HR_LOAD_PLAN_H

#include "base/os_file.h"
#include "load/item.h"

/* Bytes `begin` to `end` of one source, and the items that have bytes there, which ascend and do not overlap. An item
 * with a pattern has chunks to itself, in which `begin` and `end` count the bytes of its values on the device. */
typedef struct hr_chunk {
    uint64_t begin;
    uint64_t end;
    const hr_item *items;
    size_t count;
} hr_chunk;

enum {
    /* Unwanted bytes between two items are read and dropped up to this many, to save a read. */
    HR_LARGEST_GAP = 16 * 1024,
    /* A piece and the gap before it are two parts of one read. */
    HR_MOST_PIECES = HR_IO_PARTS / 2,
};

/* Appends to `chunks`, in the items' order. A chunk's bytes fit in `capacity` both as they lie in the source and with
 * each piece padded to HR_ALIGNMENT. */
hr_status hr_plan_chunks(const hr_item *items, size_t count, size_t capacity, hr_list *chunks);

/* The part of `item` within `chunk`, which may be empty. With a pattern, only `size` is not that of the whole. */
hr_item hr_chunk_piece(const hr_chunk *chunk, const hr_item *item);

#endif
