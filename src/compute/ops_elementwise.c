/* Elementwise operations: their checks, their tiling and the choice of a kernel. */
#include <float.h>
#include <math.h>

#include "base/checked.h"
#include "base/error.h"
#include "compute/builtin.h"
#include "compute/ops_check.h"
#include "device/stream.h"

#define HR_PLAN_ONLY
#include "compute/kernels/elementwise.c" // NOLINT(bugprone-suspicious-include): a kernel's text has no headers

HR_BUILTIN(elementwise, fill_f32);
HR_BUILTIN(elementwise, fill_f16);
HR_BUILTIN(elementwise, fill_bf16);
HR_BUILTIN(elementwise, scale_f32);
HR_BUILTIN(elementwise, scale_f16);
HR_BUILTIN(elementwise, scale_bf16);
HR_BUILTIN(elementwise, add_f32);
HR_BUILTIN(elementwise, add_f16);
HR_BUILTIN(elementwise, add_bf16);
HR_BUILTIN(elementwise, multiply_f32);
HR_BUILTIN(elementwise, multiply_f16);
HR_BUILTIN(elementwise, multiply_bf16);
HR_BUILTIN(elementwise, copy_32);
HR_BUILTIN(elementwise, copy_16);
HR_BUILTIN(elementwise, f32_from_f16);
HR_BUILTIN(elementwise, f32_from_bf16);
HR_BUILTIN(elementwise, f16_from_f32);
HR_BUILTIN(elementwise, f16_from_bf16);
HR_BUILTIN(elementwise, bf16_from_f32);
HR_BUILTIN(elementwise, bf16_from_f16);

/* A cache line of a GPU. A team's stores start on one. */
enum { LINE_SIZE = 128 };

typedef enum operation { FILL, SCALE, ADD, MULTIPLY, FROM_F32, FROM_F16, FROM_BF16, OPERATIONS } operation;

/* An output type, with its largest finite value and its kernels. */
typedef struct float_type {
    hr_dtype dtype;
    double largest;
    operation cast_from_it;
    const hr_builtin *kernels[OPERATIONS];
} float_type;

#define ARITHMETIC(type) &builtin_fill_##type, &builtin_scale_##type, &builtin_add_##type, &builtin_multiply_##type

static const float_type types[] = {
    {HR_DTYPE_F32,
     FLT_MAX,
     FROM_F32,
     {ARITHMETIC(f32), &builtin_copy_32, &builtin_f32_from_f16, &builtin_f32_from_bf16}},
    {HR_DTYPE_F16,
     65504.0,
     FROM_F16,
     {ARITHMETIC(f16), &builtin_f16_from_f32, &builtin_copy_16, &builtin_f16_from_bf16}},
    {HR_DTYPE_BF16,
     0x1.fep127,
     FROM_BF16,
     {ARITHMETIC(bf16), &builtin_bf16_from_f32, &builtin_bf16_from_f16, &builtin_copy_16}},
};

typedef struct request {
    operation op;
    hr_dtype out_dtype, in_dtype;
    size_t count;
    float scalar;
    hr_span out;
    size_t input_count;
    hr_span inputs[2];
} request;

static hr_status find_type(hr_dtype dtype, const float_type **out) {
    for (size_t i = 0; i < HR_COUNT(types); i++) {
        *out = &types[i];
        if (types[i].dtype == dtype) return HR_OK;
    }
    return hr_op_refuse_dtype(dtype, "F32, F16 or BF16");
}

static hr_status take_spans(request *call, const hr_stream *stream) {
    HR_TRY(hr_op_take_span("out", &call->out, call->out_dtype, call->count, stream));
    for (size_t i = 0; i < call->input_count; i++) {
        const char *name = call->input_count == 1 ? "in" : i == 0 ? "a" : "b";
        hr_span *input = &call->inputs[i];

        HR_TRY(hr_op_take_span(name, input, call->in_dtype, call->count, stream));
        bool in_place = input->address == call->out.address && input->size == call->out.size;
        if (!in_place && hr_op_spans_overlap(*input, call->out)) {
            return hr_fail(
                HR_INVALID_ARGUMENT,
                "out (%zu bytes at %p) overlaps part of %s (%zu bytes at %p); they must be the same or apart",
                call->out.size, call->out.address, name, input->size, input->address);
        }
    }
    return HR_OK;
}

static hr_elementwise_plan plan_for(const request *call) {
    size_t out_size = hr_op_element_size(call->out_dtype), in_size = hr_op_element_size(call->in_dtype);
    size_t pack = sizeof(hr_vector) / hr_max(out_size, in_size);
    size_t skew = (uintptr_t)call->out.address % LINE_SIZE / out_size;
    size_t tiles = hr_divide_up(call->count + skew, pack * HR_THREAD_PACKS * HR_TEAM_THREADS);
    bool aligned = true;

    for (size_t i = 0; i < call->input_count; i++) {
        if ((uintptr_t)call->inputs[i].address / in_size % pack != skew % pack) aligned = false;
    }
    return (hr_elementwise_plan){.items = tiles * HR_TEAM_THREADS,
                                 .count = call->count,
                                 .skew = (hr_u32)skew,
                                 .aligned = aligned,
                                 .scalar = call->scalar};
}

static hr_status run(request call, hr_stream *stream) {
    const float_type *type;
    hr_kernel *kernel;

    if (!stream) return hr_fail_null("stream");
    HR_TRY(find_type(call.out_dtype, &type));
    HR_TRY(take_spans(&call, stream));
    if (call.count == 0) return HR_OK;

    hr_elementwise_plan plan = plan_for(&call);
    hr_argument arguments[] = {hr_writes(call.out), hr_reads(call.inputs[0]), hr_reads(call.inputs[1]), HR_VALUE(plan)};
    HR_TRY(hr_builtin_kernel(stream->device, type->kernels[call.op], &kernel));
    return hr_launch(kernel, plan.items, arguments, HR_COUNT(arguments), stream);
}

/* Rounds to the neighbour whose last bit is set, after which rounding to 16 bits gives what one rounding would. */
static float round_to_odd(double value) {
    float nearest = (float)value;
    hr_u32 bits = hr_f32_to_bits(nearest);

    if (!isfinite(value) || nearest == value) return nearest;
    if (fabs((double)nearest) > fabs(value)) bits--;
    return hr_f32_from_bits(bits | 1U);
}

hr_status hr_op_fill(hr_span out, double value, hr_dtype dtype, size_t count, hr_stream *stream) {
    const float_type *type;

    HR_TRY(find_type(dtype, &type));
    if (isfinite(value) && fabs(value) > type->largest) {
        return hr_fail(HR_INVALID_ARGUMENT, "the value %g overflows %s", value, hr_dtype_name(dtype));
    }
    float scalar = dtype == HR_DTYPE_F32 ? (float)value : round_to_odd(value);
    return run(
        (request){.op = FILL, .out_dtype = dtype, .in_dtype = dtype, .count = count, .scalar = scalar, .out = out},
        stream);
}

static hr_status combine(operation op, hr_span out, hr_span a, hr_span b, hr_dtype dtype, size_t count,
                         hr_stream *stream) {
    return run((request){.op = op,
                         .out_dtype = dtype,
                         .in_dtype = dtype,
                         .count = count,
                         .out = out,
                         .input_count = 2,
                         .inputs = {a, b}},
               stream);
}

hr_status hr_op_add(hr_span out, hr_span a, hr_span b, hr_dtype dtype, size_t count, hr_stream *stream) {
    return combine(ADD, out, a, b, dtype, count, stream);
}

hr_status hr_op_multiply(hr_span out, hr_span a, hr_span b, hr_dtype dtype, size_t count, hr_stream *stream) {
    return combine(MULTIPLY, out, a, b, dtype, count, stream);
}

hr_status hr_op_scale(hr_span out, hr_span in, double factor, hr_dtype dtype, size_t count, hr_stream *stream) {
    return run((request){.op = SCALE,
                         .out_dtype = dtype,
                         .in_dtype = dtype,
                         .count = count,
                         .scalar = (float)factor,
                         .out = out,
                         .input_count = 1,
                         .inputs = {in}},
               stream);
}

hr_status hr_op_cast(hr_span out, hr_dtype out_dtype, hr_span in, hr_dtype in_dtype, size_t count, hr_stream *stream) {
    const float_type *from;

    HR_TRY(find_type(in_dtype, &from));
    return run((request){.op = from->cast_from_it,
                         .out_dtype = out_dtype,
                         .in_dtype = in_dtype,
                         .count = count,
                         .out = out,
                         .input_count = 1,
                         .inputs = {in}},
               stream);
}
