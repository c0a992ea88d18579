/* What the tests' Windows files share. */
#ifndef HR_TESTS_WIN32_H
#define HR_TESTS_WIN32_H

#include <windows.h>

#include "support/support.h"

#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)

typedef struct wide_text {
    wchar_t text[16384];
} wide_text;

wide_text widen(const char *text);
test_path narrow(const wchar_t *text);

/* INVALID_HANDLE_VALUE on failure. */
HANDLE open_handle(const char *path, DWORD access, DWORD creation, DWORD flags);
HANDLE handle_of(int descriptor);

#endif
