/* Slots that several threads divide among them, for a job with more threads than the pool has slots. */
#ifndef HR_TRANSFER_SHARES_H
#define HR_TRANSFER_SHARES_H

#include "transfer/pool.h"

typedef struct hr_shares {
    hr_device *device;
    hr_pool *pool;
    size_t sharers; /* to a slot; at most 64 */
    hr_mutex lock;
    struct hr_shared_slot *slots; /* owned */
} hr_shares;

/* A zeroed one holds nothing. */
typedef struct hr_share {
    char *host;
    void *event; /* owned */
    bool pinned;
    struct hr_shared_slot *slot;
    uint64_t bit;
} hr_share;

void hr_shares_init(hr_shares *shares, hr_device *device, hr_pool *pool, size_t sharers);
void hr_shares_destroy(hr_shares *shares);

/* Between enter and leave. It is pageable if no pinned slot can be had. Return it whatever this gives. */
hr_status hr_share_take(hr_shares *shares, hr_share *out);

/* Its copies must have been waited for. A slot goes back to the pool with its last share. */
void hr_share_return(hr_shares *shares, hr_share *share);

#endif
