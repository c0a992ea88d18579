/* The system's error codes in words. */
#include <stdio.h>
#include <utf8.h>

bool hr_win_is_absent(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_DRIVE:
    case ERROR_DIRECTORY:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME: return true;
    default: return false;
    }
}

/* For the codes whose usual text would not tell what to mend. */
static const char *own_words(DWORD code) {
    switch (code) {
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY: return "out of host memory";
    case ERROR_NO_UNICODE_TRANSLATION: return "the text is not valid UTF-8";
    case ERROR_BAD_EXE_FORMAT: return "it is no program or library for 64-bit Windows";
    case ERROR_MOD_NOT_FOUND: return "a library that it needs is missing";
    default: return NULL;
    }
}

hr_win_reason hr_win_describe(DWORD code) {
    const DWORD flags = FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    const DWORD english = MAKELANGID(LANG_ENGLISH, SUBLANG_ENGLISH_US);
    const char *words = own_words(code);
    wchar_t wide[150];
    char narrow[3 * ARRAYSIZE(wide)] = "unknown failure";
    hr_win_reason out;
    DWORD length = FormatMessageW(flags, NULL, code, english, wide, ARRAYSIZE(wide), NULL);

    if (length == 0) length = FormatMessageW(flags, NULL, code, 0, wide, ARRAYSIZE(wide), NULL);
    while (length > 0 && (wide[length - 1] <= L' ' || wide[length - 1] == L'.')) wide[--length] = L'\0';
    if (length > 0) WideCharToMultiByte(CP_UTF8, 0, wide, -1, narrow, sizeof narrow, NULL, NULL);
    (void)snprintf(out.text, sizeof out.text, "%s (error %lu)", words ? words : narrow, code);
    return out;
}
