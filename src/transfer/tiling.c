#include "transfer/tiling.h"

#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/streaming.h"

hr_status hr_rows_extent(size_t width, size_t rows, size_t pitch, const char *side, size_t *extent) {
    if (pitch < width) {
        return hr_fail(HR_INVALID_ARGUMENT, "the %s pitch, %zu, is less than the width, %zu", side, pitch, width);
    }
    if (!hr_multiply(rows - 1, pitch, extent) || !hr_add(*extent, width, extent)) {
        return hr_fail(HR_INVALID_ARGUMENT, "%zu rows with a %s pitch of %zu overflow", rows, side, pitch);
    }
    return HR_OK;
}

hr_tiling hr_tiling_make(const hr_tile *whole, size_t limit, size_t pitch) {
    hr_rows shape = whole->shape;
    hr_tiling tiling = {
        .whole = *whole, .width = hr_min(shape.width, limit), .across = hr_divide_up(shape.width, limit)};

    tiling.rows = (limit - tiling.width) / pitch + 1;
    tiling.count = tiling.across * hr_divide_up(shape.rows, tiling.rows);
    return tiling;
}

hr_tile hr_tiling_at(const hr_tiling *tiling, size_t index) {
    hr_tile tile = tiling->whole;
    size_t row = index / tiling->across * tiling->rows;
    size_t column = index % tiling->across * tiling->width;

    tile.host += row * tile.shape.host_pitch + column;
    tile.device += row * tile.shape.device_pitch + column;
    tile.shape.width = hr_min(tiling->width, tile.shape.width - column);
    tile.shape.rows = hr_min(tiling->rows, tile.shape.rows - row);
    return tile;
}

hr_tile hr_tile_in_slot(hr_tile tile, char *slot) {
    tile.host = slot;
    tile.shape.host_pitch = tile.shape.width;
    return tile;
}

/* From here up a tile no longer fits in a core's own cache. Measured on an H100: uploads in smaller tiles are up to
 * twice as fast with streaming stores, probably as the GPU is slow to read from that cache, and those in larger ones
 * are slower. Unpacking is the reverse: only a download of large tiles is not worth keeping in the caches. */
static bool is_large(const hr_tile *tile) { return tile->shape.width * tile->shape.rows >= 2 * HR_MIB; }

static void copy_rows(char *to, size_t to_pitch, const char *from, size_t from_pitch, hr_rows shape, bool streaming) {
    for (size_t row = 0; row < shape.rows; row++) {
        if (streaming) {
            hr_copy_streaming(to + row * to_pitch, from + row * from_pitch, shape.width);
        } else {
            memcpy(to + row * to_pitch, from + row * from_pitch, shape.width);
        }
    }
}

void hr_tile_pack(const hr_tile *tile, char *slot) {
    copy_rows(slot, tile->shape.width, tile->host, tile->shape.host_pitch, tile->shape, !is_large(tile));
}

void hr_tile_unpack(const hr_tile *tile, const char *slot) {
    copy_rows(tile->host, tile->shape.host_pitch, slot, tile->shape.width, tile->shape, is_large(tile));
}
