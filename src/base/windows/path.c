#include "base/os_path.h"

#include <string.h>

#include "base/checked.h"
#include "win32.h"

bool hr_is_separator(char c) { return c == '/' || c == '\\'; }

static bool has_drive(const char *path) {
    return ((path[0] >= 'a' && path[0] <= 'z') || (path[0] >= 'A' && path[0] <= 'Z')) && path[1] == ':';
}

/* "C:name" depends on that drive's working folder, and "\name" on the working drive. */
bool hr_path_is_absolute(const char *path) {
    return has_drive(path) ? hr_is_separator(path[2]) : hr_is_separator(path[0]) && hr_is_separator(path[1]);
}

size_t hr_path_folder_size(const char *path) {
    size_t size = strlen(path);

    while (size > 0 && !hr_is_separator(path[size - 1])) size--;
    return size == 0 && has_drive(path) ? 2 : size;
}

/* Whatever follows a dot, and spaces before that, do not make it a file. */
static bool is_device(const char *name, size_t size) {
    static const char *const devices[] = {"CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"};
    const char *dot = memchr(name, '.', size);

    if (dot) size = (size_t)(dot - name);
    while (size > 0 && name[size - 1] == ' ') size--;
    for (size_t i = 0; i < HR_COUNT(devices); i++) {
        if (size == strlen(devices[i]) && _strnicmp(name, devices[i], size) == 0) return true;
    }
    if (size < 4 || (_strnicmp(name, "COM", 3) != 0 && _strnicmp(name, "LPT", 3) != 0)) return false;
    if (size == 4) return name[3] >= '0' && name[3] <= '9';
    /* The superscripts 1, 2 and 3 count as digits. */
    return size == 5 && name[3] == '\xC2' && (name[4] == '\xB9' || name[4] == '\xB2' || name[4] == '\xB3');
}

const char *hr_name_fault(const char *name, size_t size) {
    if (size == 0 || (size <= 2 && name[0] == '.' && name[size - 1] == '.')) return NULL;
    for (size_t i = 0; i < size; i++) {
        if (name[i] == '\\') return "has a backslash in it, which Windows takes for a separator";
        if (name[i] == ':') return "has a colon in it, which Windows takes for a drive or a stream";
        if ((unsigned char)name[i] < ' ' || strchr("<>\"|?*", name[i])) return "has a character that Windows forbids";
    }
    if (name[size - 1] == '.' || name[size - 1] == ' ') return "ends in a dot or a space, which Windows drops";
    return is_device(name, size) ? "names a device on Windows" : NULL;
}

bool hr_same_name(const char *a, const char *b) {
    wchar_t wide_a[MAX_PATH];
    wchar_t wide_b[MAX_PATH];

    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, a, -1, wide_a, MAX_PATH) ||
        !MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, b, -1, wide_b, MAX_PATH))
        return strcmp(a, b) == 0;
    return CompareStringOrdinal(wide_a, -1, wide_b, -1, TRUE) == CSTR_EQUAL;
}

bool hr_link_make(const char *target, const char *path) {
    (void)target, (void)path;
    return false;
}

bool hr_link_read(const char *path, char *target, size_t capacity) {
    (void)path;
    if (capacity > 0) *target = '\0';
    return false;
}
