/* Rings carry each step's input to the device, and its result back, while earlier steps still run.
 *
 *   input:   acquire, write `host`, submit
 *   result:  acquire, submit, and later receive, read `host`, release
 *
 * A slot is handed out again only when the work submitted with it has finished. On an integrated device and on the
 * CPU, kernels use the slot in place. On a discrete one it is copied on a side stream. */
#ifndef HEADRACE_RING_H
#define HEADRACE_RING_H

#include "headrace/memory.h"
#include "headrace/stream.h"

HR_BEGIN_DECLS

/** The most slots in one submission. */
#define HR_MOST_SUBMITTED 8

typedef struct hr_ring hr_ring;
typedef struct hr_replay hr_replay;

/** One turn with one slot. Pass it by value; a copy that is used after its turn is refused. */
typedef struct hr_ring_slot {
    void *host;   /**< Yours to write from acquire to submit (input), or to read from receive to release (result). */
    size_t size;  /**< The slot's size. Lower it before you submit, and no more than that is copied. */
    size_t index; /**< Which of the ring's slots it is, from 0. */
    uint64_t tag; /**< Yours: what you set before you submit a result slot comes back from hr_ring_receive(). */
    hr_span span; /**< The whole slot as the device sees it, the same at every turn. Only for the submitted work. */
    hr_ring *ring;
    uint64_t turn;
} hr_ring_slot;

/** Queues a step on `stream`: launches, matmuls, graphs, or calls of your own on hr_stream_native(). `slots` are the
 *  submitted ones, in order. If it uses other streams, `stream` must wait for them before it returns. */
typedef hr_status (*hr_work)(void *user, hr_stream *stream, const hr_ring_slot *slots);

/** Creates a ring of `slots` slots of `size` bytes, each aligned to HR_ALIGNMENT. Two slots let the host prepare a step
 *  while the one before it runs.
 *  Failure: under HEADRACE_NO_PINNED an integrated device can have no result ring. Thread-safe. Blocks while it pins.
 */
HR_API hr_status hr_input_ring_create(hr_device *device, size_t slots, size_t size, hr_ring **out);
HR_API hr_status hr_result_ring_create(hr_device *device, size_t slots, size_t size, hr_ring **out);

/** Frees the ring once its submitted work has finished. No other call on it may be running. Blocks. */
HR_API void hr_ring_destroy(hr_ring *ring);

/** Whether kernels use the slots' host memory, with no copy. Thread-safe. Does not block. */
HR_API bool hr_ring_is_in_place(const hr_ring *ring);

/** Takes the slot that has been idle longest, waiting up to `timeout` for work to finish.
 *  Failure: HR_TIMED_OUT. If every slot is held or waits to be received, so that no work's end would free one,
 *  HR_FOREVER is HR_INVALID_ARGUMENT at once; give a timeout to wait for another thread. Thread-safe. */
HR_API hr_status hr_ring_acquire(hr_ring *ring, uint64_t timeout, hr_ring_slot *out);

/** Submits `count` acquired slots, of any rings of one device, with the work that reads or writes them. It calls `work`
 *  once, on this thread, and returns its status. `stream` may not be capturing: capture inside `work`, one graph for
 *  each slot's `index`, or let hr_ring_replay() do that.
 *  Failure: if the arguments are refused, the slots are still yours. After any other failure they go back to their
 * rings, and no result is received. Thread-safe. Does not wait for work, unless HEADRACE_NO_PINNED makes its copies
 * block. */
HR_API hr_status hr_ring_submit(const hr_ring_slot *slots, size_t count, hr_stream *stream, hr_work work, void *user);

/** Takes the oldest submitted slot of a result ring, waiting up to `timeout` for its work and for nothing later.
 *  Failure: HR_TIMED_OUT. If nothing is submitted, HR_FOREVER is HR_INVALID_ARGUMENT at once. After any failure the
 *  result is still there to receive. Thread-safe. */
HR_API hr_status hr_ring_receive(hr_ring *ring, uint64_t timeout, hr_ring_slot *out);

/** Gives back a received slot, or an acquired one that you will not submit. Thread-safe. Does not block. */
HR_API hr_status hr_ring_release(hr_ring_slot slot);

/** Makes a step that runs as a graph. `work` is captured the first time that a set of slots is submitted with given
 *  sizes and tags, and is not called for those again. So all else that differs between steps must be in the slots'
 *  memory or in device memory. A set of slots gets graphs for 32 such combinations; with any further one, `work` runs
 *  directly at every step. Thread-safe. Does not block. */
HR_API hr_status hr_replay_create(hr_work work, void *user, hr_replay **out);

/** Makes `work` see 0 as the tag of every result slot, so that tags which name the steps need no graphs of their own.
 *  hr_ring_receive() still gives them back. No other call on `replay` may be running. Does not block. */
HR_API void hr_replay_hide_result_tags(hr_replay *replay);

/** Destroys the step's graphs once their launches have finished. Blocks. */
HR_API void hr_replay_destroy(hr_replay *replay);

/** hr_ring_submit() with the graph that `replay` has for these slots. Thread-safe. Blocks while it captures, and
 *  meanwhile our calls on `stream` from other threads are refused with HR_UNSUPPORTED. */
HR_API hr_status hr_ring_replay(const hr_ring_slot *slots, size_t count, hr_stream *stream, hr_replay *replay);

typedef enum hr_placement {
    HR_IN_DEVICE_MEMORY = 0,
    HR_IN_MANAGED_MEMORY = 1,
    HR_IN_PINNED_MEMORY = 2,
    HR_IN_PAGEABLE_MEMORY = 3,
    HR_IN_RING_SLOT = 4,
} hr_placement;

/** Says whether memory of this kind may be a compute input on `device`. Launches and matmuls hold their spans to it.
 *  Failure: HR_UNSUPPORTED, and the message says what to use instead. Thread-safe. Does not block. */
HR_API hr_status hr_placement_check(const hr_device *device, hr_placement placement);

HR_END_DECLS

#endif
