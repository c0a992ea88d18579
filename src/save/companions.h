/* The files beside a model's tensors that transformers and its like need to load it. */
#ifndef HR_SAVE_COMPANIONS_H
#define HR_SAVE_COMPANIONS_H

#include "headrace/convert.h"

/* If there is a config.json beside the checkpoint, which was opened as `source`, copies those that `folder` lacks. */
hr_status hr_copy_companions(const char *source, const hr_checkpoint *checkpoint, const char *folder,
                             const hr_convert_options *options);

#endif
