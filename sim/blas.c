/* The stand-ins for cuBLAS and rocBLAS: a handle, its stream and workspace, and the products that are used. */
#ifdef SIM_FOR_HIP
#define SIM_FOR_ROCBLAS
#endif
#include "blas_front.h"

#ifdef SIM_FOR_HIP
HR_ROCBLAS_PRODUCT_FUNCTIONS(SIM_EXPORT)
/* NOLINTNEXTLINE(readability-redundant-declaration): the lists overlap */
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

static sim_result submit(const handle *with, sim_product *product) {
    size_t needed = sim_product_workspace(product);

    if (needed > 0 && needed <= with->workspace_size) product->workspace = with->workspace;
    return sim_product_submit(product, with->stream);
}

static sim_matrix matrix_of(const void *address, hr_blas_operation operation, int rows, int columns, int leading) {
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
    return CALL(SIM_OTHER, submit(with, &product));
}

#ifdef SIM_FOR_HIP
hr_blas_status rocblas_set_atomics_mode(hr_blas_handle of, int mode) {
    return CALL(SIM_OTHER, of && (unsigned)mode <= 1 ? SIM_OK : SIM_INVALID_VALUE);
}

static bool find_element(hr_blas_type type, sim_element *out) {
    *out = type == HR_rocblas_datatype_f16_r ? SIM_F16 : type == HR_rocblas_datatype_bf16_r ? SIM_BF16 : SIM_F32;
    return *out != SIM_F32 || type == HR_rocblas_datatype_f32_r;
}

hr_blas_status rocblas_gemm_strided_batched_ex(hr_blas_handle on, hr_blas_operation on_a, hr_blas_operation on_b, int m,
                                               int n, int k, const void *alpha, const void *a, hr_blas_type a_type,
                                               int leading_a, int64_t stride_a, const void *b, hr_blas_type b_type,
                                               int leading_b, int64_t stride_b, const void *beta, const void *c,
                                               hr_blas_type c_type, int leading_c, int64_t stride_c, void *d,
                                               hr_blas_type d_type, int leading_d, int64_t stride_d, int batch,
                                               hr_blas_type compute, int algorithm, int32_t solution, uint32_t flags) {
    sim_product product = {.a = matrix_of(a, on_a, m, k, leading_a),
                           .b = matrix_of(b, on_b, k, n, leading_b),
                           .c = matrix_of(c, HR_rocblas_operation_none, m, n, leading_c),
                           .d = matrix_of(d, HR_rocblas_operation_none, m, n, leading_d),
                           .batch = (size_t)batch};
    bool known = find_element(a_type, &product.element) && b_type == a_type && c_type == a_type && d_type == a_type &&
                 compute == HR_rocblas_datatype_f32_r && algorithm == HR_rocblas_gemm_algo_standard && !solution &&
                 !flags;

    if (!on || !alpha || !beta || !known || batch < 1 ||
        (m | n | k | leading_a | leading_b | leading_c | leading_d) < 0)
        return CALL(SIM_OTHER, SIM_INVALID_VALUE);
    product.a.stride = (size_t)stride_a;
    product.b.stride = (size_t)stride_b;
    product.c.stride = (size_t)stride_c;
    product.d.stride = (size_t)stride_d;
    product.alpha = *(const float *)alpha;
    product.beta = *(const float *)beta;
    return CALL(SIM_OTHER, submit(on, &product));
}
#endif
