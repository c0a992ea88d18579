/* The CPU device's streams. Work runs at once, unless its stream is capturing. */
#ifndef HR_DRIVER_CPU_QUEUE_H
#define HR_DRIVER_CPU_QUEUE_H

#include "driver/driver.h"

typedef hr_status (*hr_cpu_work)(const void *arguments);

/* Calls `run(arguments)` now. In a capture it keeps a copy of the `size` bytes instead, aligned to 64, and each launch
 * of the graph calls `run` on that copy. So the bytes may not point into themselves or at anything short-lived. */
hr_status hr_cpu_submit(void *stream, hr_cpu_work run, const void *arguments, size_t size);

#endif
