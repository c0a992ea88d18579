/* Device buffers, spans and the memory account. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "device/capture.h"
#include "device/footprint.h"
#include "device/memory.h"

struct hr_buffer {
    hr_span span; /* owns its memory and a reference to its device */
};

static hr_status allocate(hr_device *device, size_t size, void **address) {
    if (size == 0) return HR_OK;

    hr_status status = device->driver->allocate(size, device->policy.managed, address);
    if (status != HR_OK) return hr_fail(status, "%s: %s", device->name, hr_last_error());
    hr_lock(hr_state_lock());
    device->usage.device += size;
    device->usage.device_peak = hr_max(device->usage.device_peak, device->usage.device);
    hr_unlock(hr_state_lock());
    return HR_OK;
}

hr_status hr_buffer_create_internal(hr_device *device, size_t size, hr_buffer **out) {
    hr_status status;

    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");

    hr_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) return hr_fail_memory("a buffer");
    HR_ON_DEVICE(status, device, allocate(device, size, &buffer->span.address));
    if (status != HR_OK) {
        free(buffer);
        return status;
    }
    buffer->span.size = size;
    buffer->span.device = hr_device_retain(device);
    *out = buffer;
    return HR_OK;
}

hr_status hr_buffer_create(hr_device *device, size_t size, hr_buffer **out) {
    if (out) *out = NULL;
    HR_TRY(hr_capture_forbid("an allocation", "create the buffer before the capture begins"));
    return hr_buffer_create_internal(device, size, out);
}

void hr_buffer_destroy(hr_buffer *buffer) {
    hr_entry entry;

    if (!buffer) return;
    hr_device *device = buffer->span.device;
    hr_footprints_forget(buffer->span.address, buffer->span.size);
    if (buffer->span.size > 0 && hr_device_enter_to_free(device, &entry)) {
        device->driver->free(buffer->span.address, buffer->span.size);
        hr_device_leave(device, &entry);
    }
    hr_lock(hr_state_lock());
    device->usage.device -= buffer->span.size;
    hr_unlock(hr_state_lock());
    hr_device_release(device);
    free(buffer);
}

hr_span hr_buffer_span(const hr_buffer *buffer) { return buffer ? buffer->span : (hr_span){0}; }

hr_status hr_span_check(hr_span span, size_t size) {
    if (!span.device) return hr_fail_null("the span's device");
    if (!span.address && span.size > 0) return hr_fail_null("the span's address");
    if (!hr_fits((uintptr_t)span.address, span.size, UINTPTR_MAX)) {
        return hr_fail(HR_INVALID_ARGUMENT, "a span of %zu bytes at %p leaves the address space", span.size,
                       span.address);
    }
    if (size > span.size) return hr_fail(HR_INVALID_ARGUMENT, "%zu bytes do not fit in a span of %zu", size, span.size);
    return HR_OK;
}

hr_status hr_span_check_known(hr_span span, size_t size) {
    const hr_device *device = span.device;
    const char *first = span.address;

    /* These devices can use any host address, which their drivers do not know. */
    if (size == 0 || device->policy.traits.host_addressable || device->policy.traits.host_page_tables) return HR_OK;
    if (device->driver->classify(first, 1) == HR_MEMORY_PAGEABLE ||
        device->driver->classify(first + size - 1, 1) == HR_MEMORY_PAGEABLE) {
        return hr_fail(HR_INVALID_ARGUMENT, "the %zu bytes at %p are not all memory of %s", size, span.address,
                       device->name);
    }
    return HR_OK;
}

hr_status hr_span_slice(hr_span span, size_t offset, size_t size, hr_span *out) {
    if (!out) return hr_fail_null("out");
    *out = (hr_span){0};
    HR_TRY(hr_span_check(span, 0));
    if (!hr_fits(offset, size, span.size)) {
        return hr_fail(HR_INVALID_ARGUMENT, "%zu bytes from offset %zu leave a span of %zu", size, offset, span.size);
    }
    *out =
        (hr_span){.address = span.address ? (char *)span.address + offset : NULL, .size = size, .device = span.device};
    return HR_OK;
}

hr_status hr_device_usage(hr_device *device, hr_memory_usage *out) {
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    HR_TRY(hr_sized_check(out, "hr_memory_usage"));
    hr_lock(hr_state_lock());
    hr_sized_write(out, &device->usage, sizeof device->usage);
    hr_unlock(hr_state_lock());
    return HR_OK;
}

hr_status hr_device_free_memory(hr_device *device, uint64_t *out) {
    hr_status status;

    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    *out = 0;
    HR_ON_DEVICE(status, device, device->driver->free_memory(out));
    return status;
}
