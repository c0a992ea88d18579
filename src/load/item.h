/* A move as the workers take it. */
#ifndef HR_LOAD_ITEM_H
#define HR_LOAD_ITEM_H

#include "format/storage.h"
#include "load/view.h"

/* The values are read in the source's order and cast; then perhaps scattered; then, from a slot, sent. */
typedef struct hr_pattern {
    hr_dtype from;
    hr_dtype to;
    hr_walk source;
    hr_walk scatter; /* over the slot, into the destination's order; or over memory that the host can address */
    hr_walk target;  /* where a slot's bytes go on the device */
    bool one_chunk;  /* as it is scattered over a slot */
} hr_pattern;

typedef struct hr_item {
    size_t source;
    uint64_t offset;
    uint64_t size;             /* of its values on the device */
    const hr_pattern *pattern; /* NULL if it is the `size` bytes at `offset`, and they stay together */
    char *address;             /* on the device */
    uintptr_t allocation;      /* that `address` lies in, or 0 if unknown; one copy cannot span two */
    size_t number;             /* the caller's, for the tensor or range */
    struct hr_tally *tally;    /* optional */
    /* In a blocking load, the view of a strided tensor. The item stands for those that it is cut into later, and each
     * of them has a pattern, since padding may be sent with plain items. */
    const hr_view *strided;
} hr_item;

/* Sets the item's offset, size and pattern, which `arena` then owns. `in_place` says that no slot is between. */
hr_status hr_item_shape(hr_item *item, const hr_box *box, bool in_place, hr_arena *arena);

/* Appends `whole` in the box's shape. A box that changes the order of its values is cut into items of up to `capacity`
 * bytes, as square as can be, so that runs are long on both sides. */
hr_status hr_items_of_box(hr_item whole, const hr_box *box, size_t capacity, bool in_place, hr_arena *arena,
                          hr_list *items);

/* About how many of its source's bytes pass through the page cache, if gaps of up to `skip_gap` are read too. */
uint64_t hr_item_footprint(const hr_item *item, uint64_t skip_gap);

#endif
