/* What the stand-ins for the BLAS libraries share. Each source is built once for each vendor. */
#ifndef SIM_BLAS_FRONT_H
#define SIM_BLAS_FRONT_H

#include <stdlib.h>

#include "blas.h"
#include "front.h"
#include "vendor/blas.h"

#ifdef SIM_FOR_HIP
#define EITHER(cuda, hip) hip
#else
#define EITHER(cuda, hip) cuda
#endif
#define BLAS_CONSTANT(name) EITHER(HR_CUBLAS_##name, HR_HIPBLAS_##name)

static inline hr_blas_status status_of(int result) {
    if (result == SIM_OK) return 0;
#ifdef SIM_FOR_ROCBLAS
    if (result == SIM_OUT_OF_MEMORY) return HR_rocblas_status_memory_error;
    return result == SIM_INVALID_VALUE ? HR_rocblas_status_invalid_value : HR_rocblas_status_internal_error;
#else
    if (result == SIM_OUT_OF_MEMORY) return BLAS_CONSTANT(STATUS_ALLOC_FAILED);
    return result == SIM_INVALID_VALUE ? BLAS_CONSTANT(STATUS_INVALID_VALUE) : BLAS_CONSTANT(STATUS_EXECUTION_FAILED);
#endif
}

#define CALL(kind, work) status_of(SIM_CALL(EITHER(SIM_CUDA, SIM_HIP), SIM_STARTS_DRIVER, kind, work))

/* Handles and descriptors are plain blocks, so the sanitizers judge their use. */
static inline sim_result make(void **out, const void *contents, size_t size) {
    if (!out) return SIM_INVALID_VALUE;
    *out = malloc(size);
    if (*out) memcpy(*out, contents, size);
    return *out ? SIM_OK : SIM_OUT_OF_MEMORY;
}

static inline sim_result unmake(void *object) {
    free(object);
    return SIM_OK;
}

#endif
