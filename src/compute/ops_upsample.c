/* Nearest upsampling: its sizes, its plan and the choice of a kernel. */
#include <math.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "compute/builtin.h"
#include "compute/ops_check.h"
#include "device/stream.h"

#define HR_PLAN_ONLY
#include "compute/kernels/upsample.c" // NOLINT(bugprone-suspicious-include): a kernel's text has no headers

HR_BUILTIN(upsample, gather_1_1);
HR_BUILTIN(upsample, gather_1_4);
HR_BUILTIN(upsample, gather_1_16);
HR_BUILTIN(upsample, gather_2_2);
HR_BUILTIN(upsample, gather_2_4);
HR_BUILTIN(upsample, gather_2_16);
HR_BUILTIN(upsample, gather_4_4);
HR_BUILTIN(upsample, gather_4_16);
HR_BUILTIN(upsample, gather_8_8);
HR_BUILTIN(upsample, gather_8_16);
HR_BUILTIN(upsample, gather_16_16);
HR_BUILTIN(upsample, double_1);
HR_BUILTIN(upsample, double_2);
HR_BUILTIN(upsample, double_4);
HR_BUILTIN(upsample, double_8);

enum {
    THREAD_BYTES = sizeof(hr_vector),
    THREADS_TO_FILL_A_MULTIPROCESSOR = 2048,
    EXACT_HALVES = 1 << 23, /* below this, f32 holds x + 0.5 */
};

typedef struct variant {
    size_t load, store; /* bytes */
    size_t band_rows;   /* more where a thread has more columns to work out first */
    const hr_builtin *kernel;
} variant;

/* The first that the addresses and sizes allow is taken. */
static const variant gathers[] = {
    {16, 16, 4, &builtin_gather_16_16}, {8, 16, 6, &builtin_gather_8_16}, {8, 8, 6, &builtin_gather_8_8},
    {4, 16, 6, &builtin_gather_4_16},   {4, 4, 6, &builtin_gather_4_4},   {2, 16, 12, &builtin_gather_2_16},
    {2, 4, 12, &builtin_gather_2_4},    {2, 2, 12, &builtin_gather_2_2},  {1, 16, 12, &builtin_gather_1_16},
    {1, 4, 12, &builtin_gather_1_4},    {1, 1, 12, &builtin_gather_1_1},
};

/* For pixels of `load` bytes that each come twice. */
static const variant doublers[] = {
    {1, 16, 4, &builtin_double_1},
    {2, 16, 4, &builtin_double_2},
    {4, 16, 4, &builtin_double_4},
    {8, 16, 4, &builtin_double_8},
};

/* A checked request. */
typedef struct resizing {
    hr_dtype dtype;
    hr_upsample_axis y, x;
    size_t planes;
    size_t pixel; /* bytes */
    size_t in_count, out_count;
} resizing;

static hr_status check_kinds(const hr_upsampling *asked) {
    hr_dtype dtype = asked->dtype;

    if (dtype != HR_DTYPE_U8 && dtype != HR_DTYPE_F16 && dtype != HR_DTYPE_BF16 && dtype != HR_DTYPE_F32 &&
        dtype != HR_DTYPE_F64) {
        return hr_op_refuse_dtype(dtype, "U8, F16, BF16, F32 or F64");
    }
    if (asked->layout != HR_IMAGE_NCHW && asked->layout != HR_IMAGE_NHWC) {
        return hr_fail(HR_INVALID_ARGUMENT, "%d is not an image layout", (int)asked->layout);
    }
    if (asked->mode != HR_UPSAMPLE_NEAREST && asked->mode != HR_UPSAMPLE_NEAREST_EXACT) {
        return hr_fail(HR_INVALID_ARGUMENT, "%d is not an upsampling mode", (int)asked->mode);
    }
    if ((asked->out_height != 0 || asked->out_width != 0) == (asked->scale_height != 0 || asked->scale_width != 0)) {
        return hr_fail(HR_INVALID_ARGUMENT, "set either out_height and out_width, or scale_height and scale_width");
    }
    return HR_OK;
}

static hr_status check_length(const char *prefix, const char *name, size_t length) {
    if (length >= 1 && length <= INT32_MAX) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s%s is %zu; it must be from 1 to %d", prefix, name, length, INT32_MAX);
}

static hr_status axis_by_size(const char *name, size_t in, size_t out, hr_upsample_axis *axis) {
    HR_TRY(check_length("", name, in));
    HR_TRY(check_length("out_", name, out));
    *axis = (hr_upsample_axis){.in = (hr_u32)in, .out = (hr_u32)out, .step = (float)in / (float)out};
    return HR_OK;
}

static hr_status axis_by_scale(const char *name, size_t in, double scale, hr_upsample_axis *axis) {
    double out = (double)in * scale;

    HR_TRY(check_length("", name, in));
    if (isnan(out) || out < 1 || out >= (double)INT32_MAX + 1) {
        return hr_fail(HR_INVALID_ARGUMENT, "scale_%s %g turns %zu into %g; the result must be from 1 to %d", name,
                       scale, in, out, INT32_MAX);
    }
    *axis = (hr_upsample_axis){.in = (hr_u32)in, .out = (hr_u32)out, .step = (float)(1.0 / scale)};
    return HR_OK;
}

static hr_status count_elements(const hr_upsampling *asked, size_t height, size_t width, size_t *count) {
    size_t bytes;

    if (hr_multiply(asked->batch, asked->channels, count) && hr_multiply(*count, height * width, count) &&
        hr_multiply(*count, hr_op_element_size(asked->dtype), &bytes) && bytes <= INT64_MAX) {
        return HR_OK;
    }
    return hr_fail(HR_INVALID_ARGUMENT, "the size of %zu x %zu x %zu x %zu elements of %s overflows", asked->batch,
                   asked->channels, height, width, hr_dtype_name(asked->dtype));
}

static hr_status resolve(const hr_upsampling *theirs, resizing *out) {
    hr_upsampling asked;

    if (!theirs) return hr_fail_null("upsampling");
    HR_TRY(hr_sized_read(theirs, "hr_upsampling", &asked, sizeof asked));
    HR_TRY(check_kinds(&asked));
    if (asked.out_height != 0 || asked.out_width != 0) {
        HR_TRY(axis_by_size("height", asked.height, asked.out_height, &out->y));
        HR_TRY(axis_by_size("width", asked.width, asked.out_width, &out->x));
    } else {
        HR_TRY(axis_by_scale("height", asked.height, asked.scale_height, &out->y));
        HR_TRY(axis_by_scale("width", asked.width, asked.scale_width, &out->x));
    }
    HR_TRY(count_elements(&asked, out->y.in, out->x.in, &out->in_count));
    HR_TRY(count_elements(&asked, out->y.out, out->x.out, &out->out_count));

    bool interleaved = asked.layout == HR_IMAGE_NHWC;
    out->dtype = asked.dtype;
    out->y.offset = out->x.offset = asked.mode == HR_UPSAMPLE_NEAREST_EXACT ? 0.5F : 0.0F;
    out->planes = asked.batch * (interleaved ? 1 : asked.channels);
    out->pixel = hr_op_element_size(asked.dtype) * (interleaved ? asked.channels : 1);
    return HR_OK;
}

static const variant *choose_variant(const resizing *resize, uintptr_t out, uintptr_t in) {
    size_t loads = in | resize->pixel, stores = out | resize->x.out * resize->pixel;
    bool twice = resize->x.out == 2 * resize->x.in && resize->x.step == 0.5F && resize->x.out <= EXACT_HALVES;
    const variant *gather = gathers;

    for (size_t i = 0; i < HR_COUNT(doublers); i++) {
        if (twice && doublers[i].load == resize->pixel && in % 8 == 0 && stores % 16 == 0) return &doublers[i];
    }
    while (loads % gather->load != 0 || stores % gather->store != 0) gather++;
    return gather;
}

/* The multiplier is 2^(64 + shift) / divisor, rounded up, less its 65th bit. */
static hr_divider divider_for(uint64_t divisor) {
    hr_divider divider = {.divisor = divisor};

    while ((uint64_t)1 << divider.shift < divisor) divider.shift++;
    __uint128_t excess = ((uint64_t)1 << divider.shift) - divisor;
    divider.multiplier = (uint64_t)((excess << 64) / divisor) + 1;
    return divider;
}

static hr_upsample_plan plan_for(const resizing *resize, const variant *chosen, const hr_traits *traits) {
    size_t out_row = resize->x.out * resize->pixel, threads = hr_divide_up(out_row, THREAD_BYTES);
    /* Bands are short where tall ones would leave part of the device idle. */
    size_t spare = resize->planes * resize->y.out * threads / THREADS_TO_FILL_A_MULTIPROCESSOR;
    size_t band_rows = hr_clamp(spare / hr_max(traits->multiprocessors, 1), 1, chosen->band_rows);
    size_t bands = hr_divide_up(resize->y.out, band_rows);

    return (hr_upsample_plan){.items = resize->planes * bands * threads,
                              .in_row = resize->x.in * resize->pixel,
                              .out_row = out_row,
                              .pixel = divider_for(resize->pixel),
                              .threads = divider_for(threads),
                              .bands = divider_for(bands),
                              .y = resize->y,
                              .x = resize->x,
                              .band_rows = (hr_u32)band_rows};
}

hr_status hr_op_upsample(hr_span out, hr_span in, const hr_upsampling *upsampling, hr_stream *stream) {
    resizing resize;
    hr_kernel *kernel;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(resolve(upsampling, &resize));
    HR_TRY(hr_op_take_span("out", &out, resize.dtype, resize.out_count, stream));
    HR_TRY(hr_op_take_span("in", &in, resize.dtype, resize.in_count, stream));
    if (resize.out_count == 0) return HR_OK;
    if (hr_op_spans_overlap(out, in)) {
        return hr_fail(HR_INVALID_ARGUMENT, "out (%zu bytes at %p) overlaps in (%zu bytes at %p)", out.size,
                       out.address, in.size, in.address);
    }

    const variant *chosen = choose_variant(&resize, (uintptr_t)out.address, (uintptr_t)in.address);
    hr_upsample_plan plan = plan_for(&resize, chosen, &stream->device->policy.traits);
    hr_argument arguments[] = {hr_writes(out), hr_reads(in), HR_VALUE(plan)};
    HR_TRY(hr_builtin_kernel(stream->device, chosen->kernel, &kernel));
    return hr_launch(kernel, plan.items, arguments, HR_COUNT(arguments), stream);
}

hr_status hr_op_upsample_size(const hr_upsampling *upsampling, size_t *height, size_t *width, size_t *bytes) {
    resizing resize;

    HR_TRY(resolve(upsampling, &resize));
    if (height) *height = resize.y.out;
    if (width) *width = resize.x.out;
    if (bytes) *bytes = resize.out_count * hr_op_element_size(resize.dtype);
    return HR_OK;
}
