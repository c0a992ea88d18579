/* The drivers by kind, each started once, on first need. */
#ifndef HR_DRIVER_REGISTRY_H
#define HR_DRIVER_REGISTRY_H

#include "driver/driver.h"

enum { HR_DRIVER_COUNT = 3 };

/* Whether or not it has started. hr_driver_probe() starts it. */
const hr_driver *hr_driver_of(hr_device_kind kind);

/* The failure of any use of a GPU in a process that was forked after its driver started. */
hr_status hr_fail_forked(const char *name);

#endif
