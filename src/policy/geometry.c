/* Clamping a launch to a device's limits, and refusing one that passes them. */
#include "policy/geometry.h"

#include <inttypes.h>

#include "base/checked.h"
#include "base/error.h"

/* No trait gives the depth of a block. This is CUDA's limit, kept everywhere so that what runs here runs there. */
enum { DEFAULT_BLOCK = 256, MOST_BLOCK_Z = 64 };

/* The vendors take 32 bits for each number, whatever an override says. */
static uint64_t narrow(uint64_t limit) { return hr_min(limit, UINT32_MAX); }

uint64_t hr_default_block(const hr_traits *traits, uint64_t kernel_limit) {
    uint64_t device_limit = hr_min(traits->max_block_threads, traits->max_launch_threads);

    return hr_clamp(hr_min(device_limit, kernel_limit), 1, DEFAULT_BLOCK);
}

static hr_status check_block(const hr_traits *traits, const uint64_t block[3]) {
    uint64_t threads = 0;

    if (block[0] == 0 || block[1] == 0 || block[2] == 0)
        return hr_fail(HR_INVALID_ARGUMENT, "a block has a dimension of 0; set an unused one to 1");
    if (!hr_multiply(block[0], block[1], &threads) || !hr_multiply(threads, block[2], &threads) ||
        threads > narrow(traits->max_block_threads)) {
        return hr_fail(HR_INVALID_ARGUMENT,
                       "a block of %" PRIu64 " x %" PRIu64 " x %" PRIu64 " threads passes max_block_threads (%" PRIu64
                       ")",
                       block[0], block[1], block[2], narrow(traits->max_block_threads));
    }
    if (block[2] <= MOST_BLOCK_Z) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "a block of %" PRIu64 " threads in z passes the limit of %d", block[2],
                   MOST_BLOCK_Z);
}

static hr_status check_axis(const hr_traits *traits, char axis, uint64_t grid, uint64_t block, uint64_t most_blocks) {
    if (grid > most_blocks) {
        return hr_fail(HR_INVALID_ARGUMENT,
                       "a grid of %" PRIu64 " blocks in %c passes max_grid_%c (%" PRIu64
                       "); launch fewer, and stride over the rest",
                       grid, axis, axis, most_blocks);
    }
    if (grid * block <= traits->max_launch_threads) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "%" PRIu64 " blocks of %" PRIu64 " threads in %c pass max_launch_threads (%" PRIu64
                   "); launch fewer, and stride over the rest",
                   grid, block, axis, traits->max_launch_threads);
}

hr_status hr_geometry_check(const hr_traits *traits, const hr_geometry *geometry) {
    if (!traits || !geometry) return hr_fail_null(!traits ? "traits" : "geometry");
    const uint64_t most_blocks[] = {traits->max_grid_x, traits->max_grid_y, traits->max_grid_z};

    HR_TRY(check_block(traits, geometry->block));
    for (size_t i = 0; i < HR_COUNT(most_blocks); i++)
        HR_TRY(check_axis(traits, "xyz"[i], geometry -> grid[i], geometry -> block[i], narrow(most_blocks[i])));
    if (geometry->shared_bytes <= INT32_MAX) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "no block can have %" PRIu64 " bytes of shared memory", geometry->shared_bytes);
}

hr_status hr_geometry_for(const hr_traits *traits, uint64_t items, uint64_t block_threads, hr_geometry *out) {
    if (out) *out = (hr_geometry){0};
    if (!traits || !out) return hr_fail_null(!traits ? "traits" : "out");
    uint64_t block = block_threads ? block_threads : hr_default_block(traits, UINT64_MAX);
    hr_geometry geometry = {.grid = {1, 1, 1}, .block = {block, 1, 1}};

    /* Past this, a thread's last stride could wrap round to the first items. */
    if (items > INT64_MAX) return hr_fail(HR_INVALID_ARGUMENT, "%" PRIu64 " items are more than 2^63 - 1", items);
    HR_TRY(hr_geometry_check(traits, &geometry));
    uint64_t most_blocks = hr_min(narrow(traits->max_grid_x), hr_min(traits->max_launch_threads, INT64_MAX) / block);
    geometry.grid[0] = hr_min(hr_divide_up(items, block), most_blocks);
    *out = geometry;
    return HR_OK;
}
