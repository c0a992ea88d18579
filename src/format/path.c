/* Joining paths, and checking those that come from a file. */
#include "format/path.h"

#include <ctype.h>
#include <limits.h>

#include "base/error.h"
#include "base/os_path.h"
#include "base/text.h"

hr_status hr_path_join(hr_arena *arena, hr_text folder, const char *name, const char **out) {
    size_t name_size = strlen(name) + 1;
    char *path = hr_arena_allocate(arena, folder.size + 1 + name_size);
    size_t at = folder.size;

    if (!path) return hr_fail_memory("a path");
    memcpy(path, folder.data, at);
    path[at] = '\0';
    if (hr_path_folder_size(path) < at) path[at++] = '/';
    memcpy(path + at, name, name_size);
    *out = path;
    return HR_OK;
}

hr_text hr_path_folder(const char *path) { return (hr_text){path, hr_path_folder_size(path)}; }

const char *hr_path_escape(const char *name) {
    bool has_drive = isalpha((unsigned char)name[0]) && name[1] == ':';
    const char *root = has_drive ? name + 2 : name;

    if (*root == '/' || *root == '\\') return "is an absolute path";
    for (const char *at = name; *at; at += strspn(at, "/\\")) {
        hr_text part = {at, strcspn(at, "/\\")};

        if (hr_text_is(part, "..")) return "has '..' in it and could leave the folder";
        at += part.size;
    }
    return NULL;
}

/* Writes `name` without its empty and "." components. Returns what is wrong with it, or NULL. */
static const char *simplify(hr_text name, char out[PATH_MAX], size_t *size) {
    if (name.size >= PATH_MAX) return "is too long for a path";
    if (memchr(name.data, '\0', name.size)) return "has a NUL in it";

    const char *fault = hr_path_escape(name.data);
    if (fault) return fault;
    for (size_t at = 0; at < name.size; at++) {
        hr_text part = {name.data + at, strcspn(name.data + at, "/")};

        at += part.size;
        if (part.size == 0 || hr_text_is(part, ".")) continue;
        if ((fault = hr_name_fault(part.data, part.size))) return fault;
        if (*size > 0) out[(*size)++] = '/';
        memcpy(out + *size, part.data, part.size);
        *size += part.size;
    }
    return *size == 0 ? "is no file name" : NULL;
}

hr_status hr_path_confine(hr_arena *arena, const char *origin, hr_text *name) {
    char plain[PATH_MAX];
    hr_text simple = {plain, 0};
    const char *fault = simplify(*name, plain, &simple.size);

    if (fault) {
        return hr_fail(HR_BAD_FILE, "%s: it names '%s', which %s", origin, hr_shown(*name).text, fault);
    }
    if (!hr_arena_keep(arena, &simple)) return hr_fail_memory("a path");
    *name = simple;
    return HR_OK;
}
