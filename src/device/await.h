/* Waits for the caller's streams: those that can be given up, and those for the default stream. */
#ifndef HR_DEVICE_AWAIT_H
#define HR_DEVICE_AWAIT_H

#include "device/stream.h"

/* Waits for all that new work on `stream` would wait for. For a wrapped stream that can be more than its own work, as
 * the legacy stream and the blocking ones follow each other, and it costs a trip to the device. `tick`, if set, runs
 * about 20 times a second meanwhile, outside the device, and its failure ends the wait. */
hr_status hr_stream_await_turn(hr_stream *stream, hr_status (*tick)(void *context), void *context);

/* The same for all that the vendor's blocking copy waits for: the work queued so far on the legacy stream, and on the
 * streams that order against it. It spoils no capture. A call that is given no stream does this before it touches the
 * caller's device memory. With a `tick`, outside the device. */
hr_status hr_default_stream_await(hr_device *device, hr_status (*tick)(void *context), void *context);

/* An event for what those two wait for, the second if `stream` is NULL; or no event, if nothing is to be waited for.
 * Without `whole_turn`, a stream that has no work of its own needs none. Destroy `*out`. */
hr_status hr_stream_mark(hr_device *device, hr_stream *stream, bool whole_turn, hr_event **out);

/* Between two looks at something that has been awaited since `start_ns`. */
void hr_pause_polling(uint64_t start_ns);

/* Whether work on the legacy stream would now spoil a capture. Between enter and leave, like the next two. */
hr_status hr_default_stream_is_barred(const hr_device *device, bool *barred);

/* Waits for what has been queued on the legacy stream itself, even if that has been barred since. */
hr_status hr_default_stream_finish(const hr_device *device);

/* Waits for all of the device's work. Unlike the vendors' own calls for that, it spoils no capture. */
hr_status hr_device_drain(const hr_device *device);

#endif
