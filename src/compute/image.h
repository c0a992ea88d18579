/* What can be told of compiled code by reading it. */
#ifndef HR_COMPUTE_IMAGE_H
#define HR_COMPUTE_IMAGE_H

#include "base/os_private.h"
#include "headrace/device_code.h"

/* Refuses an image that is cut short: the drivers take no size, and would read past its end. */
hr_status hr_image_check(const hr_bytes *image);

/* Finds what HR_KERNEL recorded. It is not there for other kernels, nor readable in PTX or compressed images. */
bool hr_image_signature(const hr_bytes *image, const char *kernel, hr_signature_ *out);

/* Whether the kernel is known to take its items from HR_FOR_EACH alone. */
bool hr_image_strides(const hr_bytes *image, const char *kernel);

#endif
