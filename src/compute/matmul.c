/* Matrix products: the checks on their sizes and memory, and then one call of the driver. */
#include "base/checked.h"
#include "base/error.h"
#include "base/sized.h"
#include "compute/lane.h"
#include "device/memory.h"
#include "device/placement.h"

enum { OUT, A, B, BIAS, OPERANDS };
static const char *const names[OPERANDS] = {"out", "a", "b", "bias"};

/* A product that has passed the checks which need no driver. Each span is cut to the bytes that are used. */
typedef struct request {
    hr_gemm gemm;
    hr_span spans[OPERANDS];
} request;

static hr_status blame(size_t operand, hr_status status) {
    return status == HR_OK ? HR_OK : hr_fail(status, "%s: %s", names[operand], hr_last_error());
}

static hr_status check_sizes(const hr_product *product) {
    static const char *const fields[] = {"m", "n", "k", "batch", "leading_a", "leading_b", "leading_out"};
    const size_t sizes[] = {product->m,         product->n,         product->k,          product->batch,
                            product->leading_a, product->leading_b, product->leading_out};

    if (product->dtype != HR_DTYPE_F32 && product->dtype != HR_DTYPE_F16 && product->dtype != HR_DTYPE_BF16)
        return hr_fail(HR_INVALID_ARGUMENT, "dtype is %d, but must be F32, F16 or BF16", (int)product->dtype);
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        if (sizes[i] > INT32_MAX)
            return hr_fail(HR_INVALID_ARGUMENT, "%s is %zu, but must be at most %d", fields[i], sizes[i], INT32_MAX);
    }
    return HR_OK;
}

/* Fills in the operand's defaults, and gives the bytes from its first element to its last. */
static hr_status measure(hr_operand *operand, size_t rows, size_t columns, const hr_gemm *gemm, size_t *bytes) {
    size_t count = operand->transposed ? columns : rows, length = operand->transposed ? rows : columns;

    *bytes = 0;
    if (operand->leading == 0) operand->leading = length;
    if (operand->leading < length) {
        return hr_fail(HR_INVALID_ARGUMENT, "its leading dimension, %zu, is less than its stored rows of %zu",
                       operand->leading, length);
    }
    if (count == 0 || length == 0) return HR_OK;
    if (hr_multiply(gemm->batch - 1, operand->stride, bytes) &&
        hr_add(*bytes, (count - 1) * operand->leading + length, bytes) &&
        hr_multiply(*bytes, hr_gemm_element_size(gemm->dtype), bytes))
        return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "its size overflows");
}

static hr_status cut(hr_span *span, size_t bytes, const hr_gemm *gemm, const hr_device *device) {
    size_t element = hr_gemm_element_size(gemm->dtype);

    if (bytes > 0) {
        HR_TRY(hr_span_check(*span, bytes));
        if (span->device && !hr_same_gpu(span->device, device))
            return hr_fail(HR_INVALID_ARGUMENT, "the span belongs to %s", span->device->name);
        if ((uintptr_t)span->address % element != 0)
            return hr_fail(HR_INVALID_ARGUMENT, "its address, %p, is no multiple of %zu", span->address, element);
    }
    span->size = bytes;
    return HR_OK;
}

static hr_status check_operands(request *job, const hr_device *device) {
    hr_gemm *gemm = &job->gemm;
    bool has_bias = job->spans[BIAS].address || job->spans[BIAS].size > 0 || job->spans[BIAS].device;
    size_t bytes[OPERANDS] = {[BIAS] = has_bias ? gemm->n * hr_gemm_element_size(gemm->dtype) : 0};

    HR_TRY(blame(OUT, measure(&gemm->out, gemm->m, gemm->n, gemm, &bytes[OUT])));
    HR_TRY(blame(A, measure(&gemm->a, gemm->m, gemm->k, gemm, &bytes[A])));
    HR_TRY(blame(B, measure(&gemm->b, gemm->k, gemm->n, gemm, &bytes[B])));
    for (size_t i = 0; i < OPERANDS; i++)
        HR_TRY(blame(i, cut(&job->spans[i], bytes[OUT] > 0 ? bytes[i] : 0, gemm, device)));
    return HR_OK;
}

static bool overlap(hr_span one, hr_span other) {
    return one.size > 0 && other.size > 0 &&
           ((uintptr_t)one.address - (uintptr_t)other.address < other.size ||
            (uintptr_t)other.address - (uintptr_t)one.address < one.size);
}

/* The outputs of a batch lie one after another, or side by side within the rows as attention's heads do. */
static hr_status check_output_is_apart(const request *job) {
    const hr_gemm *gemm = &job->gemm;
    size_t leading = gemm->out.leading, stride = gemm->out.stride;

    for (size_t i = A; i < OPERANDS; i++) {
        if (overlap(job->spans[OUT], job->spans[i])) return hr_fail(HR_INVALID_ARGUMENT, "out overlaps %s", names[i]);
    }
    if (gemm->batch == 1 || stride >= (gemm->m - 1) * leading + gemm->n) return HR_OK;
    if (stride >= gemm->n && (gemm->batch - 1) * stride + gemm->n <= leading) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "stride_out is %zu, so the outputs of the batch run into each other", stride);
}

static hr_gemm gemm_of(const hr_product *product, const hr_span spans[OPERANDS]) {
    return (hr_gemm){
        .dtype = product->dtype,
        .m = product->m,
        .n = product->n,
        .k = product->k,
        .batch = hr_max(product->batch, 1),
        .a = {spans[A].address, product->leading_a, product->stride_a, product->transpose_a},
        .b = {spans[B].address, product->leading_b, product->stride_b, product->transpose_b},
        .out = {spans[OUT].address, product->leading_out, product->stride_out, false},
        .bias = spans[BIAS].address,
        .alpha = product->alpha == 0 ? 1 : product->alpha,
        .beta = product->beta,
    };
}

/* With no `gemm` it only prepares the stream. Between enter and leave, like the next two. */
static hr_status use_lane(hr_stream *stream, const hr_capture_state *capture, hr_gemm *gemm) {
    hr_lane *lane = NULL;
    void *session = NULL;
    hr_span workspace;

    HR_TRY((gemm ? hr_lane_begin_product : hr_lane_begin)(stream, capture, &lane));
    hr_status status = hr_lane_session(lane, capture, &session);
    if (status == HR_OK)
        status =
            hr_workspace_set_claim(&lane->workspaces, stream->device, NULL, HR_WORKSPACE_BLASLT, false, &workspace);
    if (status == HR_OK && gemm) {
        gemm->workspace = workspace.address;
        gemm->workspace_size = workspace.size;
        gemm->stream = stream->native;
        status = hr_blas_of(stream->device->info.kind)->multiply(session, gemm);
    }
    if (lane->is_retired) hr_workspace_set_release(&lane->workspaces, NULL); /* only its graphs keep it */
    return hr_lane_end(lane, stream, capture, status);
}

static hr_status prepare(hr_stream *stream) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    return use_lane(stream, &capture, NULL);
}

static hr_status submit(hr_stream *stream, request *job) {
    hr_capture_state capture;

    if (job->spans[OUT].size == 0) return HR_OK;
    HR_TRY(hr_capture_state_of(stream, &capture));
    for (size_t i = 0; i < OPERANDS; i++) HR_TRY(blame(i, hr_placement_admit(stream, &capture, job->spans[i])));
    return use_lane(stream, &capture, &job->gemm);
}

static hr_status multiply(hr_span out, hr_span a, hr_span b, const hr_product *product, hr_stream *stream) {
    request job = {.spans = {[OUT] = out, [A] = a, [B] = b, [BIAS] = product->bias}};
    hr_status status;

    job.gemm = gemm_of(product, job.spans);
    HR_TRY(check_sizes(product));
    HR_TRY(check_operands(&job, stream->device));
    if (job.spans[OUT].size > 0) HR_TRY(check_output_is_apart(&job));
    HR_ON_DEVICE(status, stream->device, submit(stream, &job));
    return status;
}

hr_status hr_matmul(hr_span out, hr_span a, hr_span b, const hr_product *product, hr_stream *stream) {
    hr_product ours;

    if (!product || !stream) return hr_fail_null(!product ? "product" : "stream");
    HR_TRY(hr_sized_read(product, "hr_product", &ours, sizeof ours));
    hr_status status = multiply(out, a, b, &ours, stream);
    if (status == HR_OK) return HR_OK;
    return hr_fail(status, "cannot multiply %zu x %zu by %zu x %zu on %s: %s", ours.m, ours.k, ours.k, ours.n,
                   stream->device->name, hr_last_error());
}

hr_status hr_matmul_prepare(hr_stream *stream) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_ON_DEVICE(status, stream->device, prepare(stream));
    return status;
}
