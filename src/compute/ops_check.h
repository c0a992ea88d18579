/* The checks on spans that the built-in operations share. */
#ifndef HR_COMPUTE_OPS_CHECK_H
#define HR_COMPUTE_OPS_CHECK_H

#include "headrace/ops.h"

/* Bytes in one element of a type that the caller has checked. */
size_t hr_op_element_size(hr_dtype dtype);

/* Refuses `dtype`. `supported` lists what would do. */
hr_status hr_op_refuse_dtype(hr_dtype dtype, const char *supported);

/* Checks that `*span` is on the stream's device, is aligned and holds `count` elements, and cuts it to them. */
hr_status hr_op_take_span(const char *name, hr_span *span, hr_dtype dtype, size_t count, const hr_stream *stream);

bool hr_op_spans_overlap(hr_span a, hr_span b);

#endif
