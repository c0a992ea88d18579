/* What the layers above need of a checkpoint beyond the public headrace/checkpoint.h. */
#ifndef HR_FORMAT_CATALOGUE_H
#define HR_FORMAT_CATALOGUE_H

#include "headrace/checkpoint.h"
#include "source/source.h"

/* The path that the checkpoint was opened by, for messages. */
const char *hr_checkpoint_path(const hr_checkpoint *checkpoint);

/* The version of a file whose header was read. The checkpoint owns it. */
hr_source *hr_checkpoint_source(const hr_checkpoint *checkpoint, size_t file);

#endif
