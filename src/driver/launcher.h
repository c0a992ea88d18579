/* The table through which a driver loads images and launches their kernels. */
#ifndef HR_DRIVER_LAUNCHER_H
#define HR_DRIVER_LAUNCHER_H

#include "base/workers.h"
#include "headrace/device_code.h"
#include "headrace/kernel.h"

/* The bytes are CUDA's limit. */
enum { HR_MOST_ARGUMENTS = 64, HR_MOST_ARGUMENT_BYTES = 4096 };

typedef struct hr_function_facts {
    const void *handle;
    uint64_t most_threads; /* in a block */
    bool knows_sizes;
    size_t count;
    size_t sizes[HR_MOST_ARGUMENTS];
} hr_function_facts;

/* Everything in it has been checked, and the grid is not empty. */
typedef struct hr_dispatch {
    const void *function;
    const hr_geometry *geometry;
    void **values;                /* where each argument's bytes are */
    const hr_argument *arguments; /* the same, as the caller gave them */
    size_t count;
    void *stream;
    hr_workers *workers; /* for a device whose cores are the host's */
    size_t threads;
} hr_dispatch;

/* Thread-safe, between enter() and leave(), and with the failures of hr_driver. */
typedef struct hr_launcher {
    /* Kernels compiled with the library run here, with their hr_entry_ as the function's handle. */
    bool runs_entries;

    /* The image is whole, has a NUL after it, and outlives the module. The first call looks up the functions. */
    hr_status (*load)(const void *image, size_t size, void **module);
    void (*unload)(void *module);

    /* `out` starts as zero, but for `knows_sizes` if the caller has them. HR_NOT_FOUND needs no message. */
    hr_status (*find)(void *module, const char *name, hr_function_facts *out);
    hr_status (*launch)(const hr_dispatch *dispatch);
} hr_launcher;

extern const hr_launcher hr_cpu_launcher;
extern const hr_launcher hr_cuda_launcher;
extern const hr_launcher hr_hip_launcher;

static inline const hr_launcher *hr_launcher_of(hr_device_kind kind) {
    return kind == HR_DEVICE_CUDA ? &hr_cuda_launcher : kind == HR_DEVICE_HIP ? &hr_hip_launcher : &hr_cpu_launcher;
}

#endif
