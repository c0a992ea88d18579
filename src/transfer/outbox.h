/* Collects the small uploads of many threads, and gives them to the driver in batches. An H100's link idles for
 * about 3 µs after each call's copies, and 512 KiB take only 10. */
#ifndef HR_TRANSFER_OUTBOX_H
#define HR_TRANSFER_OUTBOX_H

#include <stdatomic.h>

#include "base/error.h"
#include "device/memory.h"

enum { HR_OUTBOX_EVENTS = 32 };

/* Batches are numbered from 1, and finish in that order. */
typedef struct hr_outbox {
    hr_device *device;
    void *stream;
    atomic_size_t batch_size; /* its owner may change it at any time */

    hr_mutex posting; /* over the next five */
    uint64_t open;
    size_t count;
    size_t bytes;
    bool due; /* a thread is on its way to send it */
    hr_tile tiles[HR_LARGEST_BATCH];

    hr_mutex sending; /* over what follows, and taken before `posting` */
    _Atomic uint64_t sent;
    void *events[HR_OUTBOX_EVENTS]; /* owned; batches take turns, as a later record covers the earlier one too */
    hr_status status;               /* after a failure nothing more is sent */
    hr_message message;

    _Atomic uint64_t finished;
} hr_outbox;

/* If not, a batch is as many calls as it has copies. */
static inline bool hr_outbox_batches(const hr_device *device) {
    return device->context->has_batches && !device->policy.no_batches;
}

/* A batch goes out when it has `batch_size` bytes, which is not 0, or when a thread waits for it. */
void hr_outbox_init(hr_outbox *outbox, hr_device *device, void *stream, size_t batch_size);
void hr_outbox_destroy(hr_outbox *outbox);

/* These three are thread-safe, and run between enter and leave. `tile` is in pinned memory. `*batch` is set even
 * on a failure, and the memory is in use until a wait for that batch, or for the stream if the wait fails. */
hr_status hr_outbox_post(hr_outbox *outbox, const hr_tile *tile, uint64_t *batch);
hr_status hr_outbox_wait(hr_outbox *outbox, uint64_t batch);

/* Sends all that has been posted. */
hr_status hr_outbox_flush(hr_outbox *outbox);

#endif
