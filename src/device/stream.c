/* Streams. */
#include "device/stream.h"

#include <stdlib.h>

#include "base/error.h"
#include "device/capture.h"
#include "headrace/graph.h"

hr_status hr_stream_check_device(const hr_stream *stream, const hr_device *device) {
    if (!stream || hr_same_gpu(stream->device, device)) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "the stream belongs to %s, not %s", stream->device->name, device->name);
}

hr_status hr_stream_wrap(hr_device *device, void *native, hr_stream **out) {
    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    *out = malloc(sizeof **out);
    if (!*out) return hr_fail_memory("a stream");
    **out = (hr_stream){.device = hr_device_retain(device), .native = native, .references = 1};
    return HR_OK;
}

hr_status hr_stream_create(hr_device *device, hr_stream **out) {
    hr_status status;

    HR_TRY(hr_stream_wrap(device, NULL, out));
    HR_ON_DEVICE(status, device, device->driver->stream_create(&(*out)->native));
    if (status == HR_OK) {
        (*out)->owned = true;
    } else {
        hr_stream_destroy(*out);
        *out = NULL;
    }
    return status;
}

static hr_status synchronize(const hr_stream *stream) {
    const hr_driver *driver = stream->device->driver;
    bool capturing = false;

    HR_TRY(driver->stream_is_capturing(stream->native, &capturing));
    if (capturing) return hr_fail(HR_UNSUPPORTED, "cannot wait for a stream during a capture; end the capture first");
    return driver->stream_synchronize(stream->native);
}

static void release(hr_stream *stream) {
    hr_entry entry;

    if (!stream || --stream->references > 0) return;
    if (stream->owned && hr_device_enter_to_free(stream->device, &entry)) {
        stream->device->driver->stream_destroy(stream->native);
        hr_device_leave(stream->device, &entry);
    }
    hr_device_release(stream->device);
    free(stream);
}

void hr_stream_hold(_Atomic(hr_stream *) *holder, hr_stream *stream) {
    if (*holder == stream) return;
    if (stream) stream->references++;
    release(atomic_exchange(holder, stream));
}

void hr_stream_destroy(hr_stream *stream) {
    bool capturing = false;
    hr_entry entry;
    hr_message message;

    if (!stream) return;
    if (stream->owned) hr_capture_abandon(stream);
    if (stream->owned && hr_device_enter_to_free(stream->device, &entry)) {
        hr_message_save(&message);
        /* If the driver cannot say, a wait that spoils a capture is better than work that outlives its memory. */
        (void)stream->device->driver->stream_is_capturing(stream->native, &capturing);
        if (!capturing) (void)stream->device->driver->stream_synchronize(stream->native);
        hr_message_restore(&message);
        hr_device_leave(stream->device, &entry);
    }
    const hr_stream_watcher *watcher = stream->device->watcher;
    if (watcher) watcher->before_stream_ends(stream);
    release(stream);
}

void *hr_stream_native(const hr_stream *stream) { return stream ? stream->native : NULL; }

hr_status hr_stream_synchronize(hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_ON_DEVICE(status, stream->device, synchronize(stream));
    return status;
}
