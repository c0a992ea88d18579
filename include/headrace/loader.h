/* A load as a handle: it takes moves while it runs on other threads, and says which tensors have arrived. So an engine
 * can compute with the first layer while the last is on its way. Every function but hr_loader_finish() is thread-safe.
 * The first failure of a move, or a cancellation, stops them all. A forked child can only finish its parent's loader.
 */
#ifndef HEADRACE_LOADER_H
#define HEADRACE_LOADER_H

#include "headrace/load.h"

HR_BEGIN_DECLS

typedef struct hr_loader hr_loader;

/** In place of a tensor's number: every move that has been added. */
#define HR_ALL_TENSORS SIZE_MAX

/** One dimension of a strided move. Strides count elements. */
typedef struct hr_dimension {
    uint64_t length;
    uint64_t from_stride; /**< Among the tensor's elements, in row-major order. 0 repeats them. */
    uint64_t to_stride;   /**< In the span. No two elements may have the same place. */
} hr_dimension;

/** Some of a tensor, an optional cast, and where it goes. A tensor may have any number of moves. */
typedef struct hr_move {
    hr_view view; /**< With no `dimensions`, what it gives lies densely at the start of the span. */
    hr_span span;

    /** Optional, in place of the view's slices and in any order: element (i, j, ...) is the tensor's element number
     *  `first` + i * from_stride + ..., and goes to the span's number i * to_stride + ... So a move can transpose, and
     *  can fill some columns of a matrix. Where values share bytes or blocks, it must keep those whole. */
    const hr_dimension *dimensions;
    size_t rank;
    uint64_t first;
} hr_move;

/** Starts a load that has no moves yet. The options' choice of tensors and views says what you expect to add, and only
 *  guides the way of reading. Their `progress` runs within the calls that wait, and their `stream` must be NULL.
 *  Ownership: the checkpoint stays open, and the options' `report` valid, until you call hr_loader_finish().
 *  Closing the device cancels the load. Does not wait for a device, and may look into the page cache. */
HR_API hr_status hr_loader_start(const hr_checkpoint *checkpoint, hr_device *device, const hr_load_options *options,
                                 hr_loader **out);

/** Queues moves, which start in order. None writes before the work now queued on `stream` has finished; NULL means the
 *  default stream. Where spans overlap, the later move's bytes stay.
 *  Ownership: `moves` is borrowed until return. A span is written until a wait for its tensor says otherwise.
 *  Failure: if one move is invalid none is queued, and the load goes on. Does not wait for any of them. */
HR_API hr_status hr_loader_add(hr_loader *loader, const hr_move *moves, size_t count, hr_stream *stream);

/** Waits up to `timeout` nanoseconds, or HR_FOREVER, for all moves of a tensor so far. HR_NO_WAIT polls. Copies
 *  that are on the link already are waited for beyond the timeout.
 *  HR_OK means that the tensor is whole and of the version that was opened, also after the load has failed. A hash
 *  covers a whole file, so only hr_loader_finish() can tell that one does not match.
 *  Failure: HR_TIMED_OUT; HR_NOT_FOUND if it has no move; or the load's own, and then nothing more is written. If a
 *  source timed out, that is HR_IO_ERROR here. */
HR_API hr_status hr_loader_wait(hr_loader *loader, size_t tensor, uint64_t timeout);

/** Like hr_loader_wait(), but it returns once the tensor's copies are queued, and later work on `stream` waits for
 *  them. A capturing stream is refused. */
HR_API hr_status hr_loader_fence(hr_loader *loader, size_t tensor, uint64_t timeout, hr_stream *stream);

/** The bytes that have been read and sent, and those of all moves so far. Does not block. */
HR_API void hr_loader_progress(const hr_loader *loader, uint64_t *done, uint64_t *total);

/** Runs your `allocate` on this thread, with the device current and so that allocating spoils no capture of another
 *  thread's. If it returns false on an integrated device, the files leave the page cache and it runs once more.
 *  Failure: HR_OUT_OF_MEMORY if it returned false in the end; the load goes on. */
HR_API hr_status hr_loader_allocate(hr_loader *loader, bool (*allocate)(void *user), void *user);

/** Stops the load, even one that waits for a stream. On return nothing more is written, and hr_loader_wait() tells
 *  which tensors are whole. Blocks for the reads that are under way. Accepts NULL. */
HR_API void hr_loader_cancel(hr_loader *loader);

/** Waits for every move, fills the options' `report`, and frees the loader whatever the result. No other call on it
 *  may be under way. Accepts NULL. Failure: the load's own, which is HR_CANCELLED after a cancellation. */
HR_API hr_status hr_loader_finish(hr_loader *loader);

HR_END_DECLS

#endif
