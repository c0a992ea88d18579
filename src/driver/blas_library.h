/* Opening a BLAS library once, and binding a classic handle. */
#ifndef HR_DRIVER_BLAS_LIBRARY_H
#define HR_DRIVER_BLAS_LIBRARY_H

#include <stdatomic.h>

#include "driver/library.h"
#include "driver/vendor/blas.h"
#include "headrace/memory.h"

enum { HR_MOST_BLAS_FUNCTIONS = 16 };

#define HR_FUNCTION_NAME(need, result, name, parameters) #name,

/* Static, with all but `is_open` set. */
typedef struct hr_blas_library {
    const char *advice;                        /* for whoever lacks it */
    void *functions;                           /* a struct of function pointers alone */
    const char *names[HR_MOST_BLAS_FUNCTIONS]; /* in the order of that struct */
    atomic_bool is_open;
} hr_blas_library;

/* Fills the functions unless they are filled. An absent library is HR_UNSUPPORTED. Thread-safe, and safe across fork.
 */
hr_status hr_blas_library_open(hr_blas_library *library, const hr_library_search *search);

typedef struct hr_classic_functions {
    HR_BLAS_FUNCTIONS(HR_FUNCTION_MEMBER, set_stream, set_workspace)
} hr_classic_functions;

/* The library's functions are an hr_classic_functions. Only the copy that made a handle may be given it, so one that
 * is not loaded is not sought. */
hr_status hr_classic_find(hr_blas_library *library, const hr_library_search *search);
hr_status hr_classic_bind(const hr_blas_library *library, void *handle, void *stream, hr_span workspace);

#endif
