/* The element types: their names and widths. */
#ifndef HR_FORMAT_DTYPE_H
#define HR_FORMAT_DTYPE_H

#include "headrace/checkpoint.h"

bool hr_dtype_parse(hr_text name, hr_dtype *out);

/* `dtype` must be a known one. */
unsigned hr_dtype_bits(hr_dtype dtype);

#endif
