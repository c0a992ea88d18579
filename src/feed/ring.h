/* A ring and its slots, as the files of this layer share them. */
#ifndef HR_FEED_RING_H
#define HR_FEED_RING_H

#include "compute/store.h"
#include "device/placement.h"
#include "headrace/ring.h"

typedef enum hr_seat_state {
    HR_SEAT_IDLE,
    HR_SEAT_ACQUIRED,
    HR_SEAT_SUBMITTING, /* the only state in which work that uses it may be queued */
    HR_SEAT_RUNNING,    /* idle once `finished` is */
    HR_SEAT_PENDING,    /* holds a result once `finished` is done */
    HR_SEAT_RECEIVED,
    HR_SEAT_LOST, /* nothing tells when its work ends, so it is never handed out again */
} hr_seat_state;

/* The ring's side of a slot. */
typedef struct hr_seat {
    hr_ring_slot slot; /* as it was last handed out or submitted */
    _Atomic hr_seat_state state;
    struct hr_seat *next;        /* in the queue of its state */
    _Atomic(hr_stream *) stream; /* of its last submission; held */
    void *finished;              /* an event after its work and its copy */
    void *handover;              /* an event between the two, unless the ring is in place */
} hr_seat;

struct hr_ring {
    hr_guarded_range range; /* first, so that the guard finds its ring */
    hr_device *device;      /* a reference */
    hr_direction direction;
    uint64_t serial;          /* never that of another ring */
    atomic_size_t references; /* the handle, and each graph that captured a slot; they keep no slot's memory alive */
    size_t count, size, pitch;

    hr_store pinned;
    char *pageable;  /* in place of `pinned` where pinning is forbidden */
    hr_store copies; /* empty, and `side` NULL, if the ring is in place */
    hr_stream *side;

    /* Guards the queues, each oldest first, and every change of a seat. It is never held across a wait for work. */
    hr_mutex lock;
    hr_condition changed;
    hr_seat *idle, *running, *pending;
    hr_seat seats[];
};

/* A copy into pageable memory could block until the work has ended, so it is left to hr_ring_receive(). */
static inline bool hr_ring_downloads_late(const hr_ring *ring) {
    return ring->direction == HR_DOWNLOAD && ring->side && ring->pageable;
}

/* Whether a seat's `finished` is recorded on the side stream, after the copy, and not on the submission's. */
static inline bool hr_ring_finishes_aside(const hr_ring *ring) {
    return ring->direction == HR_DOWNLOAD && ring->side && !ring->pageable;
}

void hr_ring_drop(hr_ring *ring);

/* The `admit` of a ring's range. */
hr_status hr_ring_admit(hr_guarded_range *range, const hr_capture_state *capture, hr_span span);

/* These two need the ring's lock. The first finds the seat of a slot that its holder may still use. */
hr_status hr_seat_find(const hr_ring_slot *slot, hr_seat **out);
void hr_seat_move(hr_seat *seat, hr_seat_state state);

#endif
