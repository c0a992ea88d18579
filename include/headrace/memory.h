/* Device buffers, spans, pinned host memory and their accounts. */
#ifndef HEADRACE_MEMORY_H
#define HEADRACE_MEMORY_H

#include "headrace/device.h"

HR_BEGIN_DECLS

/** Buffers and loaded tensors start at a multiple of this. */
#define HR_ALIGNMENT 256

typedef struct hr_buffer hr_buffer;
typedef struct hr_pinned hr_pinned;

/** A range of device memory. It owns nothing: take one from a buffer, or fill one in to lend your own memory. */
typedef struct hr_span {
    void *address;
    size_t size;
    hr_device *device;
} hr_span;

/** Allocates `size` bytes, which may be 0, and leaves them unset.
 *  Thread-safe. May block in the driver. */
HR_API hr_status hr_buffer_create(hr_device *device, size_t size, hr_buffer **out);

/** Frees the buffer. Work that uses it must have finished. Thread-safe. May wait for the whole device. */
HR_API void hr_buffer_destroy(hr_buffer *buffer);

/** The whole buffer; all zero for NULL. Thread-safe. Does not block. */
HR_API hr_span hr_buffer_span(const hr_buffer *buffer);

/** The `size` bytes of `span` from `offset`, or an error if they leave it. Thread-safe. Does not block. */
HR_API hr_status hr_span_slice(hr_span span, size_t offset, size_t size, hr_span *out);

/** Allocates pinned host memory, which copies at the link's rate with no staging.
 *  Failure: HR_UNSUPPORTED under HEADRACE_NO_PINNED. Thread-safe. Blocks while pages are pinned. */
HR_API hr_status hr_pinned_create(hr_device *device, size_t size, hr_pinned **out);

/** Makes `size` bytes of your own pinned allocation, from cudaMallocHost(), hipHostMalloc() or their kin, serve as
 *  hr_pinned_create()'s do: on an integrated device a download into them then does not block, and can be captured.
 *  One call serves all GPUs of the device's vendor. The CPU device adopts any memory. Nothing is pinned or counted.
 *  Ownership: the memory stays yours. Destroy `*out` before you free it.
 *  Failure: HR_INVALID_ARGUMENT if the range is not within one pinned allocation, or overlaps one that is adopted.
 *  HR_UNSUPPORTED if the device can miss pages and the memory is only registered.
 *  Thread-safe. Does not wait for work. */
HR_API hr_status hr_pinned_adopt(hr_device *device, void *host, size_t size, hr_pinned **out);

/** Frees the memory, or only forgets it if it was adopted. Copies that use it must have finished.
 *  Thread-safe. May wait for the whole device. */
HR_API void hr_pinned_destroy(hr_pinned *pinned);

/** The memory's host address; NULL if its size is 0. Thread-safe. Does not block. */
HR_API void *hr_pinned_data(const hr_pinned *pinned);

/** What one device handle holds, in bytes. */
typedef struct hr_memory_usage {
    size_t struct_size;
    uint64_t device;      /**< Buffers, loaded weights and workspaces. */
    uint64_t device_peak; /**< The most that `device` has been. */
    uint64_t pinned;      /**< All pinned host memory: hr_pinned_create()'s, staging slots and bounces. */
    uint64_t pinned_peak; /**< The most that `pinned` has been. */
    uint64_t staging;     /**< The part of `pinned` in staging slots, busy or idle. */
    uint64_t bounces;     /**< The part of `pinned` in threads' bounces. */
    uint64_t workspaces;  /**< The part of `device` in matmul workspaces. */
} hr_memory_usage;

/** Fills `out`, whose `struct_size` you set. Thread-safe. Does not block. */
HR_API hr_status hr_device_usage(hr_device *device, hr_memory_usage *out);

/** The driver's figure for free device memory. It is only advice: integrated devices get it wrong both ways.
 *  Thread-safe. May block in the driver. */
HR_API hr_status hr_device_free_memory(hr_device *device, uint64_t *out);

/** Checks that the process could fill `size` more bytes of host memory, within the RAM and swap of the machine and
 *  the limits of its container. Linux grants memory beyond those, and ends the process that fills it.
 *  Failure: HR_OUT_OF_MEMORY. Thread-safe. Does not block. */
HR_API hr_status hr_host_check_room(uint64_t size);

/** Frees the staging slots and bounces that no copy is using. They come back on need. One is kept while a load or
 *  a copy holds all the others, and those that a load pinned in one call are kept while any of them is in use.
 *  Thread-safe. May wait for the whole device, which holds up no other thread's copy. */
HR_API hr_status hr_device_trim(hr_device *device);

HR_END_DECLS

#endif
