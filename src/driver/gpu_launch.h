/* What launching on CUDA and on HIP have in common. */
#ifndef HR_DRIVER_GPU_LAUNCH_H
#define HR_DRIVER_GPU_LAUNCH_H

#include "driver/gpu.h"
#include "driver/launcher.h"
#include "driver/library.h"

#define HR_BAD_IMAGE_MESSAGE "the image is no code that this device and its driver can run: "
#define HR_SHARED_MESSAGE "a block cannot have %d bytes of shared memory: %s"

/* Functions of a driver's own library that are looked up on first need. */
typedef struct hr_late_symbols {
    hr_device_kind kind;
    const char *title;
    const hr_symbol *symbols;
    size_t count;
    hr_mutex lock;
    bool found;
} hr_late_symbols;

hr_status hr_gpu_look_up(hr_late_symbols *late);

typedef int (*hr_gpu_launch_call)(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                                  unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream,
                                  void **arguments, void **extra);

/* Returns the vendor's code. */
int hr_gpu_dispatch(hr_gpu_launch_call call, const hr_dispatch *dispatch);

#endif
