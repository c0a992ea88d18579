/* From a caller's view or move to the checked box of a tensor that it takes. */
#ifndef HR_LOAD_VIEW_H
#define HR_LOAD_VIEW_H

#include "headrace/loader.h"
#include "load/walk.h"

/* Lengths and strides count blocks, which are elements for most types. */
typedef struct hr_box {
    hr_dtype from;
    hr_dtype to;
    uint64_t offset; /* of its first byte in the source; for a strided tensor, in that tensor as if it were dense */
    uint64_t size;   /* of its values on the device; if it is 0, so is `extent`, and the rest means nothing */
    uint64_t extent; /* there, with the gaps */
    size_t rank;
    hr_dimension dimensions[HR_MOST_AXES]; /* in the source's order, innermost first */
} hr_box;

/* Ignores the move's span. `float_dtype` is as in hr_load_options, and checked already. */
hr_status hr_box_resolve(const hr_checkpoint *checkpoint, const hr_move *move, hr_dtype float_dtype, hr_box *out);

/* Adds a dimension in the source's order, where one that repeats its elements is outermost. */
void hr_box_insert(hr_box *box, hr_dimension added);

/* Makes one dimension of those that continue each other on both sides. */
void hr_box_join(hr_box *box);

/* The numbers of the box's dimensions in the destination's order, innermost first. True if that is the source's. */
bool hr_box_target_order(const hr_box *box, size_t order[HR_MOST_AXES]);

hr_status hr_check_tensor_number(const hr_checkpoint *checkpoint, size_t number);

/* Puts the file and the tensor before the current message, unless `status` is HR_OK. */
hr_status hr_blame_tensor(hr_status status, const hr_checkpoint *checkpoint, size_t number);

#endif
