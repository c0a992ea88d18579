/* Copies and fills. On every route, no driver call gets more than HR_WINDOW bytes of pageable source, and on a device
 * that can miss pages no driver call writes into pageable memory.
 *
 * When you may touch the host memory again:
 *  - after a blocking call, or any upload from pageable memory: as soon as it returns, even if it failed;
 *  - after any other asynchronous call: once its stream has passed the copy, as a synchronize or an event tells you. */
#ifndef HEADRACE_COPY_H
#define HEADRACE_COPY_H

#include "headrace/memory.h"
#include "headrace/stream.h"

HR_BEGIN_DECLS

#define HR_WINDOW ((size_t)64 << 20)

typedef enum hr_route {
    HR_ROUTE_AUTO = 0,     /**< The policy chooses. */
    HR_ROUTE_DIRECT = 1,   /**< One driver copy. */
    HR_ROUTE_WINDOWED = 2, /**< Driver copies of at most HR_WINDOW bytes. */
    HR_ROUTE_BOUNCE = 3,   /**< Downloads only: through the calling thread's pinned buffer. */
    HR_ROUTE_STAGED = 4,   /**< Several threads, through the pinned pool. */
} hr_route;

typedef enum hr_direction {
    HR_UPLOAD = 0,
    HR_DOWNLOAD = 1,
} hr_direction;

typedef struct hr_copy_options {
    size_t struct_size;
    /** The copy runs after the work queued here. With NULL it orders as the vendor's blocking copy does: after the
     *  work on the legacy default stream and on every blocking stream, which those of hr_stream_create() are not. */
    hr_stream *stream;
    /** Lets the call return once the copy is queued on `stream`. A copy from or to pinned memory always does, and
     *  can be captured in a graph. One with pageable memory may block until it is done. */
    bool asynchronous;
    /** Asks for one route. A route that would be unsafe for this copy is refused. */
    hr_route route;
    /** If set, receives the route taken, which differs from the one chosen when no pinned memory could be had. */
    hr_route *route_taken;
} hr_copy_options;

/** The shape of a strided copy: `rows` rows of `width` bytes. A pitch is the distance in bytes between the starts of
 *  two rows, at least `width`. Bytes between rows never change. */
typedef struct hr_rows {
    size_t width;
    size_t rows;
    size_t host_pitch;
    size_t device_pitch;
} hr_rows;

/** The same for a copy between two spans. */
typedef struct hr_device_rows {
    size_t width;
    size_t rows;
    size_t to_pitch;
    size_t from_pitch;
} hr_device_rows;

/** One of many copies: all of `span`, to or from as many bytes at `host`. */
typedef struct hr_copy_range {
    hr_span span;
    void *host;
} hr_copy_range;

/** Copies `size` bytes to the start of `to`, after the work on the default stream. The range is checked before any
 *  byte moves. Thread-safe. Blocks until the bytes are on the device. */
HR_API hr_status hr_upload(hr_span to, const void *from, size_t size);

/** Copies `size` bytes from the start of `from`, after the work on the default stream.
 *  Thread-safe. Blocks until the bytes are in `to`. */
HR_API hr_status hr_download(void *to, hr_span from, size_t size);

/** hr_upload() and hr_download() with options. Thread-safe. They block unless `asynchronous` is set. */
HR_API hr_status hr_upload_with(hr_span to, const void *from, size_t size, const hr_copy_options *options);
HR_API hr_status hr_download_with(void *to, hr_span from, size_t size, const hr_copy_options *options);

/** The same with `asynchronous` set. Thread-safe. They do not block if the host memory is pinned. */
HR_API hr_status hr_upload_async(hr_span to, const void *from, size_t size, hr_stream *stream);
HR_API hr_status hr_download_async(void *to, hr_span from, size_t size, hr_stream *stream);

/** Strided copies, on the same routes. Thread-safe. They block unless `asynchronous` is set. */
HR_API hr_status hr_upload_2d(hr_span to, const void *from, hr_rows shape, const hr_copy_options *options);
HR_API hr_status hr_download_2d(void *to, hr_span from, hr_rows shape, const hr_copy_options *options);

/** Makes `count` copies in one direction, in no order, after the work on `stream`, whose device has the spans. They are
 *  staged together, so the link does not rest between them. Every range is checked before any byte moves.
 *  Thread-safe. Blocks until all the bytes have arrived. */
HR_API hr_status hr_copy_many(hr_direction direction, const hr_copy_range *ranges, size_t count, hr_stream *stream);

/** Queues a copy of `size` bytes between the starts of two spans of the stream's device, which may not overlap.
 *  It can be captured. Thread-safe. Does not wait for work. */
HR_API hr_status hr_copy_on_device(hr_span to, hr_span from, size_t size, hr_stream *stream);

/** The same for rows. They may interleave, but no byte may be both read and written. */
HR_API hr_status hr_copy_on_device_2d(hr_span to, hr_span from, hr_device_rows shape, hr_stream *stream);

/** Queues a copy of `size` bytes between spans of any two devices. Between two GPUs of one vendor, `stream` belongs to
 *  either, and hr_stream_wait() makes it follow work on the other. With a span of the CPU device, this is
 *  hr_upload_async() or hr_download_async() on the GPU's stream. On one device it is hr_copy_on_device().
 *  Failure: HR_UNSUPPORTED between two vendors' GPUs, and between two GPUs in a capture.
 *  Thread-safe. Between GPUs it does not wait for work. */
HR_API hr_status hr_copy_between_devices(hr_span to, hr_span from, size_t size, hr_stream *stream);

/** Queues the setting of the first `size` bytes of `to`, a span of the stream's device. It can be captured.
 *  Thread-safe. Does not wait for work. */
HR_API hr_status hr_fill_bytes(hr_span to, uint8_t value, size_t size, hr_stream *stream);

/** The route that the policy chooses for a contiguous copy, and, if `reason` is set, a static sentence that says why.
 *  Failure: HR_UNSUPPORTED where no route is safe. Thread-safe. Does not block. */
HR_API hr_status hr_route_for(const hr_device *device, hr_direction direction, size_t size, bool host_is_pinned,
                              hr_route *route, const char **reason);

/** "auto", "direct", "windowed", "bounce" or "staged". Thread-safe. Does not block. */
HR_API const char *hr_route_name(hr_route route);

HR_END_DECLS

#endif
