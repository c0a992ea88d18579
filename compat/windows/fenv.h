/* mingw-w64's fesetenv() sets only the x87 unit, and our arithmetic is all the SSE unit's. */
#ifndef HR_LIBC_FENV_H
#define HR_LIBC_FENV_H

#include_next <fenv.h>
#include <xmmintrin.h>

typedef unsigned hr_fenv;

#undef FE_DFL_ENV
#define FE_DFL_ENV (&(const hr_fenv){_MM_MASK_MASK})
#define fenv_t hr_fenv
#define fegetenv hr_fegetenv
#define fesetenv hr_fesetenv

static inline int hr_fegetenv(hr_fenv *out) {
    *out = _mm_getcsr();
    return 0;
}

static inline int hr_fesetenv(const hr_fenv *environment) {
    _mm_setcsr(*environment);
    return 0;
}

#endif
