/* The pinned memory that our own drivers allocated, or that a host program vouched for. Neither vendor documents a
 * query that tells it from registered memory, which on some devices is not locked at all. Thread-safe. */
#ifndef HR_DRIVER_PINNED_RANGES_H
#define HR_DRIVER_PINNED_RANGES_H

#include "headrace/status.h"

/* `owner` tells the vendors apart: what one has pinned is pageable to the other. Sizes are never 0. */
hr_status hr_pinned_ranges_add(const void *owner, const void *start, size_t size);
/* The same, but it refuses a range that overlaps a known one. */
hr_status hr_pinned_ranges_adopt(const void *owner, const void *start, size_t size);
void hr_pinned_ranges_remove(const void *start);

/* Whether one of `owner`'s ranges holds all `size` bytes. */
bool hr_pinned_ranges_hold(const void *owner, const void *address, size_t size);

#endif
