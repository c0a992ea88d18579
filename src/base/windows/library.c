/* DLLs. The search is our own, because the system's looks in the working folder, which may be a stranger's model, and
 * does not tell a missing DLL from one that lacks another. */
#include "base/os_library.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_environment.h"
#include "base/os_path.h"
#include "win32.h"

#include <psapi.h>

enum { MOST_MODULES = 4096 };

static bool matches(const char *pattern, const char *name) {
    return fnmatch(pattern, name, FNM_CASEFOLD) == 0 ||
           (_strnicmp(name, "lib", 3) == 0 && fnmatch(pattern, name + 3, FNM_CASEFOLD) == 0);
}

static HMODULE find_loaded(const char *pattern) {
    const DWORD pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    HMODULE modules[MOST_MODULES];
    HMODULE found = NULL;
    DWORD size = 0;

    if (!EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size)) return NULL;
    /* The first is the program. */
    for (size_t i = 1; !found && i < hr_min(size / sizeof(HMODULE), MOST_MODULES); i++) {
        char *path = hr_win_module_path(modules[i]);

        if (path && matches(pattern, path + hr_path_folder_size(path)))
            GetModuleHandleExW(pin, (void *)modules[i], &found);
        hr_win_free(path);
    }
    return found;
}

void *hr_library_find_loaded(const char *prefix) {
    char pattern[MAX_PATH];

    (void)snprintf(pattern, sizeof pattern, "%s*", prefix);
    return find_loaded(pattern);
}

static bool is_file(const char *path) {
    WIN32_FILE_ATTRIBUTE_DATA facts;

    return hr_win_attributes(path, &facts) && !(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY);
}

typedef struct choice {
    const char *pattern;
    char best[MAX_PATH];
} choice;

static hr_status consider(void *context, const char *name) {
    choice *self = context;

    if (strlen(name) < sizeof self->best && matches(self->pattern, name) && _stricmp(name, self->best) > 0)
        memcpy(self->best, name, strlen(name) + 1);
    return HR_OK;
}

static bool has_file(const char *folder, const char *prefix, const char *name, hr_path *out) {
    return (size_t)snprintf(out->text, sizeof out->text, "%s/%s%s", folder, prefix, name) < sizeof out->text &&
           is_file(out->text);
}

static bool find_in(const char *folder, const char *name, hr_path *out) {
    choice chosen = {.pattern = name};

    if (!strchr(name, '?')) return has_file(folder, "", name, out) || has_file(folder, "lib", name, out);
    return hr_folder_list(folder, consider, &chosen) == HR_OK && chosen.best[0] &&
           has_file(folder, "", chosen.best, out);
}

static bool find_beside(const char *path, const char *name, hr_path *out) {
    hr_path folder;

    return (size_t)snprintf(folder.text, sizeof folder.text, "%.*s.", (int)hr_path_folder_size(path), path) <
               sizeof folder.text &&
           find_in(folder.text, name, out);
}

static bool find_beside_module(HMODULE module, const char *name, hr_path *out) {
    char *path = hr_win_module_path(module);
    bool found = path && find_beside(path, name, out);

    hr_win_free(path);
    return found;
}

static bool find_on(const char *variable, const char *name, hr_path *out) {
    const char *list = hr_variable(variable);
    hr_path folder;

    while (hr_win_next_folder(&list, &folder)) {
        if (find_in(folder.text, name, out)) return true;
    }
    return false;
}

/* The drivers are in the system's folder, with kernel32.dll, and nothing on PATH can take their place. */
static bool search(const char *name, hr_path *out) {
    return find_on("HEADRACE_DLL_PATH", name, out) || find_beside_module(NULL, name, out) ||
           find_beside_module(GetModuleHandleW(L"kernel32.dll"), name, out) || find_on("PATH", name, out);
}

/* What it needs is sought beside it, beside the program and in the system's folder. */
static hr_status load(const char *path, void **library) {
    wchar_t *wide = hr_win_path(path);
    DWORD mode = 0;

    if (!wide) return hr_fail_system(path, "load it");
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode); /* no dialogue box */
    *library = LoadLibraryExW(wide, NULL, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    DWORD code = GetLastError();
    SetThreadErrorMode(mode, NULL);
    char *shown = *library ? NULL : hr_win_full_path(path);
    hr_status status =
        *library ? HR_OK : hr_fail(HR_IO_ERROR, "%s: %s", shown ? shown : path, hr_win_describe(code).text);
    hr_win_free(shown);
    hr_win_free(wide);
    return status;
}

hr_status hr_library_open(const char *name, void **library) {
    size_t folder_size = hr_path_folder_size(name);
    hr_path path;
    bool found;

    *library = folder_size == 0 ? find_loaded(name) : NULL;
    if (*library) return HR_OK;
    HR_QUIETLY(found = folder_size == 0 ? search(name, &path) : find_beside(name, name + folder_size, &path));
    return found ? load(path.text, library) : hr_fail(HR_NOT_FOUND, "%s: there is no such file", name);
}

const char *hr_library_path(void *library) {
    const char *path = hr_win_keep(hr_win_module_path(library));

    return path ? path : "";
}

hr_function hr_library_function(void *library, const char *name) { return (hr_function)GetProcAddress(library, name); }

const char *hr_library_folder_variable(const char *name) {
    const char *value = hr_variable(name);

    return value && *value ? value : NULL;
}

bool hr_has_remote_loads(void) { return false; }
