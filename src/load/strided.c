/* A box counts a tensor's elements in row-major order. Such a number has one digit for each of the tensor's axes, and
 * the box is a box in the file too so long as no step through it carries from one digit to the next. Where one would,
 * the box is cut. Slices never need that, and a range of bytes needs it twice for each axis. */
#include "load/strided.h"

#include "base/error.h"

typedef struct cutter {
    size_t rank;
    hr_axis axes[HR_MOST_AXES]; /* innermost first; their strides count the box's units */
    uint64_t origin;
    size_t capacity;
    bool in_place;
    hr_arena *arena;
    hr_list *items;
} cutter;

static void add_axis(cutter *self, hr_axis added) {
    hr_axis *inner = self->rank > 0 ? &self->axes[self->rank - 1] : NULL;

    if (added.count == 1) return;
    if (inner && added.stride == inner->count * inner->stride) {
        inner->count *= added.count;
    } else {
        self->axes[self->rank++] = added;
    }
}

/* A unit is one of the tensor's blocks, or a byte. */
static void list_axes(cutter *self, const hr_tensor_info *tensor, size_t unit) {
    size_t block = hr_dtype_block_size(tensor->dtype);
    size_t units = hr_dtype_block_bytes(tensor->dtype) / unit;

    add_axis(self, (hr_axis){units, 1});
    for (size_t i = tensor->rank; i-- > 0;) {
        bool packed = block > 1 && i + 1 == tensor->rank;

        add_axis(self, packed ? (hr_axis){tensor->shape[i] / block, units}
                              : (hr_axis){tensor->shape[i], tensor->strides[i] / block * units});
    }
}

/* Gives the number's digits, and returns its distance from the origin. */
static uint64_t spell(const cutter *self, uint64_t number, uint64_t digits[HR_MOST_AXES]) {
    uint64_t distance = 0;

    for (size_t i = 0; i < self->rank; number /= self->axes[i++].count) {
        digits[i] = number % self->axes[i].count;
        distance += digits[i] * self->axes[i].stride;
    }
    return distance;
}

typedef struct carry {
    size_t dimension;
    uint64_t length; /* that it may have without one */
    bool repeats;    /* the same digits come round after that many */
} carry;

/* Fills `out` with the box as it lies in the file, or else finds the first carry. */
static bool translate(const cutter *self, const hr_box *box, hr_box *out, carry *found) {
    size_t unit = hr_dtype_block_bytes(box->from);
    uint64_t highest[HR_MOST_AXES];
    uint64_t step[HR_MOST_AXES];

    *out = (hr_box){.from = box->from, .to = box->to, .size = hr_dtype_block_bytes(box->to)};
    out->offset = self->origin + spell(self, box->offset / unit, highest) * unit;
    for (size_t i = 0; i < box->rank; i++) {
        hr_dimension next = box->dimensions[i];

        if (next.length == 1) continue;
        next.from_stride = spell(self, next.from_stride, step);
        *found = (carry){i, next.length, false};
        for (size_t axis = 0; axis < self->rank; axis++) {
            uint64_t count = self->axes[axis].count;
            uint64_t length = step[axis] > 0 ? (count - 1 - highest[axis]) / step[axis] + 1 : UINT64_MAX;

            if (length < found->length) *found = (carry){i, length, length * step[axis] == count};
        }
        if (found->length < next.length) return false;
        for (size_t axis = 0; axis < self->rank; axis++) highest[axis] += (next.length - 1) * step[axis];
        hr_box_insert(out, next);
        out->size *= next.length;
    }
    hr_box_join(out);
    return true;
}

/* The part of `box` that the carry leaves whole, or as many such parts as follow each other. Returns its length. */
static uint64_t take_head(const hr_box *box, carry found, hr_box *out) {
    hr_dimension whole = box->dimensions[found.dimension];
    uint64_t times = found.repeats ? whole.length / found.length : 1;

    *out = (hr_box){.from = box->from, .to = box->to, .offset = box->offset};
    for (size_t i = 0; i < box->rank; i++) {
        hr_dimension next = box->dimensions[i];

        if (i == found.dimension) next.length = found.length;
        if (next.length > 1) out->dimensions[out->rank++] = next;
        if (i != found.dimension || times == 1) continue;
        out->dimensions[out->rank++] =
            (hr_dimension){times, next.length * next.from_stride, next.length * next.to_stride};
    }
    return times * found.length;
}

/* NOLINTNEXTLINE(misc-no-recursion): each level settles one more of at most HR_MOST_AXES dimensions. */
static hr_status cut(const cutter *self, hr_item item, hr_box *box) {
    hr_box part;
    carry found;

    while (!translate(self, box, &part, &found)) {
        hr_dimension *rest = &box->dimensions[found.dimension];
        uint64_t taken = take_head(box, found, &part);

        HR_TRY(cut(self, item, &part));
        if (taken == rest->length) return HR_OK;
        rest->length -= taken;
        box->offset += taken * rest->from_stride * hr_dtype_block_bytes(box->from);
        item.address += taken * rest->to_stride * hr_dtype_block_bytes(box->to);
    }
    return hr_items_of_box(item, &part, self->capacity, self->in_place, self->arena, self->items);
}

hr_status hr_items_of_tensor(hr_item whole, const hr_tensor_info *tensor, const hr_box *box, size_t capacity,
                             bool in_place, hr_arena *arena, hr_list *items) {
    if (!tensor->strides || box->size == 0) return hr_items_of_box(whole, box, capacity, in_place, arena, items);

    cutter self = {
        .origin = tensor->origin, .capacity = capacity, .in_place = in_place, .arena = arena, .items = items};
    hr_box rest = *box;
    list_axes(&self, tensor, hr_dtype_block_bytes(box->from));
    return cut(&self, whole, &rest);
}
