/* Your own allocator, for the memory that the library keeps for an engine: workspaces and rings. */
#ifndef HEADRACE_ALLOCATOR_H
#define HEADRACE_ALLOCATOR_H

#include "headrace/memory.h"

HR_BEGIN_DECLS

/** The functions run on the thread whose call needs or frees the memory, with the device current. They may not use
 *  workspaces, graphs or rings. A workspace may be asked for inside a capture, and outlives it; hr_matmul_prepare() and
 *  hr_workspace_get() let you ask earlier. Set both of a pair or neither: without a pair the library allocates. */
typedef struct hr_allocator {
    size_t struct_size;
    void *user;

    /** Device memory at a multiple of HR_ALIGNMENT that no queued work uses, or NULL if there is no room.
     *  It comes back once the work that the library knows of has finished. */
    void *(*allocate)(void *user, size_t size);
    void (*release)(void *user, void *address, size_t size);

    /** The same for a ring's host memory, which is mapped and coherent, and of a kind that hr_pinned_adopt() takes. */
    void *(*allocate_pinned)(void *user, size_t size);
    void (*release_pinned)(void *user, void *address, size_t size);
} hr_allocator;

/** Workspaces and rings that are made from now on get their memory from `allocator`, which is copied; with NULL, from
 *  the library again. Memory goes back to the allocator that gave it, and is in no field of hr_memory_usage.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_device_set_allocator(hr_device *device, const hr_allocator *allocator);

HR_END_DECLS

#endif
