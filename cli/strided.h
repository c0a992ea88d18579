/* Reads a strided tensor element by element, in a way that shares nothing with a load's. */
#ifndef HEADRACE_CLI_STRIDED_H
#define HEADRACE_CLI_STRIDED_H

#include "headrace/checkpoint.h"

/* Fills `to` with `size` bytes from byte `begin` of the tensor in row-major order. Both are whole elements. */
hr_status read_strided(const hr_checkpoint *checkpoint, const hr_tensor_info *tensor, uint64_t begin, size_t size,
                       unsigned char *to);

#endif
