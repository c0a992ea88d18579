/* Compiled code on disk. The cache only saves time, so whatever is wrong with it costs a compilation and no more. */
#ifndef HR_COMPUTE_CACHE_H
#define HR_COMPUTE_CACHE_H

#include "driver/compiler.h"

/* `key` holds all that the code depends on. A failure says why there is no sound entry, and leaves `out` zero. */
hr_status hr_cache_read(const char *folder, const hr_bytes *key, hr_compiled *out);
hr_status hr_cache_write(const char *folder, const hr_bytes *key, const hr_compiled *compiled);

#endif
