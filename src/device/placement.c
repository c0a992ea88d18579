#include "device/placement.h"

#include "base/error.h"
#include "policy/placement.h"

static hr_guarded_range *ranges; /* guarded by the state lock */
static atomic_size_t range_count;

void hr_placement_guard(hr_guarded_range *range) {
    hr_lock(hr_state_lock());
    range->next = ranges;
    ranges = range;
    range_count++;
    hr_unlock(hr_state_lock());
}

void hr_placement_unguard(hr_guarded_range *range) {
    hr_guarded_range **link = &ranges;

    hr_lock(hr_state_lock());
    while (*link && *link != range) link = &(*link)->next;
    if (*link) {
        *link = range->next;
        range_count--;
    }
    hr_unlock(hr_state_lock());
}

static hr_guarded_range *guard_of(const void *address) {
    if (range_count == 0) return NULL;

    hr_lock(hr_state_lock());
    hr_guarded_range *range = ranges;
    while (range && (uintptr_t)address - (uintptr_t)range->start >= range->size) range = range->next;
    hr_unlock(hr_state_lock());
    return range;
}

static hr_placement placement_of(hr_memory_kind kind) {
    switch (kind) {
    case HR_MEMORY_DEVICE: return HR_IN_DEVICE_MEMORY;
    case HR_MEMORY_MANAGED: return HR_IN_MANAGED_MEMORY;
    case HR_MEMORY_PINNED:
    case HR_MEMORY_REGISTERED: return HR_IN_PINNED_MEMORY;
    case HR_MEMORY_PAGEABLE:
    case HR_MEMORY_UNANSWERED: break;
    }
    return HR_IN_PAGEABLE_MEMORY;
}

hr_status hr_placement_check(const hr_device *device, hr_placement placement) {
    if (!device) return hr_fail_null("device");
    if ((unsigned)placement > HR_IN_RING_SLOT)
        return hr_fail(HR_INVALID_ARGUMENT, "%d is no placement", (int)placement);

    const char *objection = hr_placement_objection(&device->policy.traits, placement);
    return objection ? hr_fail(HR_UNSUPPORTED, "%s", objection) : HR_OK;
}

static hr_status admit(const hr_stream *stream, const hr_capture_state *capture, hr_span span, bool for_kernel) {
    const hr_device *device = stream->device;

    if (span.size == 0) return HR_OK;
    hr_guarded_range *range = guard_of(span.address);
    if (range) return range->admit(range, capture, span);
    HR_TRY(hr_capture_note(capture, span.address));
    if (device->policy.traits.host_addressable) return HR_OK;

    hr_memory_kind kind = device->driver->classify(span.address, span.size);
    if (kind == HR_MEMORY_UNANSWERED) {
        return hr_fail(HR_DRIVER_ERROR,
                       "the driver cannot say what memory is at %p; an earlier kernel may have faulted", span.address);
    }
    HR_TRY(hr_placement_check(device, placement_of(kind)));
    if (!for_kernel || kind != HR_MEMORY_REGISTERED || device->policy.traits.host_page_tables ||
        device->driver->keeps_address(span.address))
        return HR_OK;
    return hr_fail(HR_UNSUPPORTED,
                   "the registered memory at %p has another address on the device; pass that one, or use memory from "
                   "hr_pinned_create()",
                   span.address);
}

hr_status hr_placement_admit(const hr_stream *stream, const hr_capture_state *capture, hr_span span) {
    return admit(stream, capture, span, true);
}

hr_status hr_placement_admit_copy(const hr_stream *stream, const hr_capture_state *capture, hr_span span) {
    return admit(stream, capture, span, false);
}
