/* The table of hooks, and the vendors' functions behind them. */
#include "core/hook.h"

#include <dlfcn.h>
#include <string.h>

#include "driver/library_names.h"
#include "driver/vendor/cuda.h"

const hr_vendor_library hr_cuda_library = {HR_DEVICE_CUDA, "libcuda.so", {HR_CUDA_DRIVER}};
/* PyTorch's copy may have no version in its name. */
const hr_vendor_library hr_hip_library = {HR_DEVICE_HIP, HR_HIP_LOADED, {HR_HIP_7, HR_HIP_6, "libamdhip64.so"}};

extern hr_hook *const first_hook[] __asm__("__start_hr_hooks") __attribute__((visibility("hidden")));
extern hr_hook *const end_of_hooks[] __asm__("__stop_hr_hooks") __attribute__((visibility("hidden")));

/* Both vendors have this number. */
int hr_not_supported(void) { return HR_CUDA_ERROR_NOT_SUPPORTED; }

hr_function hr_real_function(const hr_vendor_library *library, const char *name) {
    void *handle = hr_library_find_loaded(library->prefix);
    /* Another implementation of the vendor's interface may have any name. */
    hr_function function = (hr_function)dlsym(handle ? handle : RTLD_NEXT, name);

    if (handle || function) return function;
    /* The program found a hook among the global names, and took the library for loaded. */
    for (const char *const *soname = library->sonames; *soname && !handle; soname++)
        handle = dlopen(*soname, RTLD_LAZY | RTLD_LOCAL);
    return handle ? (hr_function)dlsym(handle, name) : NULL;
}

hr_function hr_hook_resolve(hr_hook *hook) {
    hr_function real = hr_real_function(hook->library, hook->name);

    if (!real) real = (hr_function)hr_not_supported;
    /* The program may yet load the library, and what was found may be a stub that then calls the hook again. */
    if (hr_library_find_loaded(hook->library->prefix)) atomic_store_explicit(&hook->real, real, memory_order_release);
    return real;
}

hr_function hr_hook_for(const hr_vendor_library *library, hr_function real) {
    for (hr_hook *const *hook = first_hook; hook != end_of_hooks; hook++) {
        if ((*hook)->library == library && hr_hook_real(*hook) == real) return (*hook)->ours;
    }
    return real;
}

const hr_hook *hr_hook_named(const char *name) {
    if (strncmp(name, "cu", 2) != 0 && strncmp(name, "hip", 3) != 0) return NULL;
    for (hr_hook *const *hook = first_hook; hook != end_of_hooks; hook++)
        if (strcmp((*hook)->name, name) == 0) return *hook;
    return NULL;
}

const hr_vendor_library *hr_hooked_library(const char *path) {
    const char *file = basename(path);

    for (hr_hook *const *hook = first_hook; hook != end_of_hooks; hook++) {
        const char *prefix = (*hook)->library->prefix;

        if (strncmp(file, prefix, strlen(prefix)) == 0) return (*hook)->library;
    }
    return NULL;
}
