/* Memory for a workspace or a ring: the caller's if the device has an allocator, and else our own. */
#ifndef HR_COMPUTE_STORE_H
#define HR_COMPUTE_STORE_H

#include "device/memory.h"

/* All zero is empty. Its owner keeps the device alive. */
typedef struct hr_store {
    hr_span span;

    /* Ours is one of these. */
    hr_buffer *buffer;
    hr_pinned_block block;

    /* The caller's. */
    void (*release)(void *user, void *address, size_t size);
    void *user;
    hr_pinned *adopted;
} hr_store;

/* Between enter and leave. `*out` is empty after a failure. Pinned memory that is `for_kernels` has one address. */
hr_status hr_store_create(hr_device *device, size_t size, hr_store *out);
hr_status hr_store_create_pinned(hr_device *device, size_t size, bool for_kernels, hr_store *out);

/* Enters the device itself. No work may be using the memory. */
void hr_store_destroy(hr_store *store);

#endif
