/* Windows in UTF-8, as Linux is: text, paths, command lines and errors. The library and the command each compile it,
 * and it uses neither. A function that fails leaves the cause in GetLastError(). Free what these give with
 * hr_win_free(). */
#ifndef HR_COMPAT_UTF8_H
#define HR_COMPAT_UTF8_H

#include <stdbool.h>
#include <windows.h>

wchar_t *hr_win_widen(const char *text);
char *hr_win_narrow(const wchar_t *text);

/* Absolute, and in the form that has no limit of 260 characters where it needs that. */
wchar_t *hr_win_path(const char *path);

/* The absolute path in its ordinary form. */
char *hr_win_full_path(const char *path);

/* The same for the file or folder that is open, with links resolved. */
char *hr_win_path_of(HANDLE file);

/* NULL stands for the program. */
char *hr_win_module_path(HMODULE module);

/* free() that keeps GetLastError(). */
void hr_win_free(void *memory);

/* Windows gives a program one line of text, which its C runtime splits. This one splits into `words`, which end with
 * NULL. */
wchar_t *hr_win_command_line(const char *const *words);

bool hr_win_is_absent(DWORD code);

/* The system's words for an error, in English where it has them. */
typedef struct hr_win_reason {
    char text[512];
} hr_win_reason;

hr_win_reason hr_win_describe(DWORD code);

#endif
