/* As much of fnmatch() as the project's patterns use: '*', '?' and sets such as [0-9a], with no negation,
 * classes or escapes. */
#ifndef HR_LIBC_FNMATCH_H
#define HR_LIBC_FNMATCH_H

#include <stddef.h>

#define fnmatch hr_fnmatch

enum { FNM_NOMATCH = 1, FNM_PATHNAME = 1, FNM_PERIOD = 4, FNM_CASEFOLD = 16 };

static inline int hr_fnmatch_fold(char c, int flags) {
    return flags & FNM_CASEFOLD && c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : (unsigned char)c;
}

static inline int hr_fnmatch_is_wild(char c, int flags) { return c != '/' || !(flags & FNM_PATHNAME); }

/* Gives what follows the pattern's first element if that matches `c`, and else NULL. */
static inline const char *hr_fnmatch_one(const char *pattern, char c, int flags) {
    int wanted = hr_fnmatch_fold(c, flags);
    int found = 0;

    if (*pattern == '?') return hr_fnmatch_is_wild(c, flags) ? pattern + 1 : NULL;
    if (*pattern != '[') return hr_fnmatch_fold(*pattern, flags) == wanted ? pattern + 1 : NULL;
    for (pattern++; *pattern && *pattern != ']'; pattern++) {
        int first = hr_fnmatch_fold(*pattern, flags);

        if (pattern[1] == '-' && pattern[2] && pattern[2] != ']') pattern += 2;
        found |= first <= wanted && wanted <= hr_fnmatch_fold(*pattern, flags);
    }
    return found && *pattern && hr_fnmatch_is_wild(c, flags) ? pattern + 1 : NULL;
}

static inline int hr_fnmatch(const char *pattern, const char *name, int flags) {
    const char *after_star = NULL;
    const char *resume = NULL;

    if (flags & FNM_PERIOD && *name == '.' && *pattern != '.') return FNM_NOMATCH;
    while (*name) {
        const char *rest = hr_fnmatch_one(pattern, *name, flags);

        if (*pattern == '*') {
            after_star = ++pattern;
            resume = name;
        } else if (rest) {
            pattern = rest;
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
