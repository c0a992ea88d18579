/* The table through which a driver turns source into an image. It needs no device, and no call enters one. */
#ifndef HR_DRIVER_COMPILER_H
#define HR_DRIVER_COMPILER_H

#include "base/os_private.h"
#include "headrace/device.h"

#define HR_HEADER_FOLDER "headrace"
#define HR_HEADER_NAME HR_HEADER_FOLDER "/device_code.h"

enum { HR_MOST_FLAGS = 256 };

typedef struct hr_compile_job {
    const char *source;
    const char *name;   /* fit to be a file's name */
    const char *header; /* the text of HR_HEADER_NAME */
    const char *architecture;
    const char *const *flags;
    size_t flag_count; /* at most HR_MOST_FLAGS */
    bool no_fma;
} hr_compile_job;

/* Owns both. */
typedef struct hr_compiled {
    hr_bytes image;
    hr_bytes log;
} hr_compiled;

/* Both entries are required and thread-safe. */
typedef struct hr_compiler {
    const char *title;

    /* Finds the compiler's file. `driver_version` may be NULL. HR_UNSUPPORTED says what was tried. */
    hr_status (*find)(const char *driver_version, hr_path *out);

    /* Only after `find` has succeeded, with what it gave. A source that does not compile leaves the image empty, and
     * is no failure here. The caller frees `out`, which starts as zero, whatever happens. */
    hr_status (*compile)(const hr_path *compiler, const hr_compile_job *job, hr_compiled *out);
} hr_compiler;

extern const hr_compiler hr_cpu_compiler;
extern const hr_compiler hr_cuda_compiler;
extern const hr_compiler hr_hip_compiler;

static inline const hr_compiler *hr_compiler_of(hr_device_kind kind) {
    return kind == HR_DEVICE_CUDA ? &hr_cuda_compiler : kind == HR_DEVICE_HIP ? &hr_hip_compiler : &hr_cpu_compiler;
}

#endif
