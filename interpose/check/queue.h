/* A program's stream, and what this mode asks the driver about it. Call these without the lock. */
#ifndef HR_CHECK_QUEUE_H
#define HR_CHECK_QUEUE_H

#include "core/copy.h"

typedef struct hr_queue {
    const hr_vendor_library *library;
    const hr_driver *driver; /* NULL if the program has not started it; then call nothing else here */
    void *stream;
    /* What tells default streams apart. Both are 0 for a created one. */
    uintptr_t context, thread;
} hr_queue;

hr_queue hr_queue_of(const hr_vendor_library *library, void *stream, hr_default_stream variant);

static inline bool hr_same_queue(const hr_queue *a, const hr_queue *b) {
    return a->library == b->library && a->stream == b->stream && a->context == b->context && a->thread == b->thread;
}

/* A capture's id, or 0 if work on the stream will run, or this if it will neither run nor be in a graph. */
#define HR_NO_WORK UINT64_MAX
uint64_t hr_queue_capture(const hr_queue *queue);

/* Whether the work queued so far ended within `patience_ns`. It spoils no capture on another stream. */
bool hr_queue_drain(const hr_queue *queue, uint64_t patience_ns);

/* Whether work on the legacy stream, of which most has no hook, can put this stream behind a third. */
bool hr_queue_is_blocking(const hr_queue *queue);

bool hr_queue_call_host(const hr_queue *queue, void (*function)(void *), void *user);

#endif
