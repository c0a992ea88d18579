/* Built-in operations: elementwise arithmetic, casts and nearest upsampling, of any size, on every device.
 *
 * Each runs on the device of `stream`, after the work queued there, and can be captured in a graph. Each is
 * thread-safe and does not wait for the device; the first on a GPU blocks while its kernels compile.
 * Tensors are dense and lie at the start of their spans, whose addresses are multiples of the element's size.
 * A refused call writes nothing. A tensor of no elements launches nothing. */
#ifndef HEADRACE_OPS_H
#define HEADRACE_OPS_H

#include "headrace/checkpoint.h"
#include "headrace/memory.h"
#include "headrace/stream.h"

HR_BEGIN_DECLS

/* Elementwise operations take `count` elements of F32, F16 or BF16. They compute in f32 and round to nearest even, as
 * PyTorch does. `out` may be the very memory of an input whose elements are as wide; any other overlap is refused. */

/** out[i] = value */
HR_API hr_status hr_op_fill(hr_span out, double value, hr_dtype dtype, size_t count, hr_stream *stream);

/** out[i] = a[i] + b[i] */
HR_API hr_status hr_op_add(hr_span out, hr_span a, hr_span b, hr_dtype dtype, size_t count, hr_stream *stream);

/** out[i] = a[i] * b[i] */
HR_API hr_status hr_op_multiply(hr_span out, hr_span a, hr_span b, hr_dtype dtype, size_t count, hr_stream *stream);

/** out[i] = in[i] * factor, with `factor` rounded to f32. */
HR_API hr_status hr_op_scale(hr_span out, hr_span in, double factor, hr_dtype dtype, size_t count, hr_stream *stream);

/** out[i] = in[i]. Between equal types it copies the bits. */
HR_API hr_status hr_op_cast(hr_span out, hr_dtype out_dtype, hr_span in, hr_dtype in_dtype, size_t count,
                            hr_stream *stream);

typedef enum hr_image_layout {
    HR_IMAGE_NCHW = 0,
    HR_IMAGE_NHWC = 1, /**< PyTorch's channels_last. */
} hr_image_layout;

typedef enum hr_upsample_mode {
    HR_UPSAMPLE_NEAREST = 0,       /**< Output x reads input floor(x / scale). */
    HR_UPSAMPLE_NEAREST_EXACT = 1, /**< Output x reads input floor((x + 0.5) / scale). */
} hr_upsample_mode;

/** A batch of images and their new size. Heights and widths are from 1 to INT32_MAX. */
typedef struct hr_upsampling {
    size_t struct_size;
    hr_dtype dtype; /**< U8, F16, BF16, F32 or F64. */
    hr_image_layout layout;
    hr_upsample_mode mode;
    size_t batch;
    size_t channels;
    size_t height;
    size_t width;

    /* Set either both sizes or both scales. A scale gives the size floor(input size * scale), and may be under 1. */
    size_t out_height;
    size_t out_width;
    double scale_height;
    double scale_width;
} hr_upsampling;

/** Resizes images bit for bit as torch.nn.functional.interpolate() does on a GPU. `out` has the layout of `in`, and
 *  may not overlap it. Positions are computed in f32, with a step of 1 / scale or else input size / output size, and an
 *  axis that keeps its size is copied. */
HR_API hr_status hr_op_upsample(hr_span out, hr_span in, const hr_upsampling *upsampling, hr_stream *stream);

/** Checks `upsampling` and gives the output's height, width and size in bytes. Any of the three may be NULL.
 *  Thread-safe. Does not block. */
HR_API hr_status hr_op_upsample_size(const hr_upsampling *upsampling, size_t *height, size_t *width, size_t *bytes);

HR_END_DECLS

#endif
