/* The program's dlopen(). The loader searches by the run path of whoever it returns to, so for a library that
 * needs a search this one ends in a jump, and leaves no frame. */
#include <dlfcn.h>
#include <string.h>

#include "core/bindings.h"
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

    if (library && !hr_is_our_code(caller)) {
        hr_correct_bindings(); /* the caller is about to fill its variables */
        if (hr_gets_stand_in(file)) return hr_open_stand_in(library, file, mode, caller);
    }
    if (file && (mode & RTLD_DEEPBIND) && !hr_is_our_code(caller)) {
        hr_expect_deep_bindings();
        void *deep = strchr(file, '$') ? NULL : hr_open_for(file, mode, caller);
        if (!deep) return next_dlopen()(file, mode); /* which has the caller's own error */
        hr_correct_bindings();
        return deep;
    }
    if (!file || !strchr(file, '/') || strchr(file, '$') || (mode & RTLD_NOLOAD)) return next_dlopen()(file, mode);
    void *handle = next_dlopen()(file, mode);
    if (handle) hr_correct_bindings();
    return handle;
}

/* AddressSanitizer ends a program that has a library preloaded before its own, for fear of a second malloc(). */
__attribute__((visibility("default"))) const char *asan_options(void) __asm__("__asan_default_options");
const char *asan_options(void) { return "verify_asan_link_order=0"; }
