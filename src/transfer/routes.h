/* The routes of a copy that has been checked and is not empty. All run between enter and leave. */
#ifndef HR_TRANSFER_ROUTES_H
#define HR_TRANSFER_ROUTES_H

#include "device/stream.h"
#include "transfer/tiling.h"

typedef struct hr_copy {
    hr_device *device;
    hr_direction direction;
    hr_tile whole;
    hr_stream *stream; /* the caller's, or NULL */
    bool asynchronous;
    bool after_default_stream; /* only with no stream */
} hr_copy;

/* The driver gets the caller's memory, at most `window` bytes of it in one call. */
hr_status hr_copy_by_driver(const hr_copy *copy, size_t window);

/* One driver copy on the legacy stream, which is not barred, and a wait for it. */
hr_status hr_copy_on_default_stream(const hr_copy *copy);

/* These two ignore the caller's stream, and block. `*pinned` is false, and nothing has moved, if there was no bounce.
 */
hr_status hr_copy_by_bounce(const hr_copy *copy, bool *pinned);

typedef struct hr_staged_tile {
    hr_tile whole;
    hr_tiling chunks; /* this and what follows are the route's to fill */
    size_t first_chunk;
} hr_staged_tile;

/* One run of the pipeline for tiles of `size` bytes in all.
 * `*moved` is false, and nothing has moved, if no pinned slot could be had. */
hr_status hr_copy_by_staging(hr_device *device, hr_direction direction, hr_staged_tile *tiles, size_t count,
                             size_t size, bool *moved);

#endif
