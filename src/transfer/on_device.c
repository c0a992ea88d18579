/* Copies and fills whose bytes are all in spans. */
#include "base/checked.h"
#include "base/error.h"
#include "device/memory.h"
#include "device/placement.h"
#include "transfer/tiling.h"

/* Rows may interleave, as two columns of one matrix do. */
static bool overlaps(hr_span to, hr_span from, hr_device_rows shape) {
    uintptr_t written = (uintptr_t)to.address;
    uintptr_t read = (uintptr_t)from.address;
    const uintptr_t written_end = written + to.size;
    const uintptr_t read_end = read + from.size;

    if (written >= read_end || read >= written_end) return false;
    while (hr_max(written, read) - hr_min(written, read) >= shape.width) {
        if (written < read) {
            if (written + shape.width == written_end) return false;
            written += shape.to_pitch;
        } else {
            if (read + shape.width == read_end) return false;
            read += shape.from_pitch;
        }
    }
    return true;
}

/* Checks both spans, and cuts each to the bytes that its rows cover. */
static hr_status measure(hr_span *to, hr_span *from, hr_device_rows shape) {
    size_t to_extent = 0;
    size_t from_extent = 0;

    if (shape.width > 0 && shape.rows > 0) {
        HR_TRY(hr_rows_extent(shape.width, shape.rows, shape.to_pitch, "destination", &to_extent));
        HR_TRY(hr_rows_extent(shape.width, shape.rows, shape.from_pitch, "source", &from_extent));
    }
    HR_TRY(hr_span_check(*to, to_extent));
    HR_TRY(hr_span_check(*from, from_extent));
    to->size = to_extent;
    from->size = from_extent;
    return HR_OK;
}

static hr_device_rows one_row(size_t size) {
    return (hr_device_rows){.width = size, .rows = 1, .to_pitch = size, .from_pitch = size};
}

static hr_status queue_copy(hr_span to, hr_span from, hr_device_rows shape, const hr_stream *stream) {
    const hr_driver *driver = stream->device->driver;
    const hr_device_tile tile = {.to = to.address, .from = from.address, .shape = shape};
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    HR_TRY(hr_placement_admit_copy(stream, &capture, to));
    HR_TRY(hr_placement_admit_copy(stream, &capture, from));
    if (to.size == 0) return HR_OK;
    /* A driver checks the range of one call itself. Of several, it would find the fault only part way. */
    if (shape.rows > 1) {
        HR_TRY(hr_span_check_known(to, to.size));
        HR_TRY(hr_span_check_known(from, from.size));
    }
    if (hr_same_gpu(to.device, from.device)) return driver->device_copy(&tile, stream->native);
    if (capture.capturing) {
        return hr_fail(HR_UNSUPPORTED, "a copy between two GPUs cannot be captured; queue it before or after the "
                                       "graph's launch");
    }
    return driver->peer_copy(to.address, to.device->context, from.address, from.device->context, to.size,
                             stream->native);
}

hr_status hr_copy_on_device_2d(hr_span to, hr_span from, hr_device_rows shape, hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(measure(&to, &from, shape));
    HR_TRY(hr_stream_check_device(stream, to.device));
    HR_TRY(hr_stream_check_device(stream, from.device));

    size_t size = shape.width * shape.rows;
    if (to.size == size && from.size == size) shape = one_row(size);
    if (overlaps(to, from, shape))
        return hr_fail(HR_INVALID_ARGUMENT, "the %zu bytes to copy overlap their destination", size);
    HR_ON_DEVICE(status, stream->device, queue_copy(to, from, shape, stream));
    return status;
}

hr_status hr_copy_on_device(hr_span to, hr_span from, size_t size, hr_stream *stream) {
    return hr_copy_on_device_2d(to, from, one_row(size), stream);
}

hr_status hr_copy_between_devices(hr_span to, hr_span from, size_t size, hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(measure(&to, &from, one_row(size)));
    if (hr_same_gpu(to.device, from.device)) return hr_copy_on_device(to, from, size, stream);
    if (from.device->policy.traits.host_addressable) return hr_upload_async(to, from.address, size, stream);
    if (to.device->policy.traits.host_addressable) return hr_download_async(to.address, from, size, stream);
    if (to.device->driver != from.device->driver) {
        return hr_fail(HR_UNSUPPORTED, "%s cannot copy to %s, another vendor's GPU; download and then upload",
                       from.device->name, to.device->name);
    }
    if (!hr_same_gpu(stream->device, to.device) && !hr_same_gpu(stream->device, from.device)) {
        return hr_fail(HR_INVALID_ARGUMENT, "the stream belongs to %s, not %s or %s", stream->device->name,
                       from.device->name, to.device->name);
    }
    HR_ON_DEVICE(status, stream->device, queue_copy(to, from, one_row(size), stream));
    return status;
}

static hr_status queue_fill(hr_span to, uint8_t value, const hr_stream *stream) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    HR_TRY(hr_placement_admit_copy(stream, &capture, to));
    return to.size > 0 ? stream->device->driver->fill(to.address, value, to.size, stream->native) : HR_OK;
}

hr_status hr_fill_bytes(hr_span to, uint8_t value, size_t size, hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(hr_span_check(to, size));
    HR_TRY(hr_stream_check_device(stream, to.device));
    to.size = size;
    HR_ON_DEVICE(status, stream->device, queue_fill(to, value, stream));
    return status;
}
