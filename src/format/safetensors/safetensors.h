/* The header of a safetensors file. */
#ifndef HR_FORMAT_SAFETENSORS_H
#define HR_FORMAT_SAFETENSORS_H

#include "format/format.h"

/* Takes the tensors from `first` on as the header gave them, with offsets that count from `data_start`. Checks that
 * they match their shapes and tile the data, sorts them, and makes the offsets count from the start of the file. */
hr_status hr_safetensors_lay_out(hr_checkpoint *checkpoint, size_t first, const hr_header *header, uint64_t data_start);

#endif
