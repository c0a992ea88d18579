/* The shape of a launch, from the work and the device's limits. headrace/kernel.h has the public functions. */
#ifndef HR_POLICY_GEOMETRY_H
#define HR_POLICY_GEOMETRY_H

#include "headrace/kernel.h"

/* The block of a launch that names none, for a kernel that can have at most `kernel_limit` threads in one. */
uint64_t hr_default_block(const hr_traits *traits, uint64_t kernel_limit);

static inline bool hr_geometry_is_empty(const hr_geometry *geometry) {
    return geometry->grid[0] == 0 || geometry->grid[1] == 0 || geometry->grid[2] == 0;
}

/* Of a geometry that has passed its check. */
static inline uint64_t hr_block_threads(const hr_geometry *geometry) {
    return geometry->block[0] * geometry->block[1] * geometry->block[2];
}

#endif
