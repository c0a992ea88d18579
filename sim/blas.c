/* The stand-ins for cuBLAS and rocBLAS: a handle, its stream and workspace, and one kind of product. */
#include "blas_front.h"

#ifdef SIM_FOR_HIP
HR_ROCBLAS_FUNCTIONS(SIM_EXPORT)
HR_ROCBLAS_HOST_FUNCTIONS(SIM_EXPORT)
#else
HR_CUBLAS_FUNCTIONS(SIM_EXPORT)
HR_CUBLAS_HOST_FUNCTIONS(SIM_EXPORT)
#endif

#define CREATE EITHER(cublasCreate_v2, rocblas_create_handle)
#define DESTROY EITHER(cublasDestroy_v2, rocblas_destroy_handle)
#define SET_STREAM EITHER(cublasSetStream_v2, rocblas_set_stream)
#define SET_WORKSPACE EITHER(cublasSetWorkspace_v2, rocblas_set_workspace)
#define SGEMM EITHER(cublasSgemm_v2, rocblas_sgemm)

typedef struct handle {
    void *stream;
    char *workspace;
    size_t workspace_size;
} handle;

static sim_result set_stream(handle *of, void *stream) {
    if (!of) return SIM_INVALID_VALUE;
    of->stream = stream;
    if (EITHER(true, false)) of->workspace_size = 0;
    return SIM_OK;
}

static sim_result set_workspace(handle *of, void *workspace, size_t size) {
    if (!of || (uintptr_t)workspace % 256 != 0) return SIM_INVALID_VALUE;
    of->workspace = workspace;
    of->workspace_size = size;
    return SIM_OK;
}

hr_blas_status CREATE(hr_blas_handle *out) { return CALL(SIM_CREATE, make(out, &(handle){0}, sizeof(handle))); }
hr_blas_status DESTROY(hr_blas_handle gone) { return CALL(SIM_UNDO, unmake(gone)); }
hr_blas_status SET_STREAM(hr_blas_handle of, hr_blas_stream stream) { return CALL(SIM_OTHER, set_stream(of, stream)); }

hr_blas_status SET_WORKSPACE(hr_blas_handle of, void *workspace, size_t size) {
    return CALL(SIM_OTHER, set_workspace(of, workspace, size));
}

static sim_matrix matrix_of(const float *address, hr_blas_operation operation, int rows, int columns, int leading) {
    bool transposed = operation == BLAS_CONSTANT(OP_T);

    return (sim_matrix){.address = (char *)address,
                        .rows = (size_t)(transposed ? columns : rows),
                        .columns = (size_t)(transposed ? rows : columns),
                        .leading = (size_t)leading,
                        .transposed = transposed};
}

hr_blas_status SGEMM(hr_blas_handle on, hr_blas_operation on_a, hr_blas_operation on_b, int m, int n, int k,
                     const float *alpha, const float *a, int leading_a, const float *b, int leading_b,
                     const float *beta, float *c, int leading_c) {
    const handle *with = on;

    if (!with || !alpha || !beta || (m | n | k | leading_a | leading_b | leading_c) < 0)
        return CALL(SIM_OTHER, SIM_INVALID_VALUE);
    sim_product product = {.element = SIM_F32,
                           .a = matrix_of(a, on_a, m, k, leading_a),
                           .b = matrix_of(b, on_b, k, n, leading_b),
                           .c = matrix_of(c, BLAS_CONSTANT(OP_N), m, n, leading_c),
                           .d = matrix_of(c, BLAS_CONSTANT(OP_N), m, n, leading_c),
                           .batch = 1,
                           .alpha = *alpha,
                           .beta = *beta};
    size_t needed = sim_product_workspace(&product);
    if (needed > 0 && needed <= with->workspace_size) product.workspace = with->workspace;
    return CALL(SIM_OTHER, sim_product_submit(&product, with->stream));
}
