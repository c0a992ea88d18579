/* Streams and events. */
#include "device/stream.h"

#include <stdlib.h>

#include "base/error.h"

struct hr_event {
    hr_device *device; /* a reference */
    void *native;
};

hr_status hr_stream_check_device(const hr_stream *stream, const hr_device *device) {
    if (!stream || (stream->device->driver == device->driver && stream->device->info.index == device->info.index)) {
        return HR_OK;
    }
    return hr_fail(HR_INVALID_ARGUMENT, "the stream belongs to %s, not %s", stream->device->name, device->name);
}

hr_status hr_stream_wrap(hr_device *device, void *native, hr_stream **out) {
    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    *out = malloc(sizeof **out);
    if (!*out) return hr_fail_memory("a stream");
    **out = (hr_stream){.device = hr_device_retain(device), .native = native};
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

void hr_stream_destroy(hr_stream *stream) {
    hr_entry entry;
    hr_message message;

    if (!stream) return;
    if (stream->owned && hr_device_enter_to_free(stream->device, &entry)) {
        hr_message_save(&message);
        if (synchronize(stream) != HR_OK) hr_message_restore(&message);
        stream->device->driver->stream_destroy(stream->native);
        hr_device_leave(stream->device, &entry);
    }
    hr_device_release(stream->device);
    free(stream);
}

void *hr_stream_native(const hr_stream *stream) { return stream ? stream->native : NULL; }

hr_status hr_stream_synchronize(hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_ON_DEVICE(status, stream->device, synchronize(stream));
    return status;
}

hr_status hr_stream_wait(hr_stream *stream, hr_event *event) {
    hr_status status;

    if (!stream || !event) return hr_fail_null(!stream ? "stream" : "event");
    if (stream->device->driver != event->device->driver) {
        return hr_fail(HR_INVALID_ARGUMENT, "a stream of %s cannot wait for an event of %s", stream->device->name,
                       event->device->name);
    }
    HR_ON_DEVICE(status, stream->device, stream->device->driver->stream_wait(stream->native, event->native));
    return status;
}

hr_status hr_event_create(hr_device *device, hr_event **out) {
    hr_status status;

    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");

    hr_event *event = calloc(1, sizeof *event);
    if (!event) return hr_fail_memory("an event");
    HR_ON_DEVICE(status, device, device->driver->event_create(&event->native));
    if (status != HR_OK) {
        free(event);
        return status;
    }
    event->device = hr_device_retain(device);
    *out = event;
    return HR_OK;
}

void hr_event_destroy(hr_event *event) {
    hr_entry entry;

    if (!event) return;
    if (hr_device_enter_to_free(event->device, &entry)) {
        event->device->driver->event_destroy(event->native);
        hr_device_leave(event->device, &entry);
    }
    hr_device_release(event->device);
    free(event);
}

hr_status hr_event_record(hr_event *event, hr_stream *stream) {
    hr_status status;

    if (!stream || !event) return hr_fail_null(!stream ? "stream" : "event");
    HR_TRY(hr_stream_check_device(stream, event->device));
    HR_ON_DEVICE(status, event->device, event->device->driver->event_record(event->native, stream->native));
    return status;
}

hr_status hr_event_query(hr_event *event, bool *done) {
    hr_status status;

    if (!event || !done) return hr_fail_null(!event ? "event" : "done");
    *done = false;
    HR_ON_DEVICE(status, event->device, event->device->driver->event_query(event->native, done));
    return status;
}

hr_status hr_event_synchronize(hr_event *event) {
    hr_status status;

    if (!event) return hr_fail_null("event");
    HR_ON_DEVICE(status, event->device, event->device->driver->event_synchronize(event->native));
    return status;
}
