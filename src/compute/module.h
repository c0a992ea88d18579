/* Modules and their kernels, as launches and the built-in kernels see them. */
#ifndef HR_COMPUTE_MODULE_H
#define HR_COMPUTE_MODULE_H

#include "base/os_private.h"
#include "device/capture.h"
#include "driver/launcher.h"

struct hr_module {
    hr_device *device; /* a reference */
    const hr_launcher *launcher;
    void *native;   /* owned; NULL for the kernels that were compiled with the library */
    hr_bytes image; /* owned */
    hr_module_info info;
    atomic_size_t references;     /* the caller's, and one for each graph that launches a kernel of it */
    _Atomic(hr_kernel *) kernels; /* owned; it only grows */
};

struct hr_kernel {
    hr_kernel *next;
    hr_module *module;
    hr_function_facts function;
    bool strides; /* it meets every item under any grid */
    bool knows_pointers;
    uint64_t pointers; /* a bit for each parameter that is one */
    char name[];
};

/* Keeps a module for as long as a graph that captured it. */
extern const hr_attachment_kind hr_module_attachment;

/* A module with no code of its own, and a kernel of it that was compiled with the library. */
hr_status hr_module_create_empty(hr_device *device, hr_module **out);
hr_status hr_module_adopt(hr_module *module, const hr_entry_ *entry, hr_kernel **out);

#endif
