/* What a program gets when it opens a vendor's library. */
#ifndef HR_INTERPOSE_STAND_IN_H
#define HR_INTERPOSE_STAND_IN_H

#include "core/hook.h"

/* We ourselves get the real library. */
bool hr_is_our_code(const void *address);

/* False, with a warning, for a path with $ORIGIN in it, which only the caller's own call can expand. */
bool hr_gets_stand_in(const char *path);

/* dlopen(path, flags) for the code at `caller`. */
void *hr_open_for(const char *path, int flags, const void *caller);

/* The same, but gives the library's stand-in. */
void *hr_open_stand_in(const hr_vendor_library *library, const char *path, int flags, const void *caller);

#endif
