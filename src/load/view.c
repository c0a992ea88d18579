#include "load/view.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/text.h"
#include "format/catalogue.h"
#include "load/cast.h"

/* A box while it still counts elements. */
typedef struct draft {
    hr_box *box;
    uint64_t first;
    uint64_t count;
} draft;

hr_status hr_check_tensor_number(const hr_checkpoint *checkpoint, size_t number) {
    size_t count = hr_checkpoint_tensor_count(checkpoint);

    if (number < count) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "%s has %zu tensors, so none has the number %zu",
                   hr_checkpoint_path(checkpoint), count, number);
}

hr_status hr_blame_tensor(hr_status status, const hr_checkpoint *checkpoint, size_t number) {
    if (status == HR_OK) return HR_OK;

    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, number);
    return hr_fail(status, "%s: tensor '%s': %s", hr_checkpoint_file(checkpoint, tensor->file)->path,
                   hr_shorten(tensor->name.data, tensor->name.size).text, hr_last_error());
}

static hr_status choose_type(hr_dtype stored, hr_dtype asked, hr_dtype float_dtype, hr_dtype *out) {
    *out = asked ? asked : hr_dtype_can_cast(stored, float_dtype) ? float_dtype : stored;
    if (*out == stored || hr_dtype_can_cast(stored, *out)) return HR_OK;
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

void hr_box_insert(hr_box *box, hr_dimension added) {
    size_t at = box->rank++;

    for (; at > 0 && box->dimensions[at - 1].from_stride - 1 > added.from_stride - 1; at--)
        box->dimensions[at] = box->dimensions[at - 1];
    box->dimensions[at] = added;
}

/* Nothing here passes twice the elements of the tensor, which has under 2^63. */
static hr_status take_slices(const hr_tensor_info *tensor, const hr_view *view, draft *out) {
    uint64_t stride = 1;

    if (!view->slices && view->slice_count > 0) return hr_fail_null("hr_view.slices");
    for (size_t i = 0; i < view->slice_count; i++) HR_TRY(check_slice(tensor, view, &view->slices[i]));
    out->count = tensor->size > 0;
    for (size_t dimension = tensor->rank; dimension-- > 0 && out->count > 0; stride *= tensor->shape[dimension]) {
        const hr_slice *given = slice_along(view, dimension);
        hr_slice slice = given ? *given : (hr_slice){.end = tensor->shape[dimension]};
        uint64_t step = hr_max(slice.step, 1);
        uint64_t length = hr_divide_up(slice.end - slice.begin, step);

        out->first += slice.begin * stride;
        if (length > 1) hr_box_insert(out->box, (hr_dimension){length, step * stride, out->count});
        out->count *= length;
    }
    return HR_OK;
}

static hr_status take_dimensions(const hr_tensor_info *tensor, const hr_move *move, draft *out) {
    uint64_t elements = tensor->size / hr_dtype_block_bytes(tensor->dtype) * hr_dtype_block_size(tensor->dtype);
    uint64_t last = out->first = move->first;
    bool fits = true;

    if (!move->dimensions) return hr_fail_null("hr_move.dimensions");
    if (move->view.slice_count > 0) return hr_fail(HR_INVALID_ARGUMENT, "a move takes slices or dimensions, not both");
    for (size_t i = 0; i < move->rank; i++) {
        if (move->dimensions[i].length == 0) return HR_OK;
    }
    out->count = 1;
    for (const hr_dimension *next = move->dimensions; next < move->dimensions + move->rank; next++) {
        uint64_t reach = 0;

        if (!hr_multiply(out->count, next->length, &out->count))
            return hr_fail(HR_INVALID_ARGUMENT, "the move's size overflows");
        fits = fits && hr_multiply(next->length - 1, next->from_stride, &reach) && hr_add(last, reach, &last);
        if (next->length > 1) hr_box_insert(out->box, *next);
    }
    if (fits && last < elements) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT, "the move reaches past its %" PRIu64 " elements", elements);
}

bool hr_box_target_order(const hr_box *box, size_t order[HR_MOST_AXES]) {
    bool same = true;

    for (size_t i = 0; i < box->rank; i++) {
        size_t at = i;

        for (; at > 0 && box->dimensions[order[at - 1]].to_stride > box->dimensions[i].to_stride; at--)
            order[at] = order[at - 1];
        order[at] = i;
        same = same && at == i;
    }
    return same;
}

/* In elements. The checks are what lets later steps multiply a length and its stride freely. */
static hr_status measure_target(const hr_box *box, uint64_t *extent) {
    size_t order[HR_MOST_AXES];

    *extent = 1;
    (void)hr_box_target_order(box, order);
    for (size_t i = 0; i < box->rank; i++) {
        const hr_dimension *next = &box->dimensions[order[i]];
        uint64_t reach = 0;

        if (next->to_stride < *extent)
            return hr_fail(HR_INVALID_ARGUMENT, "the move's elements overlap or interleave in its span");
        if (!hr_multiply(next->length - 1, next->to_stride, &reach) || !hr_add(*extent, reach, extent) ||
            *extent > INT64_MAX) {
            return hr_fail(HR_INVALID_ARGUMENT, "the move's extent in its span overflows");
        }
    }
    return HR_OK;
}

void hr_box_join(hr_box *box) {
    size_t rank = 0;

    for (size_t i = 0; i < box->rank; i++) {
        hr_dimension next = box->dimensions[i];
        hr_dimension *inner = rank > 0 ? &box->dimensions[rank - 1] : NULL;

        if (inner && next.from_stride == inner->length * inner->from_stride &&
            next.to_stride == inner->length * inner->to_stride) {
            inner->length *= next.length;
        } else {
            box->dimensions[rank++] = next;
        }
    }
    box->rank = rank;
}

static hr_status count_in_blocks(draft *self) {
    hr_box *box = self->box;
    hr_dimension *run = box->dimensions;
    size_t block = hr_dtype_block_size(box->from);

    if (block == 1) return HR_OK;
    bool whole = box->rank > 0 && run->from_stride == 1 && run->to_stride == 1 && run->length % block == 0 &&
                 self->first % block == 0;
    for (hr_dimension *next = run + 1; whole && next < run + box->rank; next++) {
        whole = next->from_stride % block == 0 && next->to_stride % block == 0;
        next->from_stride /= block;
        next->to_stride /= block;
    }
    if (!whole) {
        return hr_fail(HR_INVALID_ARGUMENT,
                       "%s packs %zu values into each %zu-byte block, and the slice would cut through one",
                       hr_dtype_name(box->from), block, hr_dtype_block_bytes(box->from));
    }
    run->length /= block;
    self->first /= block;
    return HR_OK;
}

static hr_status resolve(const hr_tensor_info *tensor, const hr_move *move, hr_dtype float_dtype, hr_box *box) {
    draft self = {.box = box};
    uint64_t extent = 0;

    box->from = tensor->dtype;
    HR_TRY(choose_type(tensor->dtype, move->view.dtype, float_dtype, &box->to));
    bool strided = move->dimensions || move->rank > 0 || move->first > 0;
    HR_TRY(strided ? take_dimensions(tensor, move, &self) : take_slices(tensor, &move->view, &self));
    if (self.count == 0) return HR_OK;

    HR_TRY(measure_target(box, &extent));
    hr_box_join(box);
    HR_TRY(count_in_blocks(&self));
    size_t block = hr_dtype_block_size(box->to);
    size_t width = hr_dtype_block_bytes(box->to);
    if (!hr_multiply(extent / block, width, &box->extent) || box->extent > INT64_MAX)
        return hr_fail(HR_INVALID_ARGUMENT, "its size as %s overflows", hr_dtype_name(box->to));
    box->size = self.count / block * width;
    box->offset += self.first * hr_dtype_block_bytes(box->from);
    return HR_OK;
}

hr_status hr_box_resolve(const hr_checkpoint *checkpoint, const hr_move *move, hr_dtype float_dtype, hr_box *out) {
    HR_TRY(hr_check_tensor_number(checkpoint, move->view.tensor));

    const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, move->view.tensor);
    const hr_tensor_info bytes = {.dtype = HR_DTYPE_U8, .rank = 1, .shape = &tensor->size, .size = tensor->size};
    if (tensor->obstacle) {
        return hr_blame_tensor(
            hr_fail(HR_UNSUPPORTED, "%s; load the other tensors by name, or read the file with headrace.torch.load_pt",
                    tensor->obstacle),
            checkpoint, move->view.tensor);
    }
    out->offset = tensor->strides ? 0 : tensor->offset;
    out->size = out->extent = out->rank = 0;
    hr_status status = resolve(move->view.as_bytes ? &bytes : tensor, move, float_dtype, out);
    return hr_blame_tensor(status, checkpoint, move->view.tensor);
}

hr_status hr_view_size(const hr_checkpoint *checkpoint, const hr_view *view, uint64_t *out) {
    hr_box box;

    if (out) *out = 0;
    if (!checkpoint || !view || !out) return hr_fail_null(!checkpoint ? "checkpoint" : !view ? "view" : "out");
    HR_TRY(hr_box_resolve(checkpoint, &(hr_move){.view = *view}, 0, &box));
    *out = box.size;
    return HR_OK;
}
