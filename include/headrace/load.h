/* Loading tensors, or plain ranges of files, onto a device, in one call that is thread-safe and blocks until the bytes
 * are there. Once it returns, even failed or cancelled, nothing more is written. Bytes between spans never change.
 * Callbacks run on the calling thread. loader.h has the same load as a handle that runs while you work. */
#ifndef HEADRACE_LOAD_H
#define HEADRACE_LOAD_H

#include "headrace/checkpoint.h"
#include "headrace/copy.h"

HR_BEGIN_DECLS

typedef struct hr_weights hr_weights;

/** Called about 20 times a second, also while the load waits for your stream, and once with `done` equal to `total`
 *  when all has arrived. Return false to cancel the load. */
typedef bool (*hr_progress_fn)(void *user, uint64_t done, uint64_t total);

/** Gives the span for the checkpoint's tensor number `tensor`. Return false to cancel the load. */
typedef bool (*hr_place_fn)(void *user, size_t tensor, hr_span *out);

/** Every `step`th index from `begin` up to but not including `end`, along one dimension of hr_tensor_info's shape.
 *  Where values share bytes or blocks, a slice must keep those whole. */
typedef struct hr_slice {
    size_t dimension;
    uint64_t begin;
    uint64_t end;
    uint64_t step; /**< 0 means 1. */
} hr_slice;

/** What to load of one tensor, and as which type. The result is dense and row-major. */
typedef struct hr_view {
    size_t tensor;
    const hr_slice *slices; /**< At most one for each dimension, in any order. Other dimensions stay whole. */
    size_t slice_count;
    /** F64, F32, F16 or BF16, from any of those or an F8 type, rounded once to the nearest even value. The tensor's own
     *  type means no cast, and 0 means the options' `float_dtype`. */
    hr_dtype dtype;
    bool as_bytes; /**< Take the tensor as one dimension of U8. */
} hr_view;

/** The bytes that a view needs on the device, where a `dtype` of 0 means no cast. Failure: HR_INVALID_ARGUMENT, as a
 *  load of it would give. Thread-safe. Does not block. */
HR_API hr_status hr_view_size(const hr_checkpoint *checkpoint, const hr_view *view, uint64_t *out);

/** Whether a load casts from the one type to the other: see hr_view's `dtype`.
 *  Thread-safe. Does not block. */
HR_API bool hr_dtype_can_cast(hr_dtype from, hr_dtype to);

/** How a load went. Its bytes, and those of hr_progress_fn, are counted as they lie on the device. */
typedef struct hr_load_report {
    size_t struct_size;
    uint64_t bytes;
    uint64_t bytes_past_cache; /**< The part of `bytes` that was read without leaving it in the page cache. */
    uint64_t readers;          /**< Threads that read. */
    hr_route route;            /**< Staged through pinned memory; windowed without it; direct on the CPU device. */
} hr_load_report;

typedef struct hr_load_options {
    size_t struct_size;
    /** No span is written until the work queued here has finished. NULL means the default stream. */
    hr_stream *stream;
    hr_progress_fn progress;
    void *user;             /**< For `progress`. */
    hr_load_report *report; /**< If set, with its `struct_size`, it is filled after a load that succeeds. */

    /* Which tensors. hr_load_ranges() ignores these. */
    const size_t *tensors; /**< Their numbers, in any order. NULL means all that are not `unlisted`. */
    size_t tensor_count;
    bool include_unlisted; /**< Makes NULL mean all. */

    /* What of them. hr_load_ranges() ignores these too. */
    const hr_view *views; /**< At most one for each tensor, in any order. A view does not choose its tensor. */
    size_t view_count;
    hr_dtype float_dtype; /**< If set, every F64, F32, F16, BF16 and F8 tensor is cast to it, and no other. */

    /** For hr_loader_start(): a wait follows your moves at once, so a small load may rest until then, and run on your
     *  thread. That takes less time than waking another. */
    bool awaited;
} hr_load_options;

/** The numbers of the tensors that `options` choose, ascending and each once. `tensors` has room for the options'
 *  `tensor_count` if they name tensors, and may then be that very array; else it has room for all.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_load_choose(const hr_checkpoint *checkpoint, const hr_load_options *options, size_t *tensors,
                                size_t *count);

/** hr_device_open() for a program that is about to load. A GPU's driver takes a good part of a second to start, so if
 *  the tensors that `options` choose are on a local disk and not cached, the first of them are read into the page cache
 *  meanwhile. `*bytes_read` says how much was. Thread-safe. Blocks. */
HR_API hr_status hr_load_open_device(const hr_checkpoint *checkpoint, const hr_load_options *options, const char *name,
                                     const hr_settings *settings, uint64_t *bytes_read, hr_device **out);

/** Loads tensors into one new allocation, each at a multiple of HR_ALIGNMENT.
 *  Ownership: free `*out` with hr_weights_destroy(); it may outlive the checkpoint.
 *  Failure: nothing stays allocated. */
HR_API hr_status hr_load(const hr_checkpoint *checkpoint, hr_device *device, const hr_load_options *options,
                         hr_weights **out);

/** Where the checkpoint's tensor number `tensor` lies. Failure: HR_NOT_FOUND if it was not loaded.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_weights_span(const hr_weights *weights, size_t tensor, hr_span *out);

/** Frees the tensors. Thread-safe. May wait for the whole device. */
HR_API void hr_weights_destroy(hr_weights *weights);

/** Loads tensors into your memory. `spans` has one entry for each of the checkpoint's tensors; those of the chosen
 *  ones must be on `device`, large enough and not overlap, and the rest are ignored. */
HR_API hr_status hr_load_into(const hr_checkpoint *checkpoint, hr_device *device, const hr_span *spans,
                              const hr_load_options *options);

/** Like hr_load_into(), but asks `place` for each chosen tensor's span, once and in order, while earlier tensors are
 *  already moving, so that your allocator's time is hidden. A span is not written until the work queued on the
 *  options' stream before `place` returned it has finished, which suits a stream-ordered allocator.
 *  Spans that overlap fail the load with HR_INVALID_ARGUMENT. If `place` refuses on an integrated device, the files are
 *  dropped from the page cache, so an allocation that failed may fit in a second load. */
HR_API hr_status hr_load_placed(const hr_checkpoint *checkpoint, hr_device *device, hr_place_fn place, void *user,
                                const hr_load_options *options);

/** Bytes of a file and where they go. */
typedef struct hr_range {
    const char *path; /**< If NULL, `descriptor` is read. */
    int descriptor;   /**< Borrowed; its position and flags stay as they are. */
    uint64_t offset;
    uint64_t size;
    hr_span span; /**< At least `size` bytes. */
} hr_range;

/** For engines with their own parser. Ranges may come in any order and may repeat a source, but their spans must not
 *  overlap. All are checked before any byte moves. */
HR_API hr_status hr_load_ranges(hr_device *device, const hr_range *ranges, size_t count,
                                const hr_load_options *options);

HR_END_DECLS

#endif
