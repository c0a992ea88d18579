#include "compute/store.h"

#include "base/error.h"
#include "base/sized.h"

hr_status hr_device_set_allocator(hr_device *device, const hr_allocator *allocator) {
    hr_allocator ours;

    if (!device) return hr_fail_null("device");
    HR_TRY(hr_sized_read(allocator, "hr_allocator", &ours, sizeof ours));
    if (!ours.allocate != !ours.release || !ours.allocate_pinned != !ours.release_pinned)
        return hr_fail(HR_INVALID_ARGUMENT, "the allocator has one function of a pair without the other");
    hr_lock(hr_state_lock());
    device->allocator = ours;
    hr_unlock(hr_state_lock());
    return HR_OK;
}

static hr_allocator allocator_of(const hr_device *device) {
    hr_lock(hr_state_lock());
    hr_allocator allocator = device->allocator;
    hr_unlock(hr_state_lock());
    return allocator;
}

static hr_status check_given(hr_span span) {
    if (!span.address) return hr_fail(HR_OUT_OF_MEMORY, "it has no room");
    if ((uintptr_t)span.address % HR_ALIGNMENT == 0) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%p is no multiple of %d", span.address, HR_ALIGNMENT);
}

static hr_status check_device_memory(hr_span span) {
    const hr_device *device = span.device;

    HR_TRY(check_given(span));
    if (device->policy.traits.host_addressable) return HR_OK;
    hr_memory_kind kind = device->driver->classify(span.address, span.size);
    if (kind == HR_MEMORY_UNANSWERED) return hr_fail(HR_DRIVER_ERROR, HR_UNANSWERED_MESSAGE, span.address);
    if (kind == HR_MEMORY_DEVICE || kind == HR_MEMORY_MANAGED) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%p is not memory of %s", span.address, device->name);
}

static hr_status adopt(hr_store *store, bool for_kernels) {
    hr_device *device = store->span.device;
    const hr_traits *traits = &device->policy.traits;

    HR_TRY(check_given(store->span));
    if (device->driver->classify(store->span.address, store->span.size) != HR_MEMORY_PINNED)
        HR_TRY(hr_pinned_adopt(device, store->span.address, store->span.size, &store->adopted));
    if (!for_kernels || traits->host_addressable || traits->host_page_tables ||
        device->driver->keeps_address(store->span.address))
        return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%p has another address on the device", store->span.address);
}

static hr_status keep_if(hr_status status, hr_store *store) {
    if (status == HR_OK) return HR_OK;
    status = hr_fail(status, "your allocator was asked for %zu bytes, but %s", store->span.size, hr_last_error());
    hr_store_destroy(store);
    return status;
}

hr_status hr_store_create(hr_device *device, size_t size, hr_store *out) {
    hr_allocator from = allocator_of(device);

    *out = (hr_store){.release = from.release, .user = from.user};
    if (from.allocate) {
        out->span = (hr_span){from.allocate(from.user, size), size, device};
        return keep_if(check_device_memory(out->span), out);
    }
    HR_TRY(hr_buffer_create_internal(device, size, &out->buffer));
    out->span = hr_buffer_span(out->buffer);
    return HR_OK;
}

hr_status hr_store_create_pinned(hr_device *device, size_t size, bool for_kernels, hr_store *out) {
    hr_allocator from = allocator_of(device);

    *out = (hr_store){.release = from.release_pinned, .user = from.user};
    if (from.allocate_pinned) {
        out->span = (hr_span){from.allocate_pinned(from.user, size), size, device};
        return keep_if(adopt(out, for_kernels), out);
    }
    HR_TRY(hr_pinned_block_create(device, size, 1, &out->block));
    out->span = (hr_span){out->block.host, size, device};
    return HR_OK;
}

void hr_store_destroy(hr_store *store) {
    hr_span span = store->span;
    hr_message message;
    hr_entry entry;

    hr_buffer_destroy(store->buffer);
    if (store->block.host) hr_pinned_block_destroy(span.device, &store->block);
    hr_pinned_destroy(store->adopted);
    if (store->release && span.address && hr_device_enter_to_free(span.device, &entry)) {
        hr_message_save(&message);
        store->release(store->user, span.address, span.size);
        hr_message_restore(&message);
        hr_device_leave(span.device, &entry);
    }
    *store = (hr_store){0};
}
