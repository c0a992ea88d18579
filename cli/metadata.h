/* A file's metadata as fields of a JSON object. */
#ifndef HR_CLI_METADATA_H
#define HR_CLI_METADATA_H

#include "headrace/headrace.h"

/* "metadata": every value as text. */
void json_metadata(const hr_file_info *file);

/* "typed_metadata": every value in full, with its type. */
void json_typed_metadata(const hr_file_info *file);

#endif
