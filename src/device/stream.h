/* Streams, as the layers above see them. */
#ifndef HR_DEVICE_STREAM_H
#define HR_DEVICE_STREAM_H

#include "device/device.h"

struct hr_stream {
    hr_device *device; /* a reference */
    void *native;
    bool owned;
};

/* That `stream`, which may be NULL, can carry work for `device`. Two handles on one GPU share their streams. */
hr_status hr_stream_check_device(const hr_stream *stream, const hr_device *device);

#endif
