/* What a load of the folder would make of a save. */
#ifndef HR_SAVE_READERS_H
#define HR_SAVE_READERS_H

#include "base/os_output.h"

#define HR_DEFAULT_STEM "model"

/* `saved` names the file or index that the save writes, and `removed` the one that it removes, or is NULL. Refuses if
 * the folder leads a load to `removed`, to an old index of `saved`, or past a `saved` that has the default name. */
hr_status hr_save_check_readers(const hr_output_folder *folder, const char *saved, const char *removed);

#endif
