/* What the files that write on Linux share. These set no message, and leave the cause of a failure in errno. */
#ifndef HR_BASE_LINUX_OUTPUT_H
#define HR_BASE_LINUX_OUTPUT_H

#include "base/os_output.h"

/* A hidden name that tells hr_output_sweep() which process it is of. */
void hr_name_draft(char *out, size_t capacity);

/* Whether a failed rename to `name` shows that the file system has none. */
bool hr_lacks_rename(const hr_output_folder *folder, const char *name);

/* For a file that only its owner can open so far. */
bool hr_access_apply(const hr_access *access, int descriptor);

#endif
