/* A lane is all that BLAS calls on one stream share: workspaces, our vendor handle, and the order of their use.
 *
 * Calls on the lane's own stream are in order by themselves, and cost no event. Graphs take its workspaces to other
 * streams, so while any graph or hold shares the lane, each use is marked with an event, for which the next waits.
 * A lane that graphs keep after its stream has gone is lent to one stream at a time, for the products that it captures.
 */
#ifndef HR_COMPUTE_LANE_H
#define HR_COMPUTE_LANE_H

#include "compute/workspace_set.h"
#include "device/capture.h"
#include "driver/blas.h"

typedef struct hr_lane {
    hr_device *device; /* a reference */
    atomic_size_t references;
    unsigned generation;

    /* Guarded by the state lock. */
    struct hr_lane *next;
    uintptr_t key;      /* the stream; 0 once that is gone */
    bool on_offer;      /* it is gone, and all uses that remain are ones that we order */
    uintptr_t borrower; /* the stream that captures its products here */

    /* Set under the state lock and the lane's. */
    _Atomic uint64_t insider; /* the thread that is inside a hold, or 0 */
    size_t entered;           /* how many holds it is inside */
    hr_condition left;

    hr_mutex lock; /* guards the rest, and is never held between public calls; take it through hr_lane_lock() */
    _Atomic uint64_t holder;
    size_t depth;

    hr_workspace_set workspaces;
    struct hr_session *session;     /* owned; NULL until the first matmul */
    void *last_use;                 /* an event */
    _Atomic(hr_stream *) marked_on; /* held */
    void *relay;                    /* a stream that takes over the mark of a wrapped one, made on first need */
    hr_stream *unmarked;            /* set while the last use, queued through this live stream, has no mark */
    bool must_wait;                 /* the last use may have been on another stream */
    atomic_size_t sharers;          /* graphs and holds */
    size_t holds;
    bool is_lent;         /* the caller has had an address, for calls that we do not see */
    bool in_unseen_graph; /* the caller captured a use, with no hold */
    hr_stream *lent_on;   /* a live handle of the stream, or `legacy`, once it is lent */
    hr_stream legacy;     /* orders against every thread's default stream, which no other thread can name */
    bool in_our_capture;  /* its stream is in a capture whose two ends we see */
    bool is_retired;
    atomic_bool is_parted; /* unused since a wrapper of its stream ended, so the stream may be gone */
} hr_lane;

/* ---- lane_table.c: all but dropping run between enter and leave ---- */

/* Gives a reference, or with `create` off NULL if the stream has no lane. */
hr_status hr_lane_find(const hr_stream *stream, bool create, hr_lane **out);
void hr_lane_drop(hr_lane *lane);

/* Drops a reference too. The table forgets the lane if it has no workspace and nobody else knows it. */
void hr_lane_drop_if_idle(hr_lane *lane);

/* Both under the state lock. The key is 0 if there is no memory. */
hr_lane *hr_lane_first(const hr_device *device);
uintptr_t hr_lane_key_of(const hr_stream *stream);

/* The lane's BLAS session, opened on first need. The lane is locked. */
hr_status hr_lane_session(hr_lane *lane, const hr_capture_state *capture, void **out);

/* ---- lane_succession.c: between enter and leave ---- */

/* Settles the lanes of a stream that is being destroyed, or whose wrapper is. */
void hr_lane_bequeath(const hr_stream *stream);

/* A reference to the retired lane in which `stream` is to capture a product, or NULL if it uses its own. */
hr_lane *hr_lane_borrow(const hr_stream *stream, const hr_capture *capture);

/* ---- lane_turn.c: while a thread is inside a hold, no other queues a use ---- */

/* Never 0, and never that of another thread. */
uint64_t hr_lane_thread(void);

/* Locks the lane unless another thread is inside. */
bool hr_lane_try_turn(hr_lane *lane);

/* Waits until no other thread is inside, with no lane locked. HR_TIMED_OUT if that thread is waiting for this one. */
hr_status hr_lane_await_turn(hr_lane *lane);

/* The two in one. */
hr_status hr_lane_take_turn(hr_lane *lane);

/* The lane is locked. Any thread may step out for the one inside. */
void hr_lane_step_in(hr_lane *lane);
void hr_lane_step_out(hr_lane *lane);

/* ---- lane.c: all but the lock and unsharing run between enter and leave ---- */

/* A thread may take it again. */
void hr_lane_lock(hr_lane *lane);
void hr_lane_unlock(hr_lane *lane);

/* These bracket a use on the lane's own stream. A begin that succeeds leaves the lane locked. The end unlocks it,
 * and returns `status` if that is a failure. */
hr_status hr_lane_begin(const hr_stream *stream, const hr_capture_state *capture, hr_lane **out);
hr_status hr_lane_end(hr_lane *lane, hr_stream *stream, const hr_capture_state *capture, hr_status status);

/* The begin for a product of ours, which in a capture of ours may use a retired lane. */
hr_status hr_lane_begin_product(const hr_stream *stream, const hr_capture_state *capture, hr_lane **out);

/* The same for a sharer's use, on any stream that is not capturing. Both find the lane locked, and a begin that fails
 * unlocks it. */
hr_status hr_lane_begin_visit(hr_lane *lane, const hr_stream *stream);
hr_status hr_lane_end_visit(hr_lane *lane, hr_stream *stream);

/* Notes that the caller may make BLAS calls of its own on `stream`, the lane's. The lane is locked, as for the next. */
void hr_lane_lend(hr_lane *lane, hr_stream *stream);

/* For a lane that is lent, as its stream enters or leaves the capture. */
hr_status hr_lane_attach_lent(hr_lane *lane, hr_stream *stream, hr_capture *capture);

/* A sharer has a reference of its own. */
void hr_lane_share(hr_lane *lane);
void hr_lane_unshare(hr_lane *lane);

/* Marks the last use if it has no mark and its stream is not capturing. The lane is locked, as for the next two. */
hr_status hr_lane_catch_up(hr_lane *lane);

/* Moves the mark off a wrapped stream, which its owner may destroy while HIP's event still points to it. */
void hr_lane_relay(hr_lane *lane);

/* Frees the released workspaces, unless a graph may use them. */
void hr_lane_collect(hr_lane *lane);

extern const hr_attachment_kind hr_lane_attachment;

#endif
