#include "load/item.h"

#include "base/error.h"

/* `axes` has room for one more. */
static void add_axis(hr_walk *walk, hr_axis *axes, hr_axis added) {
    hr_axis *inner = walk->rank > 0 ? &axes[walk->rank - 1] : NULL;

    walk->axes = axes;
    if (added.count == 1) return;
    if (!inner && added.stride == walk->run) {
        walk->run *= added.count;
    } else if (inner && added.stride == inner->count * inner->stride) {
        inner->count *= added.count;
    } else {
        axes[walk->rank++] = added;
    }
}

static bool is_plain(const hr_box *box) {
    const hr_dimension *run = box->dimensions;

    if (box->size == 0) return true;
    return box->from == box->to && (box->rank == 0 || (box->rank == 1 && run->from_stride == 1 && run->to_stride == 1));
}

hr_status hr_item_shape(hr_item *item, const hr_box *box, bool in_place, hr_arena *arena) {
    size_t order[HR_MOST_AXES];
    uint64_t in_slot[HR_MOST_AXES];

    item->offset = box->offset;
    item->size = box->size;
    item->pattern = NULL;
    if (is_plain(box) && !item->strided) return HR_OK;

    hr_pattern *pattern = hr_arena_allocate(arena, sizeof *pattern + 3 * box->rank * sizeof(hr_axis));
    if (!pattern) return hr_fail_memory("the plan of a load");
    hr_axis *axes = (hr_axis *)(pattern + 1);
    size_t from_width = hr_dtype_block_bytes(box->from);
    size_t width = hr_dtype_block_bytes(box->to);
    *pattern = (hr_pattern){.from = box->from,
                            .to = box->to,
                            .source.run = from_width,
                            .scatter.run = width,
                            .target.run = width,
                            .one_chunk = !hr_box_target_order(box, order)};

    uint64_t packed = 1;
    for (size_t i = 0; i < box->rank; i++) {
        const hr_dimension *next = &box->dimensions[order[i]];

        add_axis(&pattern->target, axes, (hr_axis){next->length, next->to_stride * width});
        in_slot[order[i]] = packed;
        packed *= next->length;
    }
    for (size_t i = 0; i < box->rank; i++) {
        const hr_dimension *next = &box->dimensions[i];
        uint64_t stride = in_place ? next->to_stride : in_slot[i];

        add_axis(&pattern->source, axes + box->rank, (hr_axis){next->length, next->from_stride * from_width});
        add_axis(&pattern->scatter, axes + 2 * box->rank, (hr_axis){next->length, stride * width});
    }
    item->pattern = pattern;
    return HR_OK;
}

static void choose_tile(const hr_box *box, size_t capacity, uint64_t lengths[HR_MOST_AXES]) {
    size_t order[HR_MOST_AXES];
    bool keeps_order = hr_box_target_order(box, order);

    for (size_t i = 0; i < box->rank; i++) lengths[i] = box->dimensions[i].length;
    for (uint64_t size = box->size; !keeps_order && size > capacity;) {
        size_t longest = 0;

        for (size_t i = 1; i < box->rank; i++) longest = lengths[i] >= lengths[longest] ? i : longest;
        size /= lengths[longest];
        lengths[longest] = hr_divide_up(lengths[longest], 2);
        size *= lengths[longest];
    }
}

hr_status hr_items_of_box(hr_item whole, const hr_box *box, size_t capacity, bool in_place, hr_arena *arena,
                          hr_list *items) {
    size_t rank = box->size > 0 ? box->rank : 0;
    uint64_t lengths[HR_MOST_AXES];
    size_t count = 1;

    if (rank > 0) choose_tile(box, capacity, lengths);
    for (size_t i = 0; i < rank; i++) count *= hr_divide_up(box->dimensions[i].length, lengths[i]);
    for (size_t number = 0; number < count; number++) {
        hr_item *item = hr_list_push(items, sizeof *item);
        hr_box tile;

        if (!item) return hr_fail_memory("the plan of a load");
        *item = whole;
        if (count == 1) return hr_item_shape(item, box, in_place, arena);
        tile = *box;
        for (size_t i = 0, rest = number; i < rank; i++) {
            hr_dimension *next = &tile.dimensions[i];
            size_t across = hr_divide_up(next->length, lengths[i]);
            uint64_t first = rest % across * lengths[i];

            rest /= across;
            tile.offset += first * next->from_stride * hr_dtype_block_bytes(box->from);
            item->address += first * next->to_stride * hr_dtype_block_bytes(box->to);
            tile.size /= next->length;
            next->length = hr_min(lengths[i], next->length - first);
            tile.size *= next->length;
        }
        HR_TRY(hr_item_shape(item, &tile, in_place, arena));
    }
    return HR_OK;
}

uint64_t hr_item_footprint(const hr_item *item, uint64_t skip_gap) {
    if (!item->pattern) return item->size;

    const hr_walk *walk = &item->pattern->source;
    uint64_t bytes = walk->run;
    uint64_t extent = walk->run;
    for (size_t i = 0; i < walk->rank; i++) {
        hr_axis axis = walk->axes[i];
        uint64_t gap = axis.stride - extent;

        bytes = bytes * axis.count + (gap <= skip_gap ? gap * (axis.count - 1) : 0);
        extent += axis.stride * (axis.count - 1);
    }
    return bytes;
}
