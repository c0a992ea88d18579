/* Copies in two and three dimensions, as rows. */
#ifndef HR_INTERPOSE_BOX_H
#define HR_INTERPOSE_BOX_H

#include "core/copy.h"
#include "driver/vendor/cuda.h"

typedef enum hr_side_kind { HR_SIDE_UNKNOWN, HR_SIDE_HOST, HR_SIDE_DEVICE, HR_SIDE_ARRAY, HR_SIDE_EITHER } hr_side_kind;

typedef struct hr_box_side {
    hr_side_kind kind;
    uintptr_t base;
    size_t x_bytes, y, z;
    size_t pitch;
    size_t height; /* of a plane */
} hr_box_side;

/* It is opaque wherever the vendor might refuse the geometry. */
hr_copy_call hr_box(const hr_vendor_library *library, hr_box_side to, hr_box_side from, size_t width, size_t height,
                    size_t depth);

/* The same from CUDA_MEMCPY2D, whose layout HIP has too, with other numbers for the kinds. `copy` may be NULL. */
hr_copy_call hr_rectangle(const hr_vendor_library *library, const hr_cu_copy_2d *copy, hr_side_kind (*kind_of)(int));

static inline hr_copy_call hr_no_copy(const hr_vendor_library *library) {
    return hr_bytes(library, HR_STATED_NEITHER, NULL, NULL, 0);
}

#endif
