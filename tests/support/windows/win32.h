/* What the tests' Windows files share. */
#ifndef HR_TESTS_WIN32_H
#define HR_TESTS_WIN32_H

#include <windows.h>

#include "support/support.h"

typedef struct wide_text {
    wchar_t text[16384];
} wide_text;

wide_text widen(const char *text);
test_path narrow(const wchar_t *text);

HANDLE handle_of(int descriptor);

#endif
