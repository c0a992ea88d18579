/* Defaults, overrides and the choices that follow from traits alone. */
#include "policy/policy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_environment.h"

/* Measured on an H100: see docs/performance.md. */
enum { DEFAULT_THREADS = 15, READERS = 32 };
static const size_t default_pinned_limit = 128 * HR_MIB;
static const size_t default_staging_threshold = 2 * HR_MIB;

/* Over a link, a slot is as large as a server core's own cache. */
static size_t default_chunk_size(const hr_traits *traits) {
    return traits->integrated || traits->host_addressable ? 4 * HR_MIB : 2 * HR_MIB;
}

static bool settle_switch(hr_switch *setting, bool fallback) {
    if (*setting == HR_DEFAULT) *setting = fallback ? HR_ON : HR_OFF;
    return *setting == HR_ON;
}

static uint64_t settle(uint64_t *setting, uint64_t fallback) {
    if (*setting == 0) *setting = fallback;
    return *setting;
}

static hr_traits settle_traits(const hr_traits *reported, hr_settings *settings) {
    bool can_pin = !settle_switch(&settings->no_pinned, false) && reported->can_pin;
    bool integrated = settle_switch(&settings->integrated, reported->integrated);
    /* A device that only the settings call integrated gets the policy of the worst such device. */
    bool misses_pages = integrated == reported->integrated ? reported->misses_pages : integrated;

    return (hr_traits){
        .integrated = integrated,
        .misses_pages = settle_switch(&settings->misses_pages, misses_pages),
        .host_addressable = reported->host_addressable,
        .can_pin = can_pin,
        .can_map_host = settle_switch(&settings->can_map_host, reported->can_map_host) && can_pin,
        .managed_memory = settle_switch(&settings->managed_memory, reported->managed_memory),
        .host_page_tables = settle_switch(&settings->host_page_tables, reported->host_page_tables),
        .multiprocessors = settle(&settings->multiprocessors, reported->multiprocessors),
        .warp_size = settle(&settings->warp_size, reported->warp_size),
        .max_block_threads = settle(&settings->max_block_threads, reported->max_block_threads),
        .max_grid_x = settle(&settings->max_grid_x, reported->max_grid_x),
        .max_grid_y = settle(&settings->max_grid_y, reported->max_grid_y),
        .max_grid_z = settle(&settings->max_grid_z, reported->max_grid_z),
        .max_launch_threads = settle(&settings->max_launch_threads, reported->max_launch_threads),
    };
}

/* NVIDIA advises 32 MiB from Hopper on and 4 MiB before it. AMD's figures are the larger of those that PyTorch gives
 * hipBLAS and hipBLASLt, as one workspace may serve both. */
static size_t default_workspace_size(const char *architecture) {
    if (strncmp(architecture, "sm_", 3) == 0) return (strtol(architecture + 3, NULL, 10) >= 90 ? 32 : 4) * HR_MIB;
    if (strncmp(architecture, "gfx94", 5) == 0 || strncmp(architecture, "gfx95", 5) == 0) return 128 * HR_MIB;
    return (strncmp(architecture, "gfx", 3) == 0 ? 76 : 4) * HR_MIB;
}

static void settle_cache_dir(const char **setting, char out[HR_SETTING_TEXT_SIZE]) {
    char caches[HR_SETTING_TEXT_SIZE];
    int length = 0;

    if (*setting) {
        length = snprintf(out, HR_SETTING_TEXT_SIZE, "%s", *setting);
    } else if (hr_user_cache_folder(caches, sizeof caches)) {
        length = snprintf(out, HR_SETTING_TEXT_SIZE, "%s/headrace", caches);
    }
    if (length <= 0 || length >= HR_SETTING_TEXT_SIZE) out[0] = '\0';
    *setting = out;
}

hr_status hr_policy_make(const hr_traits *reported, const char *architecture, size_t cpus, hr_settings *settings,
                         hr_policy *out) {
    hr_traits traits = settle_traits(reported, settings);
    size_t limit = settle(&settings->pinned_limit, default_pinned_limit);
    /* Under a low limit, several small slots beat one large one. */
    size_t fitting_chunk =
        hr_clamp(hr_round_down(limit / 8, HR_CHUNK_UNIT), HR_CHUNK_UNIT, default_chunk_size(&traits));

    *out = (hr_policy){
        .traits = traits,
        .managed = settle_switch(&settings->unified_memory, false),
        .log = settle_switch(&settings->log, false),
        .threads = settle(&settings->threads, hr_min(cpus, DEFAULT_THREADS)),
        .chunk_size = settle(&settings->chunk_size, fitting_chunk),
        .staging_threshold = settle(&settings->staging_threshold, default_staging_threshold),
        .no_batches = settle_switch(&settings->no_batches, false),
        .no_page_cache = settle_switch(&settings->no_page_cache, false),
        .ring_copy = settle_switch(&settings->ring_copy, false),
        .unified_workspace = settle_switch(&settings->unified_workspace, false),
        .workspace_size = settle(&settings->workspace_size, default_workspace_size(architecture)),
    };
    settle_cache_dir(&settings->cache_dir, out->cache_dir);
    out->readers = hr_max(out->threads, READERS);
    out->most_slots = limit / out->chunk_size;

    if (out->most_slots == 0) {
        return hr_fail(HR_INVALID_ARGUMENT, "HEADRACE_PINNED_LIMIT (%zu) is less than HEADRACE_CHUNK_SIZE (%zu)", limit,
                       out->chunk_size);
    }
    if (out->managed && !out->traits.managed_memory) {
        return hr_fail(HR_UNSUPPORTED, "HEADRACE_UNIFIED_MEMORY is on, but the device has no managed memory");
    }
    return HR_OK;
}

/* Missed pages are known on some integrated devices only, but none of the others is known to be free of them. */
bool hr_policy_prefers_bounce(const hr_policy *policy) {
    return policy->traits.integrated || policy->traits.misses_pages;
}

bool hr_policy_pins_in_place(const hr_policy *policy) {
    return !hr_policy_prefers_bounce(policy) && !policy->traits.host_page_tables && !policy->traits.host_addressable;
}

/* Registering may lock nothing on an integrated device, so its driver could miss pages there too. */
bool hr_policy_trusts_registered(const hr_policy *policy, hr_direction direction) {
    return direction == HR_UPLOAD || !hr_policy_prefers_bounce(policy);
}
