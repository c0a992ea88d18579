/* Text, paths and command lines between UTF-8 and UTF-16. */
#include <stdlib.h>
#include <string.h>
#include <utf8.h>
#include <wchar.h>

/* Past this a path needs the prefix: MAX_PATH, less the room that a folder must leave for a short name. */
enum { LONGEST_PLAIN_PATH = MAX_PATH - 13, LONGEST_PATH = 32767 };

static const wchar_t long_prefix[] = L"\\\\?\\";
static const wchar_t long_share_prefix[] = L"\\\\?\\UNC\\";

static void *allocate(size_t count, size_t size) {
    void *memory = malloc(count * size);

    if (!memory) SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    return memory;
}

void hr_win_free(void *memory) {
    DWORD code = GetLastError();

    free(memory);
    SetLastError(code);
}

wchar_t *hr_win_widen(const char *text) {
    int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
    wchar_t *wide = count > 0 ? allocate((size_t)count, sizeof *wide) : NULL;

    if (wide) MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, count);
    return wide;
}

char *hr_win_narrow(const wchar_t *text) {
    int size = WideCharToMultiByte(CP_UTF8, 0, text, -1, NULL, 0, NULL, NULL);
    char *narrow = size > 0 ? allocate((size_t)size, 1) : NULL;

    if (narrow) WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow, size, NULL, NULL);
    return narrow;
}

static bool starts_with(const wchar_t *text, const wchar_t *prefix) {
    return wcsncmp(text, prefix, wcslen(prefix)) == 0;
}

/* A system call that writes a path. It gives the length, at least `capacity` if that is too small, or 0 on failure. */
typedef DWORD path_call(void *subject, wchar_t *out, DWORD capacity);

static DWORD full_name(void *path, wchar_t *out, DWORD capacity) { return GetFullPathNameW(path, capacity, out, NULL); }
static DWORD file_name(void *file, wchar_t *out, DWORD capacity) {
    return GetFinalPathNameByHandleW(file, out, capacity, 0);
}
static DWORD module_name(void *module, wchar_t *out, DWORD capacity) {
    return GetModuleFileNameW(module, out, capacity);
}

/* The result has room for a prefix to be put before it. */
static wchar_t *ask_for_path(path_call *call, void *subject) {
    for (DWORD capacity = 256; capacity <= LONGEST_PATH + 1; capacity *= 2) {
        wchar_t *path = allocate(capacity + wcslen(long_share_prefix), sizeof *path);
        DWORD length = path ? call(subject, path, capacity) : 0;

        if (length > 0 && length < capacity) return path;
        hr_win_free(path);
        if (length == 0) return NULL;
    }
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return NULL;
}

static void replace_start(wchar_t *path, size_t count, const wchar_t *start) {
    wmemmove(path + wcslen(start), path + count, wcslen(path + count) + 1);
    wmemcpy(path, start, wcslen(start));
}

/* The prefix turns off the system's handling of '/', "." and "..", so that comes first. */
wchar_t *hr_win_path(const char *path) {
    if (!path[0]) {
        SetLastError(ERROR_PATH_NOT_FOUND);
        return NULL;
    }
    wchar_t *given = hr_win_widen(path);
    wchar_t *full = given ? ask_for_path(full_name, given) : NULL;

    hr_win_free(given);
    if (!full || wcslen(full) <= LONGEST_PLAIN_PATH || starts_with(full, long_prefix)) return full;
    if (starts_with(full, L"\\\\.\\")) {
        replace_start(full, wcslen(long_prefix), long_prefix);
    } else if (starts_with(full, L"\\\\")) {
        replace_start(full, 2, long_share_prefix);
    } else {
        replace_start(full, 0, long_prefix);
    }
    return full;
}

/* Takes `path`, which may be NULL. A volume that has no letter keeps the prefix. */
static char *ordinary_form(wchar_t *path) {
    size_t prefix = wcslen(long_prefix);

    if (!path) return NULL;
    if (starts_with(path, long_share_prefix)) {
        replace_start(path, wcslen(long_share_prefix), L"\\\\");
    } else if (starts_with(path, long_prefix) && path[prefix] && path[prefix + 1] == L':') {
        replace_start(path, prefix, L"");
    }
    char *narrow = hr_win_narrow(path);
    hr_win_free(path);
    return narrow;
}

char *hr_win_full_path(const char *path) { return ordinary_form(hr_win_path(path)); }

char *hr_win_path_of(HANDLE file) { return ordinary_form(ask_for_path(file_name, file)); }
char *hr_win_module_path(HMODULE module) { return ordinary_form(ask_for_path(module_name, module)); }

/* Backslashes are doubled only where a quote follows them. */
static char *quote_word(const char *word, char *to) {
    size_t backslashes = 0;

    if (*word && !strpbrk(word, " \t\n\v\"*?")) return mempcpy(to, word, strlen(word));
    for (*to++ = '"';; word++) {
        if (!*word || *word == '"') to = (char *)memset(to, '\\', backslashes) + backslashes;
        if (!*word) break;
        if (*word == '"') *to++ = '\\';
        backslashes = *word == '\\' ? backslashes + 1 : 0;
        *to++ = *word;
    }
    *to++ = '"';
    return to;
}

wchar_t *hr_win_command_line(const char *const *words) {
    size_t room = 1;

    for (const char *const *word = words; *word; word++) room += 2 * strlen(*word) + sizeof "\"\"";
    char *line = allocate(room, 1);
    if (!line) return NULL;

    char *end = line;
    for (; *words; words++) {
        end = quote_word(*words, end);
        if (words[1]) *end++ = ' ';
    }
    *end = '\0';
    wchar_t *wide = hr_win_widen(line);
    hr_win_free(line);
    return wide;
}
