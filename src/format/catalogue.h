/* What the layers above need of a checkpoint beyond the public headrace/checkpoint.h. */
#ifndef HR_FORMAT_CATALOGUE_H
#define HR_FORMAT_CATALOGUE_H

#include "base/os_file.h"
#include "headrace/checkpoint.h"

/* The path that the checkpoint was opened by, for messages. */
const char *hr_checkpoint_path(const hr_checkpoint *checkpoint);

/* What a file was when its header was read. Its hr_file_info's path is absolute, so it can be opened again. */
const hr_file_identity *hr_checkpoint_identity(const hr_checkpoint *checkpoint, size_t file);

#endif
