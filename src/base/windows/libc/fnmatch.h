/* As much of fnmatch() as the project's patterns use: '*' and '?', with no brackets or escapes. */
#ifndef HR_LIBC_FNMATCH_H
#define HR_LIBC_FNMATCH_H

#include <stddef.h>

#define fnmatch hr_fnmatch

enum { FNM_NOMATCH = 1, FNM_PATHNAME = 1, FNM_PERIOD = 4, FNM_CASEFOLD = 16 };

static inline int hr_fnmatch_fold(char c, int flags) {
    return flags & FNM_CASEFOLD && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static inline int hr_fnmatch_is_wild(char c, int flags) { return c != '/' || !(flags & FNM_PATHNAME); }

static inline int hr_fnmatch(const char *pattern, const char *name, int flags) {
    const char *after_star = NULL;
    const char *resume = NULL;

    if (flags & FNM_PERIOD && *name == '.' && *pattern != '.') return FNM_NOMATCH;
    while (*name) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (*pattern == '?' ? hr_fnmatch_is_wild(*name, flags)
                                   : hr_fnmatch_fold(*pattern, flags) == hr_fnmatch_fold(*name, flags)) {
            pattern++;
            name++;
        } else if (after_star && hr_fnmatch_is_wild(*resume, flags)) {
            pattern = after_star;
            name = ++resume;
        } else {
            return FNM_NOMATCH;
        }
    }
    while (*pattern == '*') pattern++;
    return *pattern ? FNM_NOMATCH : 0;
}

#endif
