/* Cutting a copy, plain or strided, into windows or chunks. */
#ifndef HR_TRANSFER_TILING_H
#define HR_TRANSFER_TILING_H

#include "driver/driver.h"

/* The bytes from the first of `rows` rows to the end of the last. Neither `width` nor `rows` is 0, and `side` names the
 * pitch in a refusal. */
hr_status hr_rows_extent(size_t width, size_t rows, size_t pitch, const char *side, size_t *extent);

typedef struct hr_tiling {
    hr_tile whole;
    size_t width;  /* of a full tile */
    size_t rows;   /* of a full tile */
    size_t across; /* tiles in one row */
    size_t count;
} hr_tiling;

/* Tiles that each cover at most `limit` bytes when their rows lie `pitch` apart. The last is exact. */
hr_tiling hr_tiling_make(const hr_tile *whole, size_t limit, size_t pitch);

hr_tile hr_tiling_at(const hr_tiling *tiling, size_t index);

/* The same tile with its host side packed, row after row, in `slot`. */
hr_tile hr_tile_in_slot(hr_tile tile, char *slot);

/* Move the rows between the tile's host side and a slot. */
void hr_tile_pack(const hr_tile *tile, char *slot);
void hr_tile_unpack(const hr_tile *tile, const char *slot);

#endif
