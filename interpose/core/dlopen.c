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

/* The linker sends here every dlopen() in the rest of this library. */
void *own_dlopen(const char *path, int flags) __asm__("__wrap_dlopen");
void *own_dlopen(const char *path, int flags) { return next_dlopen()(path, flags); }

__attribute__((visibility("default"))) void *dlopen(const char *file, int mode) {
    const hr_vendor_library *library = file ? hr_hooked_library(file) : NULL;

    if (library) return hr_open_stand_in(library, file, mode, __builtin_return_address(0));
    return next_dlopen()(file, mode);
}

/* AddressSanitizer ends a program that has a library preloaded before its own, for fear of a second malloc(). */
__attribute__((visibility("default"))) const char *asan_options(void) __asm__("__asan_default_options");
const char *asan_options(void) { return "verify_asan_link_order=0"; }
