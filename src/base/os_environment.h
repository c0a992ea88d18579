/* The process's environment, in UTF-8. */
#ifndef HR_BASE_OS_ENVIRONMENT_H
#define HR_BASE_OS_ENVIRONMENT_H

#include "headrace/status.h"

/* NULL if it is unset. The text lasts at least until the variable changes. */
const char *hr_variable(const char *name);

/* Writes the folder where this user's programs keep their caches. False if there is none, or it does not fit. */
bool hr_user_cache_folder(char *out, size_t capacity);

#endif
