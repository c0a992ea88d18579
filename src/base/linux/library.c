/* Shared libraries on Linux. */
#include "base/os_library.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

typedef struct search {
    const char *prefix;
    char path[PATH_MAX];
} search;

static int match_loaded(struct dl_phdr_info *object, size_t size, void *context) {
    search *wanted = context;

    (void)size;
    if (!hr_starts_with(basename(object->dlpi_name), wanted->prefix)) return 0;
    return snprintf(wanted->path, sizeof wanted->path, "%s", object->dlpi_name) < (int)sizeof wanted->path;
}

void *hr_library_find_loaded(const char *prefix) {
    search wanted = {.prefix = prefix};

    /* The loader holds a lock during the walk, so the library is opened after it. */
    if (!dl_iterate_phdr(match_loaded, &wanted)) return NULL;
    return dlopen(wanted.path, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
}

/* The loader gives only text, in the user's language. It starts with the name of the file that is missing, which
 * may be one that the library needs. */
static bool says_absent(const char *error, const char *name) {
    if (!hr_take_word(&error, name) || *error != ':') return false;
    return strstr(error, strerror(ENOENT)) || strstr(error, strerror(ENOTDIR));
}

hr_status hr_library_open(const char *name, void **library) {
    const char *error;

    *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (*library) return HR_OK;
    error = dlerror();
    if (!error) return hr_fail(HR_IO_ERROR, "the loader gave no reason");
    return hr_fail(says_absent(error, name) ? HR_NOT_FOUND : HR_IO_ERROR, "%s", error);
}

const char *hr_library_path(void *library) {
    struct link_map *map = NULL;

    return dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : "";
}

hr_function hr_library_function(void *library, const char *name) { return (hr_function)dlsym(library, name); }

const char *hr_library_folder_variable(const char *name) {
    const char *value = secure_getenv(name);

    return value && *value ? value : NULL;
}

bool hr_has_remote_loads(void) { return true; }
