/* The stream on which a device captures for its default stream, which can launch a graph but not capture one. */
#ifndef HR_FEED_STAND_IN_H
#define HR_FEED_STAND_IN_H

#include "device/stream.h"

/* Gives `stream` itself unless it is the default stream. The stand-in is the device's, and lasts until that closes. */
hr_status hr_stream_to_capture(hr_stream *stream, hr_stream **out);

#endif
