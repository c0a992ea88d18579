/* A typed value of metadata as text, or as a plain number. */
#ifndef HR_FORMAT_METADATA_TEXT_H
#define HR_FORMAT_METADATA_TEXT_H

#include "format/storage.h"

/* What hr_file_info.metadata_values has for it, the same in every locale. False if memory ran out. */
bool hr_metadata_text(hr_arena *arena, const hr_metadata_value *value, hr_text *out);

/* False unless it is one integer, of any width, that is not negative. */
bool hr_metadata_natural(const hr_metadata_value *value, uint64_t *out);

#endif
