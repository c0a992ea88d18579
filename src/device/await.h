/* A wait for a stream that can be given up. */
#ifndef HR_DEVICE_AWAIT_H
#define HR_DEVICE_AWAIT_H

#include "device/stream.h"

/* hr_stream_synchronize(), but `tick`, if set, runs about 20 times a second meanwhile, and its failure ends the wait.
 * Outside the device. */
hr_status hr_stream_await(hr_stream *stream, hr_status (*tick)(void *context), void *context);

#endif
