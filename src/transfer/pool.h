/* A device's pinned slots and spare streams: made on first need, reused, and held to one cap. */
#ifndef HR_TRANSFER_POOL_H
#define HR_TRANSFER_POOL_H

#include "device/memory.h"

typedef struct hr_pool hr_pool;

/* Host memory of the policy's chunk size. */
typedef struct hr_slot {
    char *host;
    void *event; /* for marking the end of the copies that use it */
    bool is_pinned;

    /* The pool's own, guarded by the state lock. */
    struct hr_slot *next;
    struct hr_slab *slab; /* which holds this struct too */
    bool busy;
    bool dying;         /* it is being freed, and counts as busy */
    uint64_t trim;      /* the first trim that waits for it to go, or 0 */
    const void *thread; /* whose bounce it is; NULL for a staging slot */
} hr_slot;

typedef struct hr_own_stream {
    void *native;
    struct hr_own_stream *next;
} hr_own_stream;

/* All of these run between enter and leave. */

hr_status hr_pool_of(hr_device *device, hr_pool **out);

/* For a load that is about to lease `count` slots: pins them at once if the pool is empty. It sets no message. */
void hr_pool_stock(hr_pool *pool, size_t count);

/* A pinned slot, or NULL if the cap is reached or pinning fails. It never waits, and sets no message. */
hr_slot *hr_pool_lease_staging(hr_pool *pool);

/* The calling thread's bounce. At the cap it takes over an idle slot, or waits for a download to end. */
hr_status hr_pool_lease_bounce(hr_pool *pool, hr_slot **out);

/* A slot of ordinary memory, for work that can have no pinned one. */
hr_status hr_pool_lease_pageable(hr_pool *pool, hr_slot **out);

hr_status hr_pool_lease_stream(hr_pool *pool, hr_own_stream **out);

/* Waits for `stream` whatever `status` is, since copies that were queued before a failure are still running.
 * Gives the first failure. */
hr_status hr_wait_after(hr_status status, const hr_device *device, void *stream);

/* These accept NULL, and need no enter. The copies must have been waited for. */
void hr_pool_return(hr_pool *pool, hr_slot *slot);
void hr_pool_return_stream(hr_pool *pool, hr_own_stream *stream);

#endif
