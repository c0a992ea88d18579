/* A plan: BLASLt's descriptors and choice of algorithm for one kind of product. */
#ifndef HR_DRIVER_BLASLT_PLAN_H
#define HR_DRIVER_BLASLT_PLAN_H

#include "driver/blaslt.h"

/* BLASLt is column-major, so it is asked for the transpose of `out`: that of `b` times that of `a`. */
enum { HR_LT_FIRST, HR_LT_SECOND, HR_LT_OUT, HR_LT_MATRICES };

typedef struct hr_lt_matrix {
    uint64_t rows, columns, leading, stride;
    uint32_t transposed;
    uint32_t alignment;
} hr_lt_matrix;

/* All that a plan depends on. It has no padding, so it is hashed and compared as bytes. */
typedef struct hr_lt_key {
    hr_lt_matrix matrices[HR_LT_MATRICES];
    uint64_t batch, workspace_size;
    uint32_t dtype, has_bias;
} hr_lt_key;

typedef struct hr_lt_plan {
    hr_lt_key key;
    hr_lt_description description;
    hr_lt_layout layouts[HR_LT_MATRICES];
    bool has_kernel;  /* or else the plan only remembers that there is none */
    const void *bias; /* as the description has it now */
    union {
        hr_cublaslt_result cuda;
        hr_hipblaslt_result hip;
    } choice;
} hr_lt_plan;

hr_lt_key hr_lt_key_of(const hr_gemm *gemm);
hr_status hr_lt_plan_create(const hr_blaslt *lt, hr_lt_handle handle, const hr_gemm *gemm, hr_lt_plan **out);
void hr_lt_plan_destroy(const hr_blaslt *lt, hr_lt_plan *plan);
hr_status hr_lt_plan_run(const hr_blaslt *lt, hr_lt_handle handle, hr_lt_plan *plan, const hr_gemm *gemm);

/* Turns the code of the function whose name ends in `name` into a status and a message. */
hr_status hr_lt_check(const hr_blaslt *lt, const char *name, int code);
#define HR_LT_CALL(vendor, name, ...) hr_lt_check(vendor, #name, (vendor)->call->lt##name(__VA_ARGS__))

#endif
