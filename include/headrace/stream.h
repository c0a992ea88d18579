/* Streams and events. On the CPU device, work runs at once and in order, unless it is being captured. */
#ifndef HEADRACE_STREAM_H
#define HEADRACE_STREAM_H

#include "headrace/device.h"

HR_BEGIN_DECLS

typedef struct hr_stream hr_stream;
typedef struct hr_event hr_event;

/** Creates a stream that does not order against the default stream. Thread-safe. Does not wait for work. */
HR_API hr_status hr_stream_create(hr_device *device, hr_stream **out);

/** Borrows your CUstream, cudaStream_t or hipStream_t, which must outlive `*out` and any event, graph or ring
 *  that last used it. NULL is the legacy default stream.
 *  The per-thread default stream's handle means the stream of whichever thread makes a call with `*out`.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_stream_wrap(hr_device *device, void *native, hr_stream **out);

/** Destroys a created stream once its work has finished, and only forgets a wrapped one. Thread-safe. Blocks. */
HR_API void hr_stream_destroy(hr_stream *stream);

/** The vendor's handle, for your own launches. Thread-safe. Does not block. */
HR_API void *hr_stream_native(const hr_stream *stream);

/** Blocks until the work queued so far has finished. A capturing stream is refused and left intact. Thread-safe. */
HR_API hr_status hr_stream_synchronize(hr_stream *stream);

/** Makes later work on `stream` wait for the event's last record. Thread-safe. Does not block. */
HR_API hr_status hr_stream_wait(hr_stream *stream, hr_event *event);

/** Creates an event, which counts as done until it is recorded. Thread-safe. Does not wait for work. */
HR_API hr_status hr_event_create(hr_device *device, hr_event **out);

/** Safe while a record is pending. Thread-safe. Does not wait for work. */
HR_API void hr_event_destroy(hr_event *event);

/** Marks the work queued so far on a stream of the event's device. Thread-safe. Does not block. */
HR_API hr_status hr_event_record(hr_event *event, hr_stream *stream);

/** Says whether the marked work has finished. Thread-safe. Does not block. */
HR_API hr_status hr_event_query(hr_event *event, bool *done);

/** Blocks until the marked work has finished. Thread-safe. */
HR_API hr_status hr_event_synchronize(hr_event *event);

HR_END_DECLS

#endif
