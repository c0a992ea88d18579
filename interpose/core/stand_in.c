/* A stand-in is a library with no code and two dependencies: the mode's library, and then the vendor's by its soname.
 * So dlsym() on it finds a hook where there is one, and else the vendor's own function. The vendor's library is opened
 * first, from wherever the program would have had it, and the loader takes that copy for the dependency. */
#include "core/stand_in.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static void *object_at(const void *address) {
    Dl_info info;
    void *map = NULL;

    return dladdr1(address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
}

bool hr_is_our_code(const void *address) { return object_at(address) == object_at(hr_mode_name); }

static void tell_unseen(const char *path, const char *reason) {
    static atomic_bool told;

    if (!atomic_exchange(&told, true))
        hr_log("warning: `headrace %s` does not see the calls to %s: %s", hr_mode_name, path, reason);
}

bool hr_gets_stand_in(const char *path) {
    bool is_plain = !strstr(path, "$ORIGIN") && !strstr(path, "${ORIGIN}");

    if (!is_plain) tell_unseen(path, "its path depends on the caller's folder");
    return is_plain;
}

/* The folders in which the loader looks for `object`, or NULL. Free it. */
static Dl_serinfo *search_path_of(void *object) {
    Dl_serinfo size;

    if (!object || dlinfo(object, RTLD_DI_SERINFOSIZE, &size) != 0) return NULL;
    Dl_serinfo *path = malloc(size.dls_size);
    if (!path) return NULL;
    path->dls_size = size.dls_size;
    path->dls_cnt = size.dls_cnt;
    if (dlinfo(object, RTLD_DI_SERINFO, path) == 0) return path;
    free(path);
    return NULL;
}

static const char *folder_at(const Dl_serinfo *path, unsigned index) {
    const Dl_serpath *folders = path->dls_serpath;

    return folders[index].dls_name;
}

/* How many of the caller's folders come before the tail that it shares with us. Those are left to the loader, which
 * has a cache to ask among them. */
static unsigned count_own_folders(const Dl_serinfo *callers, const Dl_serinfo *ours) {
    unsigned count = callers->dls_cnt;

    for (unsigned i = ours->dls_cnt; i > 0 && count > 0; i--, count--) {
        if (strcmp(folder_at(callers, count - 1), folder_at(ours, i - 1)) != 0) break;
    }
    return count;
}

static void *open_in(const char *folder, const char *name, int flags) {
    char path[PATH_MAX];

    return snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path ? dlopen(path, flags) : NULL;
}

/* The loader would search by our run path, and not by the caller's. */
static void *open_on_run_path(const char *name, int flags, const void *caller) {
    Dl_serinfo *callers = search_path_of(object_at(caller));
    Dl_serinfo *ours = search_path_of(object_at(hr_mode_name));
    unsigned count = callers && ours ? count_own_folders(callers, ours) : 0;
    void *handle = NULL;

    for (unsigned i = 0; i < count && !handle; i++) handle = open_in(folder_at(callers, i), name, flags);
    free(callers);
    free(ours);
    return handle;
}

void *hr_open_for(const char *path, int flags, const void *caller) {
    void *handle = dlopen(path, flags | RTLD_NOLOAD);

    if (!handle && !strchr(path, '/')) handle = open_on_run_path(path, flags, caller);
    return handle ? handle : dlopen(path, flags);
}

static const char *soname_of(const hr_vendor_library *library, void *real) {
    const void *first = hr_library_find_loaded(library->prefix); /* the release that the hooks lead to */

    if (first && first != real) return NULL;
    for (const char *const *soname = library->sonames; *soname; soname++) {
        if (dlopen(*soname, RTLD_LAZY | RTLD_NOLOAD) == real) return *soname;
    }
    return NULL;
}

void *hr_open_stand_in(const hr_vendor_library *library, const char *path, int flags, const void *caller) {
    char folder[PATH_MAX];
    char name[NAME_MAX];
    void *stand_in = NULL;

    void *real = hr_open_for(path, flags, caller);
    if (!real) return NULL;
    const char *soname = soname_of(library, real);
    if (soname && dlinfo(object_at(hr_mode_name), RTLD_DI_ORIGIN, folder) == 0) {
        snprintf(name, sizeof name, "%s-%s", hr_mode_name, soname);
        stand_in = open_in(folder, name, RTLD_LAZY | RTLD_LOCAL);
    }
    if (stand_in) return stand_in;

    tell_unseen(path, soname ? dlerror() : "it is a second copy, or a release with an unknown name");
    (void)dlerror();
    return real;
}
