#include "check/release.h"

#include <dlfcn.h>

#include "check/state.h"

typedef struct binding {
    const hr_hook *hook;
    const void *caller;
    hr_function real;
    const struct binding *next;
} binding;

static const binding *_Atomic bindings;

/* A library's handle finds names in what it depends on, and so not in a preloaded library. It is never closed, so that
 * no other code can come to lie at the caller's address. */
static hr_function linked_function(hr_hook *hook, const void *caller) {
    Dl_info info;
    void *library = dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    hr_function found = library ? (hr_function)dlsym(library, hook->name) : NULL;

    (void)dlerror();
    return found && found != hook->ours ? found : hr_hook_real(hook);
}

hr_function hr_real_for_caller(hr_hook *hook, const void *caller) {
    for (const binding *at = bindings; at; at = at->next)
        if (at->hook == hook && at->caller == caller) return at->real;

    binding *made = hr_check_allocate(sizeof *made);
    *made = (binding){hook, caller, .real = linked_function(hook, caller)};
    hr_check_lock();
    made->next = bindings;
    bindings = made;
    hr_check_unlock();
    return made->real;
}
