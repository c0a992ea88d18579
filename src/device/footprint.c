#include "device/footprint.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"

/* Guarded by the state lock. */
struct hr_footprint {
    hr_footprint *next;
    uintptr_t *addresses; /* owned, distinct and in order */
    size_t count, capacity;
    _Atomic(const void *) freed; /* the first range that went */
};

static hr_footprint *footprints;

static hr_status check(void *object, hr_stream *stream) {
    const void *freed = ((hr_footprint *)object)->freed;

    (void)stream;
    if (!freed) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "the graph uses the memory at %p, which has been destroyed; capture it again with live memory",
                   freed);
}

static void retain(void *object) {
    hr_footprint *added = object;

    hr_lock(hr_state_lock());
    added->next = footprints;
    footprints = added;
    hr_unlock(hr_state_lock());
}

static void release(void *object) {
    hr_footprint *gone = object, **link = &footprints;

    hr_lock(hr_state_lock());
    while (*link != gone) link = &(*link)->next;
    *link = gone->next;
    hr_unlock(hr_state_lock());
    free(gone->addresses);
    free(gone);
}

hr_status hr_footprint_create(hr_capture *capture, hr_footprint **out) {
    static const hr_attachment_kind kind = {.before_launch = check, .retain = retain, .release = release};

    *out = calloc(1, sizeof **out);
    if (!*out) return hr_fail_memory("a capture");
    hr_status status = hr_capture_attach(capture, &kind, *out);
    if (status != HR_OK) free(*out);
    return status;
}

/* The place of the first address that is not below this one. */
static size_t place_of(const hr_footprint *footprint, uintptr_t address) {
    size_t low = 0;

    for (size_t high = footprint->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (footprint->addresses[middle] < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static bool insert(hr_footprint *footprint, uintptr_t address) {
    size_t at = place_of(footprint, address);

    if (at < footprint->count && footprint->addresses[at] == address) return true;
    if (footprint->count == footprint->capacity) {
        size_t capacity = hr_max(2 * footprint->capacity, 16);
        uintptr_t *grown = realloc(footprint->addresses, capacity * sizeof *grown);

        if (!grown) return false;
        footprint->addresses = grown;
        footprint->capacity = capacity;
    }
    memmove(&footprint->addresses[at + 1], &footprint->addresses[at], (footprint->count++ - at) * sizeof address);
    footprint->addresses[at] = address;
    return true;
}

hr_status hr_footprint_add(hr_footprint *footprint, const void *address) {
    hr_lock(hr_state_lock());
    bool inserted = insert(footprint, (uintptr_t)address);
    hr_unlock(hr_state_lock());
    return inserted ? HR_OK : hr_fail_memory("a capture");
}

void hr_footprints_forget(const void *start, size_t size) {
    hr_lock(hr_state_lock());
    for (hr_footprint *footprint = footprints; footprint; footprint = footprint->next) {
        size_t at = place_of(footprint, (uintptr_t)start);

        if (!footprint->freed && at < footprint->count && footprint->addresses[at] - (uintptr_t)start < size)
            footprint->freed = start;
    }
    hr_unlock(hr_state_lock());
}
