/* The function of glibc's <stdlib.h> that the project uses and Windows lacks. */
#include_next <stdlib.h>

#ifndef HR_LIBC_STDLIB_H
#define HR_LIBC_STDLIB_H

#define reallocarray hr_reallocarray

/* <malloc.h> may include this file before the real one has declared realloc(). */
static inline void *hr_reallocarray(void *items, size_t count, size_t size) {
    return __builtin_mul_overflow(count, size, &size) ? NULL : __builtin_realloc(items, size);
}

#endif
