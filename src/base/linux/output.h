/* What the files that write on Linux share. These set no message, and leave the cause of a failure in errno. */
#ifndef HR_BASE_LINUX_OUTPUT_H
#define HR_BASE_LINUX_OUTPUT_H

#include "base/output.h"

/* A hidden name that tells hr_output_sweep() which process it is of. */
void hr_name_draft(char *out, size_t capacity);

/* Tells other machines that the lock's holder, if we are it, is alive. Each step on a file in the folder calls it. */
void hr_output_renew_lock(const hr_output_folder *folder);

/* Whether a failed rename to `name` shows that the file system has none. */
bool hr_lacks_rename(const hr_output_folder *folder, const char *name);

/* For a file that only its owner can open so far. */
bool hr_access_apply(const hr_access *access, int descriptor);

#endif
