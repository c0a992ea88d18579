#include "transfer/shares.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_file.h"

typedef struct hr_shared_slot {
    hr_slot *slot;
    uint64_t taken; /* a bit for each share */
    struct hr_shared_slot *next;
} shared_slot;

void hr_shares_init(hr_shares *shares, hr_device *device, hr_pool *pool, size_t sharers) {
    *shares = (hr_shares){.device = device, .pool = pool, .sharers = sharers};
    hr_mutex_init(&shares->lock);
}

void hr_shares_destroy(hr_shares *shares) { hr_mutex_destroy(&shares->lock); }

static hr_status add_slot(hr_shares *shares) {
    shared_slot *added = calloc(1, sizeof *added);

    if (!added) return hr_fail_memory("a slot");
    added->slot = hr_pool_lease_staging(shares->pool);
    hr_status status = added->slot ? HR_OK : hr_pool_lease_pageable(shares->pool, &added->slot);
    if (status != HR_OK) {
        free(added);
        return status;
    }
    added->next = shares->slots;
    shares->slots = added;
    return HR_OK;
}

static hr_status take(hr_shares *shares, hr_share *out) {
    size_t size = hr_round_down(shares->device->policy.chunk_size / shares->sharers, HR_DIRECT_ALIGNMENT);
    shared_slot *from = shares->slots;

    while (from && (size_t)__builtin_popcountll(from->taken) == shares->sharers) from = from->next;
    if (!from) {
        HR_TRY(add_slot(shares));
        from = shares->slots;
    }
    size_t place = (size_t)__builtin_ctzll(~from->taken);
    *out = (hr_share){.host = from->slot->host + place * size,
                      .pinned = from->slot->is_pinned,
                      .slot = from,
                      .bit = UINT64_C(1) << place};
    from->taken |= out->bit;
    return HR_OK;
}

hr_status hr_share_take(hr_shares *shares, hr_share *out) {
    hr_lock(&shares->lock);
    hr_status status = take(shares, out);
    hr_unlock(&shares->lock);
    return status == HR_OK ? shares->device->driver->event_create(&out->event) : status;
}

void hr_share_return(hr_shares *shares, hr_share *share) {
    shared_slot **link = &shares->slots;
    shared_slot *from = share->slot;
    hr_entry entry;

    if (!from) return;
    if (share->event && hr_device_enter(shares->device, &entry) == HR_OK) {
        shares->device->driver->event_destroy(share->event);
        hr_device_leave(shares->device, &entry);
    }
    hr_lock(&shares->lock);
    bool was_last = (from->taken &= ~share->bit) == 0;
    while (was_last && *link != from) link = &(*link)->next;
    if (was_last) *link = from->next;
    hr_unlock(&shares->lock);
    *share = (hr_share){0};
    if (!was_last) return;
    hr_pool_return(shares->pool, from->slot);
    free(from);
}
