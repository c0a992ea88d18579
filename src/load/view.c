#include "load/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "load/cast.h"

/* A pattern in elements. */
typedef struct layout {
    uint64_t first;
    uint64_t run;
    uint64_t count;
    size_t rank;
    hr_axis axes[HR_MOST_AXES];
} layout;

static hr_status choose_type(hr_dtype stored, hr_dtype asked, hr_dtype float_dtype, hr_dtype *out) {
    *out = asked ? asked : float_dtype && hr_cast_reads(stored) ? float_dtype : stored;
    if (*out == stored || (hr_cast_reads(stored) && hr_cast_writes(*out))) return HR_OK;
    if (!hr_dtype_name(asked)) return hr_fail(HR_INVALID_ARGUMENT, "no dtype has the number %d", (int)asked);
    return hr_fail(HR_INVALID_ARGUMENT,
                   "%s cannot be cast to %s; a cast goes to F64, F32, F16 or BF16, from those or an F8 type",
                   hr_dtype_name(stored), hr_dtype_name(asked));
}

static const hr_slice *slice_along(const hr_view *view, size_t dimension) {
    for (size_t i = 0; i < view->slice_count; i++) {
        if (view->slices[i].dimension == dimension) return &view->slices[i];
    }
    return NULL;
}

static hr_status check_slice(const hr_tensor_info *tensor, const hr_view *view, const hr_slice *slice) {
    if (slice->dimension >= tensor->rank) {
        return hr_fail(HR_INVALID_ARGUMENT, "it has %zu dimensions, so none has the number %zu", tensor->rank,
                       slice->dimension);
    }
    if (slice_along(view, slice->dimension) != slice) {
        return hr_fail(HR_INVALID_ARGUMENT, "dimension %zu is sliced twice", slice->dimension);
    }
    if (slice->begin <= slice->end && slice->end <= tensor->shape[slice->dimension]) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "a slice from %" PRIu64 " to %" PRIu64 " does not lie in dimension %zu, whose length is %" PRIu64,
                   slice->begin, slice->end, slice->dimension, tensor->shape[slice->dimension]);
}

static void add_axis(layout *shape, hr_axis axis) {
    hr_axis *inner = shape->rank > 0 ? &shape->axes[shape->rank - 1] : NULL;

    if (!inner && axis.stride == shape->run) {
        shape->run *= axis.count;
    } else if (inner && axis.stride == inner->count * inner->stride) {
        inner->count *= axis.count;
    } else {
        shape->axes[shape->rank++] = axis;
    }
}

/* Nothing here passes twice the elements of the tensor, which fits in a file. */
static void lay_out(const hr_tensor_info *tensor, const hr_view *view, layout *out) {
    uint64_t stride = 1;

    out->first = out->rank = 0;
    out->run = out->count = tensor->size > 0;
    for (size_t dimension = tensor->rank; dimension-- > 0 && out->count > 0; stride *= tensor->shape[dimension]) {
        const hr_slice *given = slice_along(view, dimension);
        hr_slice slice = given ? *given : (hr_slice){.end = tensor->shape[dimension]};
        uint64_t step = hr_max(slice.step, 1);
        uint64_t count = hr_divide_up(slice.end - slice.begin, step);

        out->first += slice.begin * stride;
        out->count *= count;
        if (count > 1) add_axis(out, (hr_axis){.count = count, .stride = step * stride});
    }
}

static hr_status check_blocks(hr_dtype dtype, const layout *shape) {
    size_t block = hr_dtype_block_size(dtype);
    bool whole = shape->first % block == 0 && shape->run % block == 0;

    for (size_t i = 0; i < shape->rank; i++) whole = whole && shape->axes[i].stride % block == 0;
    if (whole) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "%s packs %zu values into each %zu-byte block, and the slice would cut through one",
                   hr_dtype_name(dtype), block, hr_dtype_block_bytes(dtype));
}

static uint64_t bytes_of(hr_dtype dtype, uint64_t elements) {
    return elements / hr_dtype_block_size(dtype) * hr_dtype_block_bytes(dtype);
}

static hr_status make_pattern(const layout *shape, hr_dtype from, hr_dtype to, hr_pattern **out) {
    hr_pattern *pattern = *out = malloc(sizeof *pattern + shape->rank * sizeof *pattern->axes);

    if (!pattern) return hr_fail_memory("the plan of a load");
    *pattern = (hr_pattern){.run = bytes_of(from, shape->run), .from = from, .to = to, .rank = shape->rank};
    for (size_t i = 0; i < shape->rank; i++) {
        pattern->axes[i] = (hr_axis){.count = shape->axes[i].count, .stride = bytes_of(from, shape->axes[i].stride)};
    }
    return HR_OK;
}

static hr_status resolve(const hr_tensor_info *tensor, const hr_view *view, hr_dtype float_dtype, hr_share *out) {
    hr_dtype to;
    layout shape;

    HR_TRY(choose_type(tensor->dtype, view->dtype, float_dtype, &to));
    if (!view->slices && view->slice_count > 0) return hr_fail_null("hr_view.slices");
    for (size_t i = 0; i < view->slice_count; i++) HR_TRY(check_slice(tensor, view, &view->slices[i]));
    lay_out(tensor, view, &shape);
    if (shape.count == 0) return HR_OK;

    HR_TRY(check_blocks(tensor->dtype, &shape));
    if (!hr_multiply(shape.count / hr_dtype_block_size(to), hr_dtype_block_bytes(to), &out->size) ||
        out->size > INT64_MAX) {
        return hr_fail(HR_INVALID_ARGUMENT, "its size as %s overflows", hr_dtype_name(to));
    }
    out->offset += bytes_of(tensor->dtype, shape.first);
    return shape.rank == 0 && to == tensor->dtype ? HR_OK : make_pattern(&shape, tensor->dtype, to, &out->pattern);
}

hr_status hr_view_resolve(const hr_tensor_info *tensor, const hr_view *view, hr_dtype float_dtype, hr_share *out) {
    static const hr_view whole;
    const hr_tensor_info bytes = {.dtype = HR_DTYPE_U8, .rank = 1, .shape = &tensor->size, .size = tensor->size};

    *out = (hr_share){.offset = tensor->offset, .size = view || float_dtype ? 0 : tensor->size};
    if (!view && !float_dtype) return HR_OK;
    return resolve(view && view->as_bytes ? &bytes : tensor, view ? view : &whole, float_dtype, out);
}
