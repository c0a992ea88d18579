#include "base/os_path.h"

#include <string.h>
#include <unistd.h>

bool hr_is_separator(char c) { return c == '/'; }

bool hr_path_is_absolute(const char *path) { return path[0] == '/'; }

size_t hr_path_folder_size(const char *path) {
    const char *slash = strrchr(path, '/');

    return slash ? (size_t)(slash + 1 - path) : 0;
}

const char *hr_name_fault(const char *name, size_t size) {
    (void)name, (void)size;
    return NULL;
}

bool hr_same_name(const char *a, const char *b) { return strcmp(a, b) == 0; }

bool hr_link_make(const char *target, const char *path) {
    if (access(path, F_OK) == 0) return true;
    (void)unlink(path);
    return symlink(target, path) == 0 || access(path, F_OK) == 0;
}

bool hr_link_read(const char *path, char *target, size_t capacity) {
    ssize_t size = readlink(path, target, capacity);

    if (size < 0 || (size_t)size == capacity) return false;
    target[size] = '\0';
    return true;
}
