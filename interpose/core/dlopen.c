/* The program's dlopen(). The loader searches by the run path of whoever it returns to, so for every library but the
 * vendors' this one ends in a jump, and leaves no frame. */
#include <dlfcn.h>
#include <stddef.h>

#include "core/stand_in.h"

typedef void *opener(const char *path, int flags);

static opener *next_dlopen(void) {
    static _Atomic(opener *) next;

    if (!next) next = (opener *)dlsym(RTLD_NEXT, "dlopen");
    return next;
}

__attribute__((visibility("default"))) void *dlopen(const char *file, int mode) {
    const hr_vendor_library *library = file ? hr_hooked_library(file) : NULL;
    const void *caller = __builtin_return_address(0);

    if (library && hr_gets_stand_in(file, caller)) return hr_open_stand_in(library, file, mode, caller);
    return next_dlopen()(file, mode);
}

/* AddressSanitizer ends a program that has a library preloaded before its own, for fear of a second malloc(). */
__attribute__((visibility("default"))) const char *asan_options(void) __asm__("__asan_default_options");
const char *asan_options(void) { return "verify_asan_link_order=0"; }
