/* The operating system's shared libraries. None is ever closed: a vendor's library has threads and exit handlers.
 * On Windows, where vendors differ in it, a file's name matches with or without "lib" before it; and '?' in a name
 * stands for any character, the last such file in order of name being taken. */
#ifndef HR_BASE_OS_LIBRARY_H
#define HR_BASE_OS_LIBRARY_H

#include "headrace/status.h"

typedef void (*hr_function)(void);

/* A library already in the process whose file name starts with `prefix`, or NULL. Sets no message. */
void *hr_library_find_loaded(const char *prefix);

/* Opens a path, or a bare name on the system's search path. HR_NOT_FOUND means that there is no such file, and
 * HR_IO_ERROR that it, or a library that it needs, cannot be loaded. The message is the loader's own. */
hr_status hr_library_open(const char *name, void **library);

/* The file that was opened. It lives as long as the process. */
const char *hr_library_path(void *library);

/* NULL if the library lacks it. */
hr_function hr_library_function(void *library, const char *name);

/* An environment variable that names a folder to load code from. NULL if it is unset or empty, or if the process
 * has privileges that its user lacks. */
const char *hr_library_folder_variable(const char *name);

/* Whether we know where this system keeps libcurl and libcrypto. */
bool hr_has_remote_loads(void);

#endif
