/* The system's own copy of the environment is read, since each C runtime in a process keeps another. */
#include "base/os_environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os_path.h"
#include "base/os_thread.h"
#include "win32.h"

enum { LONGEST_NAME = 128, LONGEST_VALUE = 32767 };

const char *hr_variable(const char *name) {
    wchar_t wide_name[LONGEST_NAME];
    wchar_t value[LONGEST_VALUE + 1];

    if (!MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, LONGEST_NAME)) return NULL;
    value[0] = L'\0';
    SetLastError(ERROR_SUCCESS);
    DWORD length = GetEnvironmentVariableW(wide_name, value, LONGEST_VALUE + 1);
    if (length > LONGEST_VALUE || (length == 0 && GetLastError() == ERROR_ENVVAR_NOT_FOUND)) return NULL;
    return hr_win_keep(hr_win_narrow(value));
}

bool hr_user_cache_folder(char *out, size_t capacity) {
    const char *caches = hr_variable("XDG_CACHE_HOME");

    if (!caches || !hr_path_is_absolute(caches)) caches = hr_variable("LOCALAPPDATA");
    return caches && hr_path_is_absolute(caches) && (size_t)snprintf(out, capacity, "%s", caches) < capacity;
}

/* Quotes may enclose a ';' that belongs to the name. */
bool hr_win_next_folder(const char **list, hr_path *out) {
    for (const char *at = *list; at && *at; at = *list) {
        bool quoted = false;
        size_t size = 0;

        for (; *at && (quoted || *at != ';'); at++) {
            if (*at == '"') {
                quoted = !quoted;
            } else if (size < sizeof out->text) {
                out->text[size++] = *at;
            }
        }
        *list = *at ? at + 1 : at;
        if (size == sizeof out->text) continue;
        out->text[size] = '\0';
        if (hr_path_is_absolute(out->text)) return true;
    }
    return false;
}

typedef struct kept_text {
    struct kept_text *next;
    char *text;
} kept_text;

const char *hr_win_keep(char *text) {
    static hr_mutex lock = HR_MUTEX_INIT;
    static kept_text *all;
    kept_text **link = &all;

    if (!text) return NULL;
    hr_lock(&lock);
    while (*link && strcmp((*link)->text, text) != 0) link = &(*link)->next;
    if (!*link && (*link = malloc(sizeof **link))) {
        **link = (kept_text){.text = text};
        text = NULL;
    }
    const char *kept = *link ? (*link)->text : NULL;
    hr_unlock(&lock);
    hr_win_free(text);
    return kept;
}
