/* From a view of a tensor to the bytes of its file that the view takes. */
#ifndef HR_LOAD_VIEW_H
#define HR_LOAD_VIEW_H

#include "headrace/load.h"

/* Each axis at least doubles the size. */
enum { HR_MOST_AXES = 64 };

typedef struct hr_axis {
    uint64_t count;  /* 2 or more */
    uint64_t stride; /* in bytes of the file */
} hr_axis;

/* Runs of equal length, in the order of the file, that are packed together and perhaps cast. */
typedef struct hr_pattern {
    uint64_t run; /* in bytes of the file */
    hr_dtype from;
    hr_dtype to;
    size_t rank;
    hr_axis axes[]; /* innermost first */
} hr_pattern;

typedef struct hr_share {
    uint64_t offset;     /* of its first byte in the file */
    uint64_t size;       /* on the device */
    hr_pattern *pattern; /* free it with free(); NULL if the bytes lie in the file just as they will on the device */
} hr_share;

/* Checks `view`, which may be NULL for the whole tensor. `float_dtype` is as in hr_load_options, and checked already.
 * The message does not name the tensor. */
hr_status hr_view_resolve(const hr_tensor_info *tensor, const hr_view *view, hr_dtype float_dtype, hr_share *out);

#endif
