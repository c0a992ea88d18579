/* How the operating system spells paths. They are UTF-8, and every system takes '/' between names. */
#ifndef HR_BASE_OS_PATH_H
#define HR_BASE_OS_PATH_H

#include "headrace/status.h"

bool hr_is_separator(char c);

/* Whether it means the same whatever the working folder is. */
bool hr_path_is_absolute(const char *path);

/* How many bytes come before its last name: up to and including the last separator, or a drive's "C:". */
size_t hr_path_folder_size(const char *path);

/* Why the system would take `size` bytes, one name between slashes, for anything but an entry of that very name in the
 * folder, as in "names a device". NULL if it would not. It does not judge "." and "..". */
const char *hr_name_fault(const char *name, size_t size);

/* Whether the system takes two names for the same entry of a folder. */
bool hr_same_name(const char *a, const char *b);

/* Symbolic links, as a Hugging Face cache has them. Neither sets a message, and on Windows both give false. The first
 * replaces a link that leads nowhere, and is content with any other entry of that name. */
bool hr_link_make(const char *target, const char *path);
bool hr_link_read(const char *path, char *target, size_t capacity);

#endif
