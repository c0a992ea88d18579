/* The table through which a driver multiplies matrices. Each vendor's library is opened on first need. */
#ifndef HR_DRIVER_BLAS_H
#define HR_DRIVER_BLAS_H

#include "headrace/matmul.h"

/* A batch of row-major matrices. Sizes count elements, and `leading` is never less than a stored row. */
typedef struct hr_operand {
    char *address;
    size_t leading;
    size_t stride;
    bool transposed;
} hr_operand;

/* An hr_product that has been checked and has its defaults. Of its sizes only `k` may be 0. */
typedef struct hr_gemm {
    hr_dtype dtype;
    size_t m, n, k, batch;
    hr_operand a, b, out;
    const char *bias; /* or NULL */
    float alpha, beta;
    char *workspace;
    size_t workspace_size; /* at least 64 KiB */
    void *stream;
} hr_gemm;

static inline size_t hr_gemm_element_size(hr_dtype dtype) { return dtype == HR_DTYPE_F32 ? 4 : 2; }

/* Every entry that can be reached is required, runs between enter() and leave(), and has the failures of hr_driver. A
 * session is the vendor's handle with the choices made for it, and serves one thread and one stream at a time. */
typedef struct hr_blas {
    /* Why `open` may not run while a stream of the process is capturing, or NULL if it may. */
    const char *objection_to_captures;

    /* An absent library is HR_UNSUPPORTED, and the message says what to install. */
    hr_status (*open)(void **session);
    /* May wait for the whole device, and so spoil any capture. */
    void (*close)(void *session);
    hr_status (*multiply)(void *session, const hr_gemm *gemm);

    /* For the caller's classic handle: the first finds its library, and the second sets its stream and workspace. */
    hr_status (*find_classic)(void);
    hr_status (*bind)(void *handle, void *stream, hr_span workspace);
} hr_blas;

extern const hr_blas hr_cpu_blas;
extern const hr_blas hr_cuda_blas;
extern const hr_blas hr_hip_blas;

static inline const hr_blas *hr_blas_of(hr_device_kind kind) {
    return kind == HR_DEVICE_CUDA ? &hr_cuda_blas : kind == HR_DEVICE_HIP ? &hr_hip_blas : &hr_cpu_blas;
}

#endif
