/* The element types: their names and widths. */
#ifndef HR_FORMAT_DTYPE_H
#define HR_FORMAT_DTYPE_H

#include "headrace/checkpoint.h"

/* Knows the types of safetensors only. */
bool hr_dtype_parse(hr_text name, hr_dtype *out);

/* `dtype` must be a known one, and not quantized. */
unsigned hr_dtype_bits(hr_dtype dtype);

#endif
