/* Streams, as the layers above see them. */
#ifndef HR_DEVICE_STREAM_H
#define HR_DEVICE_STREAM_H

#include "device/device.h"

struct hr_stream {
    hr_device *device; /* a reference */
    void *native;
    bool owned;
    atomic_size_t references; /* the caller's handle, and each holder */
};

/* Makes `*holder` keep `stream`, or nothing for NULL, in place of what it kept. HIP looks at the stream of an event's
 * last record even when that has been destroyed, so whoever may wait for the event holds the stream. */
void hr_stream_hold(_Atomic(hr_stream *) *holder, hr_stream *stream);

/* The vendor's handle. */
void *hr_event_native(const hr_event *event);

/* That the host may now wait for, or query, an event last recorded on `stream`, which may be NULL. Between enter and
 * leave. */
hr_status hr_stream_check_event_wait(const hr_stream *stream);

/* The wait of a destructor, which cannot refuse: where that check fails, it waits for the whole device. It may set a
 * message. Between enter and leave. */
void hr_outlast_event(const hr_device *device, void *event, const hr_stream *stream);

/* That `stream`, which may be NULL, can carry work for `device`. */
hr_status hr_stream_check_device(const hr_stream *stream, const hr_device *device);

#endif
