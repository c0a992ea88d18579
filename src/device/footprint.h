/* The addresses that a graph captured, so that it is refused once memory of ours at one of them has been freed. */
#ifndef HR_DEVICE_FOOTPRINT_H
#define HR_DEVICE_FOOTPRINT_H

#include "device/capture.h"

typedef struct hr_footprint hr_footprint;

/* The capture, and then its graph, owns `*out`. */
hr_status hr_footprint_create(hr_capture *capture, hr_footprint **out);
hr_status hr_footprint_add(hr_footprint *footprint, const void *address);

/* Call it before the range is freed. */
void hr_footprints_forget(const void *start, size_t size);

#endif
