/* The functions of glibc's <string.h> that the project uses and Windows lacks. */
#include_next <string.h>

#ifndef HR_LIBC_STRING_H
#define HR_LIBC_STRING_H

#include <malloc.h>

#define strndup hr_strndup
#define memmem hr_memmem
#define strcasestr hr_strcasestr

static inline char *hr_strndup(const char *text, size_t most) {
    size_t size = strnlen(text, most);
    char *copy = calloc(size + 1, 1);

    return copy ? memcpy(copy, text, size) : NULL;
}

static inline void *hr_memmem(const void *bytes, size_t size, const void *wanted, size_t wanted_size) {
    const char *at = bytes;

    if (wanted_size == 0) return (void *)at;
    if (wanted_size > size) return NULL;
    for (const char *end = at + (size - wanted_size) + 1; (at = memchr(at, *(const char *)wanted, end - at)); at++) {
        if (memcmp(at, wanted, wanted_size) == 0) return (void *)at;
    }
    return NULL;
}

static inline char *hr_strcasestr(const char *text, const char *wanted) {
    for (size_t size = strlen(wanted); _strnicmp(text, wanted, size) != 0; text++) {
        if (!*text) return NULL;
    }
    return (char *)text;
}

#endif
