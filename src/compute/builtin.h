/* The library's own kernels, from kernels/. The CPU's are compiled with the library, and a GPU's on first need. */
#ifndef HR_COMPUTE_BUILTIN_H
#define HR_COMPUTE_BUILTIN_H

#include "headrace/device_code.h"
#include "headrace/kernel.h"

typedef struct hr_builtin {
    const char *file;
    const char *text;
    const hr_entry_ *entry;
} hr_builtin;

/* Defines `builtin_KERNEL` for a kernel of kernels/FILE.c. */
#define HR_BUILTIN(file, kernel)                                                                                       \
    extern const char hr_text_of_##file[]; /* NOLINT(readability-redundant-declaration) */                             \
    extern const hr_entry_ hr_entry_of_##kernel;                                                                       \
    static const hr_builtin builtin_##kernel = {#file ".c", hr_text_of_##file, &hr_entry_of_##kernel}

/* `*out` lives until the device closes. It takes no lock once it has succeeded. */
hr_status hr_builtin_kernel(hr_device *device, const hr_builtin *builtin, hr_kernel **out);

#endif
