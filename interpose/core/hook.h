/* Taking the place of a vendor's function. A program reaches a hook in three ways: by linking, as the mode's library
 * is preloaded; by dlsym(), as opening the vendor's library gives a stand-in (stand_in.c); and by the vendor's own
 * look-up function, whose answers are swapped (look_up.c). */
#ifndef HR_INTERPOSE_HOOK_H
#define HR_INTERPOSE_HOOK_H

#include <stdatomic.h>

#include "base/os_library.h"
#include "headrace/device.h"

/* Each mode defines this as the name of its subcommand. */
extern const char hr_mode_name[];

typedef struct hr_vendor_library {
    hr_device_kind kind;
    const char *prefix;     /* how the file name of any release starts */
    const char *sonames[4]; /* those that have a stand-in; ends with NULL */
} hr_vendor_library;

extern const hr_vendor_library hr_cuda_library;
extern const hr_vendor_library hr_hip_library;

typedef struct hr_hook {
    const hr_vendor_library *library;
    const char *name;
    hr_function ours;
    _Atomic(hr_function) real; /* found on first need */
    bool is_exported;
} hr_hook;

/* Starts the definition of a hook, which returns the vendor's code. Each exported variant of a function is a hook of
 * its own. The linker gathers them all into one table. */
#define HR_HOOK(library, name, parameters) HR_HOOK_WITH("default", true, library, name, parameters)

/* The same for a function that older drivers lack. It is not exported, as programs take a name for the feature, so
 * dlsym() does not lead to it. */
#define HR_RECENT_HOOK(library, name, parameters) HR_HOOK_WITH("hidden", false, library, name, parameters)

#define HR_HOOK_WITH(reach, exported, library, name, parameters)                                                       \
    __attribute__((visibility(reach))) int name parameters;                                                            \
    static hr_hook hook_##name = {&(library), #name, (hr_function)(name), (hr_function)0, exported};                   \
    __attribute__((used, section("hr_hooks"))) static hr_hook *const listed_##name = &hook_##name;                     \
    int name parameters

/* The vendor's function behind a hook of this file. If there is none, one that says "not supported". */
#define HR_REAL(name) ((__typeof__(&(name)))hr_hook_real(&hook_##name))

/* Defines real_NAME(), which calls the vendor's function likewise and needs no hook. */
#define HR_IMPORT(library, name, parameters, arguments)                                                                \
    static int real_##name parameters {                                                                                \
        static hr_hook unlisted = {&(library), #name, NULL, (hr_function)0, false};                                    \
        return ((__typeof__(&real_##name))hr_hook_real(&unlisted))arguments; /* NOLINT(*-macro-parentheses) */         \
    }

int hr_not_supported(void);
hr_function hr_hook_resolve(hr_hook *hook);

static inline hr_function hr_hook_real(hr_hook *hook) {
    hr_function real = atomic_load_explicit(&hook->real, memory_order_acquire);

    return real ? real : hr_hook_resolve(hook);
}

/* Any of the vendor's functions by its exported name, or NULL. It is slow, so keep the answer. */
hr_function hr_real_function(const hr_vendor_library *library, const char *name);

/* The hook that takes the place of `real`, or else `real`. */
hr_function hr_hook_for(const hr_vendor_library *library, hr_function real);

/* NULL if there is none. */
const hr_hook *hr_hook_named(const char *name);

/* The library that has hooks and that `path` names, or NULL. */
const hr_vendor_library *hr_hooked_library(const char *path);

#endif
