/* Stands in for hipBLAS, which gives its caller a rocBLAS handle under another name and passes each call on. */
#include "driver/vendor/blas.h"

#define DECLARE(need, result, name, parameters) result name parameters;
HR_ROCBLAS_HOST_FUNCTIONS(DECLARE)

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

hr_blas_status hipblasCreate(hr_blas_handle *out) { return rocblas_create_handle(out); }
hr_blas_status hipblasDestroy(hr_blas_handle handle) { return rocblas_destroy_handle(handle); }

hr_blas_status hipblasSgemm(hr_blas_handle handle, hr_blas_operation on_a, hr_blas_operation on_b, int m, int n, int k,
                            const float *alpha, const float *a, int leading_a, const float *b, int leading_b,
                            const float *beta, float *c, int leading_c) {
    return rocblas_sgemm(handle, on_a, on_b, m, n, k, alpha, a, leading_a, b, leading_b, beta, c, leading_c);
}
