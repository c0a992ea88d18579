/* A staged upload that starts fast. In the pipeline each thread fills a slot of its own, so the link idles until the
 * first is full, or else gets many small copies. Here all threads fill one slot after another, in small pieces, and the
 * caller alone hands the driver what is ready: little while the link waits, and much while it is busy. */
#ifndef HR_TRANSFER_RELAY_H
#define HR_TRANSFER_RELAY_H

#include "device/device.h"

/* For a tile of one row, between enter and leave, and counted in the device's `staged_uploads`. `*moved` is false, and
 * nothing has moved, if no pinned slot could be had. */
hr_status hr_relay_upload(hr_device *device, const hr_tile *whole, bool *moved);

#endif
