/* Pinned host memory: getting it, counting it and recognising it. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "device/capture.h"
#include "device/footprint.h"
#include "device/memory.h"

struct hr_pinned {
    hr_pinned_block block;
    hr_device *device; /* a reference */
    bool adopted;      /* the block is the caller's, and in no account */
};

static hr_status check_allowed(const hr_device *device) {
    if (device->policy.traits.can_pin) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%s: pinned host memory is forbidden by HEADRACE_NO_PINNED", device->name);
}

typedef struct clearing {
    char *pages;
    size_t size;
    atomic_size_t taken;
} clearing;

static void clear_pages(void *argument) {
    clearing *self = argument;
    const size_t page = hr_page_size();

    for (size_t at; (at = atomic_fetch_add(&self->taken, HR_HUGE_PAGE)) < self->size;) {
        for (size_t end = hr_min(at + HR_HUGE_PAGE, self->size); at < end; at += page)
            ((volatile char *)self->pages)[at] = 0;
    }
}

/* Faults the pages in on `threads` workers, or with fewer than two on this thread. */
static void clear(hr_device *device, clearing job, size_t threads) {
    hr_crew crew;

    hr_crew_init(&crew, &device->workers, clear_pages, &job);
    for (size_t i = 0; threads > 1 && i < threads && hr_crew_hire(&crew);) i++;
    hr_crew_finish(&crew);
    clear_pages(&job);
}

/* Pinning our own huge pages costs half of what the driver's allocation does, and the page faults happen outside
 * the driver's lock, so many threads can take them at once. */
static hr_status pin_in_place(hr_device *device, size_t size, size_t threads, void **host) {
    *host = hr_pages_allocate(size);
    if (!*host) return hr_fail_memory("a pinned buffer");
    hr_pages_prepare_for_pinning(*host, size);
    clear(device, (clearing){.pages = *host, .size = size}, threads);

    hr_status status = device->driver->pin(*host, size);
    if (status != HR_OK) hr_pages_free(*host, size);
    return status;
}

static hr_status create_block(hr_device *device, size_t size, size_t threads, bool in_place, hr_pinned_block *out) {
    void *host = NULL;

    HR_TRY(check_allowed(device));
    if (size == 0) return HR_OK;
    in_place = in_place && pin_in_place(device, size, threads, &host) == HR_OK;
    if (!in_place) HR_TRY(device->driver->allocate_pinned(size, &host));
    *out = (hr_pinned_block){.host = host, .size = size, .in_place = in_place};

    hr_lock(hr_state_lock());
    device->usage.pinned += size;
    device->usage.pinned_peak = hr_max(device->usage.pinned_peak, device->usage.pinned);
    hr_unlock(hr_state_lock());
    return HR_OK;
}

hr_status hr_pinned_block_create(hr_device *device, size_t size, size_t threads, hr_pinned_block *out) {
    return create_block(device, size, threads, hr_policy_pins_in_place(&device->policy), out);
}

void hr_pinned_block_destroy(hr_device *device, hr_pinned_block *block) {
    hr_entry entry;

    if (block->host && hr_device_enter_to_free(device, &entry)) {
        if (block->in_place) {
            device->driver->unpin(block->host);
            hr_pages_free(block->host, block->size);
        } else {
            device->driver->free_pinned(block->host, block->size);
        }
        hr_device_leave(device, &entry);
    } else if (block->in_place && device->abandoned) {
        hr_pages_free(block->host, block->size); /* the pin ended with the context */
    }
    hr_lock(hr_state_lock());
    device->usage.pinned -= block->size;
    hr_unlock(hr_state_lock());
    *block = (hr_pinned_block){0};
}

hr_status hr_pinned_create(hr_device *device, size_t size, hr_pinned **out) {
    hr_status status;

    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    HR_TRY(hr_capture_forbid("an allocation", "create the pinned memory before the capture begins"));

    hr_pinned *pinned = calloc(1, sizeof *pinned);
    if (!pinned) return hr_fail_memory("a pinned buffer");
    /* Always the driver's allocation: a caller may hand the address to a kernel, and registered memory can have
     * another address on the device. */
    HR_ON_DEVICE(status, device, create_block(device, size, 1, false, &pinned->block));
    if (status != HR_OK) {
        free(pinned);
        return status;
    }
    pinned->device = hr_device_retain(device);
    *out = pinned;
    return HR_OK;
}

hr_status hr_pinned_adopt(hr_device *device, void *host, size_t size, hr_pinned **out) {
    hr_status status;

    if (out) *out = NULL;
    if (!device || !host || !out) return hr_fail_null(!device ? "device" : !host ? "host" : "out");
    if (size == 0 || !hr_fits((uintptr_t)host, size, UINTPTR_MAX))
        return hr_fail(HR_INVALID_ARGUMENT, "%zu bytes at %p are no range to adopt", size, host);

    hr_pinned *pinned = malloc(sizeof *pinned);
    if (!pinned) return hr_fail_memory("a pinned buffer");
    HR_ON_DEVICE(status, device, device->driver->adopt(host, size, device->policy.traits.misses_pages));
    if (status != HR_OK) {
        free(pinned);
        return status;
    }
    *pinned = (hr_pinned){.block = {.host = host, .size = size}, .device = hr_device_retain(device), .adopted = true};
    *out = pinned;
    return HR_OK;
}

void hr_pinned_destroy(hr_pinned *pinned) {
    if (!pinned) return;
    hr_footprints_forget(pinned->block.host, pinned->block.size);
    if (pinned->adopted) {
        pinned->device->driver->disown(pinned->block.host);
    } else {
        hr_pinned_block_destroy(pinned->device, &pinned->block);
    }
    hr_device_release(pinned->device);
    free(pinned);
}

void *hr_pinned_data(const hr_pinned *pinned) { return pinned ? pinned->block.host : NULL; }

hr_status hr_host_is_pinned(hr_device *device, hr_direction direction, const void *host, size_t size, bool must_know,
                            bool *pinned) {
    hr_memory_kind kind = device->driver->classify(host, size);

    if (kind == HR_MEMORY_UNANSWERED && must_know) return hr_fail(HR_DRIVER_ERROR, HR_UNANSWERED_MESSAGE, host);
    if (kind == HR_MEMORY_DEVICE) {
        return hr_fail(HR_INVALID_ARGUMENT, "%p is device memory, where host memory was expected", host);
    }
    *pinned = kind == HR_MEMORY_PINNED ||
              (kind == HR_MEMORY_REGISTERED && hr_policy_trusts_registered(&device->policy, direction));
    return HR_OK;
}
