#include "transfer/tiling.h"

#include <string.h>

#include "base/checked.h"
#include "base/streaming.h"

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

void hr_tile_pack(const hr_tile *tile, char *slot) {
    for (size_t row = 0; row < tile->shape.rows; row++) {
        hr_copy_streaming(slot + row * tile->shape.width, tile->host + row * tile->shape.host_pitch, tile->shape.width);
    }
}

void hr_tile_unpack(const hr_tile *tile, const char *slot, bool streaming) {
    for (size_t row = 0; row < tile->shape.rows; row++) {
        char *to = tile->host + row * tile->shape.host_pitch;
        const char *from = slot + row * tile->shape.width;

        if (streaming) {
            hr_copy_streaming(to, from, tile->shape.width);
        } else {
            memcpy(to, from, tile->shape.width);
        }
    }
}
