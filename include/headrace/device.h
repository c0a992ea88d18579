/* Finding, opening and describing devices. */
#ifndef HEADRACE_DEVICE_H
#define HEADRACE_DEVICE_H

#include "headrace/settings.h"

HR_BEGIN_DECLS

typedef struct hr_device hr_device;

typedef enum hr_device_kind {
    HR_DEVICE_CPU = 0,
    HR_DEVICE_CUDA = 1,
    HR_DEVICE_HIP = 2,
} hr_device_kind;

typedef struct hr_driver_info {
    const char *name;    /**< "cpu", "cuda" or "hip". */
    const char *library; /**< The file that was opened; "" for the CPU. */
    const char *version; /**< Such as "13.0". */
    int device_count;    /**< At least 1. */
} hr_driver_info;

/** What a device can do, after the settings' overrides. Every policy is a function of these and the settings. */
typedef struct hr_traits {
    bool integrated;       /**< The GPU shares the host's RAM. */
    bool host_addressable; /**< The host may read and write the device's memory: true of the CPU device alone. */
    bool can_pin;          /**< Host memory may be pinned. HEADRACE_NO_PINNED clears it. */
    bool can_map_host;     /**< Kernels can address pinned host memory. HEADRACE_NO_PINNED clears it too. */
    bool managed_memory;   /**< Managed allocation is available. */
    bool host_page_tables; /**< The GPU uses the host's page tables, so registering memory locks nothing. */
    bool misses_pages;     /**< The driver can leave pages of a pageable download unwritten: integrated CUDA devices. */
    uint64_t multiprocessors;
    uint64_t warp_size;
    uint64_t max_block_threads;
    uint64_t max_grid_x;
    uint64_t max_grid_y;
    uint64_t max_grid_z;
    uint64_t max_launch_threads; /**< The limit on grid times block in each dimension. */
} hr_traits;

typedef struct hr_device_info {
    hr_device_kind kind;
    int index;
    const char *name;         /**< "cpu", "cuda:0" or "hip:1", as hr_device_open() takes it. */
    const char *product;      /**< Such as "NVIDIA H100 80GB HBM3". */
    const char *architecture; /**< Such as "sm_90" or "gfx1151". */
    uint64_t total_memory;
    const hr_traits *traits;
} hr_device_info;

/** Opens a vendor's library, once for the process, and describes it. `*out` lives as long as the process.
 *  Failure: HR_NO_DEVICE, and the message lists the files tried or says that the library found no device.
 *  Thread-safe. Blocks while the driver starts. */
HR_API hr_status hr_driver_probe(hr_device_kind kind, const hr_driver_info **out);

/** Opens "cpu", "cuda:N", "hip:N" ("cuda" and "hip" mean device 0), or "auto" (also NULL): the first CUDA device,
 *  else the first HIP device, else the CPU. A named device that is absent is HR_NO_DEVICE, and a driver that is
 *  present but broken is an error under "auto" too.
 *  Each handle has its own settings, workers and pinned pool, so open a device once and share it.
 *  On CUDA it uses the primary context, so addresses and streams of the CUDA runtime work with it.
 *  Thread-safe. Blocks while the driver starts. */
HR_API hr_status hr_device_open(const char *name, const hr_settings *settings, hr_device **out);

/** Stops the device's workers and frees its pinned pool and every thread's bounce. Buffers, streams and events
 *  that are still alive can then only be destroyed. No other call on the device may be running. Blocks. */
HR_API void hr_device_close(hr_device *device);

/** Valid until the device closes; NULL for NULL. Thread-safe. Does not block. */
HR_API const hr_device_info *hr_device_describe(const hr_device *device);

/** The setting at `index`, from 0, or NULL past the last. Thread-safe. Does not block. */
HR_API const hr_setting_info *hr_device_setting(const hr_device *device, size_t index);

HR_END_DECLS

#endif
