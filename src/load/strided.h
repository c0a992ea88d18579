/* Tensors that do not lie row-major in their file, such as a transposed one that torch.save wrote. */
#ifndef HR_LOAD_STRIDED_H
#define HR_LOAD_STRIDED_H

#include "load/item.h"

/* As hr_items_of_box(), for a box of any tensor. */
hr_status hr_items_of_tensor(hr_item whole, const hr_tensor_info *tensor, const hr_box *box, size_t capacity,
                             bool in_place, hr_arena *arena, hr_list *items);

#endif
