/* The vendors' descriptions of a copy, as calls. A description may be NULL. */
#ifndef HR_INTERPOSE_DESCRIBED_H
#define HR_INTERPOSE_DESCRIBED_H

#include "core/box.h"
#include "driver/vendor/copy_3d.h"
#include "driver/vendor/hip_program.h"

hr_copy_call hr_cuda_box(const hr_cu_copy_3d *copy);
hr_copy_call hr_hip_box(const hr_hip_copy_3d *copy);
hr_copy_call hr_hip_driver_box(const hr_hip_driver_copy_3d *copy);
hr_copy_call hr_hip_bytes(const void *to, const void *from, size_t size, hr_hip_copy_kind kind);

#define HR_LIST(...) __VA_ARGS__

#endif
