/* From ranges of files to chunks that each fill a slot with one read. */
#ifndef HR_LOAD_PLAN_H
#define HR_LOAD_PLAN_H

#include "base/os_file.h"
#include "load/view.h"

/* A tensor or a caller's range. */
typedef struct hr_item {
    size_t source;
    uint64_t offset;
    uint64_t size;        /* on the device */
    hr_pattern *pattern;  /* owned; NULL if it is the `size` bytes at `offset` */
    char *address;        /* on the device */
    uintptr_t allocation; /* that `address` lies in, or 0 if unknown; one copy cannot span two */
    size_t number;        /* the caller's, for the tensor or range */
} hr_item;

/* Bytes `begin` to `end` of one source, and the items that have bytes there, which do not overlap. An item with a
 * pattern has chunks to itself, in which `begin` and `end` count its bytes on the device. */
typedef struct hr_chunk {
    size_t source;
    uint64_t begin;
    uint64_t end;
    size_t first_item;
    size_t end_item;
} hr_chunk;

enum {
    /* Unwanted bytes between two items are read and dropped up to this many, to save a read. */
    HR_LARGEST_GAP = 16 * 1024,
    /* A piece and the gap before it are two parts of one read. */
    HR_MOST_PIECES = HR_IO_PARTS / 2,
};

/* `items` are sorted by source, then offset. A chunk's bytes fit in `capacity` both as they lie in the file and with
 * each piece padded to HR_ALIGNMENT. Free `*chunks` with free(). */
hr_status hr_plan_chunks(const hr_item *items, size_t count, size_t capacity, hr_chunk **chunks, size_t *chunk_count);

/* The part of `item` within `chunk`, which may be empty. With a pattern, `offset` stays that of the whole. */
hr_item hr_chunk_piece(const hr_chunk *chunk, const hr_item *item);

#endif
