/* Events, and the waits that would spoil a capture. */
#include <stdlib.h>

#include "base/error.h"
#include "device/await.h"
#include "device/capture.h"

typedef enum last_record { NEVER, OUTSIDE_CAPTURE, IN_OUR_CAPTURE, IN_CALLERS_CAPTURE } last_record;

struct hr_event {
    hr_device *device; /* a reference */
    void *native;
    _Atomic(hr_stream *) stream; /* held */
    _Atomic last_record recorded;
    _Atomic uint64_t capture; /* its id */
};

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
    hr_stream_hold(&event->stream, NULL);
    hr_device_release(event->device);
    free(event);
}

void *hr_event_native(const hr_event *event) { return event->native; }

static hr_status record(hr_event *event, hr_stream *stream) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    HR_TRY(event->device->driver->event_record(event->native, stream->native));
    hr_stream_hold(&event->stream, capture.capturing ? NULL : stream);
    event->capture = capture.id;
    event->recorded = capture.ours ? IN_OUR_CAPTURE : capture.capturing ? IN_CALLERS_CAPTURE : OUTSIDE_CAPTURE;
    return HR_OK;
}

hr_status hr_event_record(hr_event *event, hr_stream *stream) {
    hr_status status;

    if (!stream || !event) return hr_fail_null(!stream ? "stream" : "event");
    HR_TRY(hr_stream_check_device(stream, event->device));
    HR_ON_DEVICE(status, event->device, record(event, stream));
    return status;
}

static bool is_captured(const hr_event *event) { return event->recorded >= IN_OUR_CAPTURE; }

static hr_status refuse_captured(void) {
    return hr_fail(HR_UNSUPPORTED, "the event was last recorded in a capture, where it only orders the graph's work; "
                                   "record it after the graph's launch and wait for that");
}

hr_status hr_stream_check_event_wait(const hr_stream *stream) {
    bool capturing = false;

    if (!stream || !stream->device->driver->judges_events_by_stream || hr_is_legacy_stream(stream->native))
        return HR_OK;
    HR_TRY(stream->device->driver->stream_is_capturing(stream->native, &capturing));
    if (!capturing) return HR_OK;
    return hr_fail(HR_UNSUPPORTED, "%s" HR_EARLIER_WORK_MESSAGE, stream->device->name);
}

void hr_outlast_event(const hr_device *device, void *event, const hr_stream *stream) {
    if (hr_stream_check_event_wait(stream) == HR_UNSUPPORTED && hr_device_drain(device) == HR_OK) return;
    (void)device->driver->event_synchronize(event);
}

/* With no `done` it waits. */
static hr_status ask(const hr_event *event, bool *done) {
    const hr_driver *driver = event->device->driver;

    HR_TRY(hr_stream_check_event_wait(event->stream));
    return done ? driver->event_query(event->native, done) : driver->event_synchronize(event->native);
}

hr_status hr_event_query(hr_event *event, bool *done) {
    hr_status status;

    if (!event || !done) return hr_fail_null(!event ? "event" : "done");
    *done = false;
    if (is_captured(event)) return refuse_captured();
    HR_ON_DEVICE(status, event->device, ask(event, done));
    return status;
}

hr_status hr_event_synchronize(hr_event *event) {
    hr_status status;

    if (!event) return hr_fail_null("event");
    if (is_captured(event)) return refuse_captured();
    HR_ON_DEVICE(status, event->device, ask(event, NULL));
    return status;
}

/* That a stream which is not capturing may follow the event into its capture. */
static hr_status check_fork(const hr_stream *stream, const hr_event *event) {
    if (event->recorded == IN_OUR_CAPTURE && !hr_capture_is_open(event->device, event->capture))
        return refuse_captured();
    if (!hr_is_legacy_stream(stream->native)) return hr_stream_check_device(stream, event->device);
    return hr_fail(HR_UNSUPPORTED, "the default stream cannot join a capture; use a stream from hr_stream_create()");
}

static hr_status wait(hr_stream *stream, const hr_event *event) {
    hr_capture_state capture;

    if (event->recorded == NEVER) return HR_OK;
    HR_TRY(hr_capture_state_of(stream, &capture));
    if (capture.capturing && !(is_captured(event) && event->capture == capture.id)) {
        return hr_fail(HR_UNSUPPORTED, "a wait for an event from outside the capture cannot be captured; make the "
                                       "stream wait before the graph's launch");
    }
    if (!capture.capturing && is_captured(event)) {
        HR_TRY(check_fork(stream, event));
        HR_TRY(hr_capture_before_join(stream, event->capture));
    }
    return stream->device->driver->stream_wait(stream->native, event->native);
}

hr_status hr_stream_wait(hr_stream *stream, hr_event *event) {
    hr_status status;

    if (!stream || !event) return hr_fail_null(!stream ? "stream" : "event");
    if (stream->device->driver != event->device->driver) {
        return hr_fail(HR_INVALID_ARGUMENT, "a stream of %s cannot wait for an event of %s", stream->device->name,
                       event->device->name);
    }
    HR_ON_DEVICE(status, stream->device, wait(stream, event));
    return status;
}
