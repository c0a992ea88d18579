/* From source to image, through the cache. It needs no device. */
#ifndef HR_COMPUTE_COMPILE_H
#define HR_COMPUTE_COMPILE_H

#include "base/os_private.h"
#include "headrace/kernel.h"

typedef struct hr_target {
    hr_device_kind kind;
    const char *architecture;
    const char *driver_version; /* may be NULL */
    const char *cache_folder;   /* NULL or "" for no cache */
    bool log;
} hr_target;

/* Also sets what hr_compile_log() gives. `options` is as the caller gave it. The caller owns `*image`. */
hr_status hr_compile(const hr_target *target, const char *source, const hr_compile_options *options, hr_bytes *image,
                     bool *from_cache);

void hr_compile_log_clear(void);

#endif
