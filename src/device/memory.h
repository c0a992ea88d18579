/* Checks on spans, and the one door to pinned memory. */
#ifndef HR_DEVICE_MEMORY_H
#define HR_DEVICE_MEMORY_H

#include "device/device.h"

/* That the span has a device and room for `size` bytes, by arithmetic alone. */
hr_status hr_span_check(hr_span span, size_t size);

/* That the driver knows both ends of the span's first `size` bytes. Between enter and leave. */
hr_status hr_span_check_known(hr_span span, size_t size);

/* hr_buffer_create() for the library's own needs, which a capturing thread may have too. */
hr_status hr_buffer_create_internal(hr_device *device, size_t size, hr_buffer **out);

typedef struct hr_pinned_block {
    char *host;
    size_t size;
    bool in_place; /* our own pages, registered, and not the driver's allocation */
} hr_pinned_block;

/* Every pinned byte comes from here, so the settings and the account hold for all of them. So many `threads` may
 * clear its pages. Between enter and leave. */
hr_status hr_pinned_block_create(hr_device *device, size_t size, size_t threads, hr_pinned_block *out);

/* Enters the device itself, and accepts a block that is all zero. */
void hr_pinned_block_destroy(hr_device *device, hr_pinned_block *block);

/* Whether a driver may be handed the range as pinned. Refuses device memory. If the driver cannot say, the range counts
 * as pageable unless the caller `must_know`. Between enter and leave. */
hr_status hr_host_is_pinned(hr_device *device, hr_direction direction, const void *host, size_t size, bool must_know,
                            bool *pinned);

#endif
