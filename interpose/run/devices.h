/* The library's device on each of the program's contexts: opened at the first routed copy, and closed before the
 * context ends. A HIP device counts as one context. */
#ifndef HR_INTERPOSE_RUN_DEVICES_H
#define HR_INTERPOSE_RUN_DEVICES_H

#include <limits.h>

#include "device/device.h"

typedef struct hr_program_context {
    hr_device_kind kind;
    int index;
    void *native;
    unsigned long long id; /* tells a CUDA context from an earlier one with the same handle */
} hr_program_context;

/* The context in which the vendor would run work on `stream`. False if it would refuse the work. */
bool hr_context_of(hr_device_kind kind, void *stream, hr_program_context *out);

/* False once the context has been reset by a way that has no hook. */
bool hr_context_lives(const hr_program_context *context);

typedef struct hr_lease hr_lease;

/* The device stays open until the lease is returned. */
hr_status hr_lease_device(const hr_program_context *context, hr_lease **lease, hr_device **device);
void hr_return_device(hr_lease *lease);

/* Before one context ends, and before any of a GPU's might. */
enum { HR_EVERY_GPU = INT_MIN };
void hr_close_context(const void *native);
void hr_close_gpu(hr_device_kind kind, int index);

#endif
