/* The checks on spans that the built-in operations share. */
#include "compute/ops_check.h"

#include "base/checked.h"
#include "base/error.h"
#include "device/memory.h"
#include "device/stream.h"
#include "format/dtype.h"

size_t hr_op_element_size(hr_dtype dtype) { return hr_dtype_bits(dtype) / 8; }

hr_status hr_op_refuse_dtype(hr_dtype dtype, const char *supported) {
    const char *name = hr_dtype_name(dtype);

    if (!name) return hr_fail(HR_INVALID_ARGUMENT, "%d is not a dtype; use %s", (int)dtype, supported);
    return hr_fail(HR_UNSUPPORTED, "the operation takes %s, not %s", supported, name);
}

static hr_status take(hr_span *span, hr_dtype dtype, size_t count, const hr_stream *stream) {
    size_t element = hr_op_element_size(dtype), bytes;

    if (!hr_multiply(count, element, &bytes) || bytes > INT64_MAX) {
        return hr_fail(HR_INVALID_ARGUMENT, "the size of %zu elements of %s overflows", count, hr_dtype_name(dtype));
    }
    HR_TRY(hr_span_check(*span, bytes));
    HR_TRY(hr_stream_check_device(stream, span->device));
    if ((uintptr_t)span->address % element != 0) {
        return hr_fail(HR_INVALID_ARGUMENT, "the address %p is not a multiple of %zu, as %s needs", span->address,
                       element, hr_dtype_name(dtype));
    }
    span->size = bytes;
    return HR_OK;
}

hr_status hr_op_take_span(const char *name, hr_span *span, hr_dtype dtype, size_t count, const hr_stream *stream) {
    hr_status status = take(span, dtype, count, stream);
    return status == HR_OK ? HR_OK : hr_fail(status, "%s: %s", name, hr_last_error());
}

bool hr_op_spans_overlap(hr_span a, hr_span b) {
    uintptr_t a_start = (uintptr_t)a.address, b_start = (uintptr_t)b.address;
    return a_start < b_start + b.size && b_start < a_start + a.size;
}
