#include "base/os_environment.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/os_library.h"

const char *hr_variable(const char *name) { return getenv(name); }

bool hr_user_cache_folder(char *out, size_t capacity) {
    const char *caches = hr_library_folder_variable("XDG_CACHE_HOME");
    const char *home = hr_library_folder_variable("HOME");

    if (caches && caches[0] == '/') return (size_t)snprintf(out, capacity, "%s", caches) < capacity;
    return home && (size_t)snprintf(out, capacity, "%s/.cache", home) < capacity;
}
