#include "driver/hip/rocblas.h"

#include "base/checked.h"
#include "base/error.h"
#include "driver/gpu_launch.h"
#include "driver/vendor/hip.h"

/* rocBLAS has no bias, so a column of ones at the workspace's end is multiplied by it. */
enum { ONES_SIZE = 16 * 1024 };

static struct { HR_ROCBLAS_PRODUCT_FUNCTIONS(HR_FUNCTION_MEMBER) } roc;
static struct { hr_hip_result (*hipMemsetD32Async)(void *to, int value, size_t count, hr_hip_stream stream); } hip;

static hr_status check(const char *name, int code) {
    if (code == 0 || code == HR_rocblas_status_perf_degraded) return HR_OK;
    if (code == HR_rocblas_status_memory_error) return hr_fail(HR_OUT_OF_MEMORY, "%s ran out of memory", name);
    if (code == HR_rocblas_status_not_implemented || code == HR_rocblas_status_arch_mismatch)
        return hr_fail(HR_UNSUPPORTED, "%s does not support it", name);
    return hr_fail(HR_DRIVER_ERROR, "%s failed with status %d", name, code);
}

#define CHECKED(function, ...) check(#function, roc.function(__VA_ARGS__))

hr_status hr_rocblas_find(void) {
    static const hr_symbol symbols[] = {HR_SYMBOL(hip, REQUIRED, hipMemsetD32Async)};
    static hr_late_symbols late = {HR_DEVICE_HIP, "HIP", symbols, HR_COUNT(symbols), HR_MUTEX_INIT, false};
    static const hr_library_search search = {.title = "rocBLAS",
                                             .loaded_prefix = HR_ROCBLAS_LOADED,
                                             .names = {HR_ROCBLAS_NAMES},
                                             .root_variable = HR_ROCM_VARIABLE,
                                             .default_root = HR_ROCM_ROOT};
    static hr_blas_library library = {.advice = "install ROCm's package rocblas",
                                      .functions = &roc,
                                      .names = {HR_ROCBLAS_PRODUCT_FUNCTIONS(HR_FUNCTION_NAME)}};

    HR_TRY(hr_blas_library_open(&library, &search));
    return hr_gpu_look_up(&late);
}

static int operation_on(const hr_operand *operand) {
    return operand->transposed ? HR_rocblas_operation_transpose : HR_rocblas_operation_none;
}

static int64_t stride_of(const hr_gemm *gemm, const hr_operand *operand) {
    return gemm->batch > 1 ? (int64_t)operand->stride : 0;
}

/* All but the bias. rocBLAS is column-major, so it is asked for the transpose of `out`. */
static hr_status add_product(hr_blas_handle handle, const hr_gemm *gemm) {
    const hr_operand *a = &gemm->a, *b = &gemm->b, *out = &gemm->out;
    int type = gemm->dtype == HR_DTYPE_F32   ? HR_rocblas_datatype_f32_r
               : gemm->dtype == HR_DTYPE_F16 ? HR_rocblas_datatype_f16_r
                                             : HR_rocblas_datatype_bf16_r;

    return CHECKED(rocblas_gemm_strided_batched_ex, handle, operation_on(b), operation_on(a), (int)gemm->n,
                   (int)gemm->m, (int)gemm->k, &gemm->alpha, b->address, type, (int)b->leading, stride_of(gemm, b),
                   a->address, type, (int)a->leading, stride_of(gemm, a), &gemm->beta, out->address, type,
                   (int)out->leading, stride_of(gemm, out), out->address, type, (int)out->leading, stride_of(gemm, out),
                   (int)gemm->batch, HR_rocblas_datatype_f32_r, HR_rocblas_gemm_algo_standard, 0, 0);
}

/* out = beta * out + bias */
static hr_status add_bias(hr_blas_handle handle, const hr_gemm *gemm, char *ones) {
    size_t element = hr_gemm_element_size(gemm->dtype), most_rows = ONES_SIZE / element;
    int word = gemm->dtype == HR_DTYPE_F32 ? 0x3f800000 : gemm->dtype == HR_DTYPE_F16 ? 0x3c003c00 : 0x3f803f80;
    hr_gemm part = *gemm;

    part.k = 1;
    part.alpha = 1;
    part.a = (hr_operand){.address = ones, .leading = 1};
    part.b = (hr_operand){.address = (char *)gemm->bias, .leading = gemm->n};
    HR_TRY(hr_gpu_check(hr_hip_calls, "hipMemsetD32Async",
                        hip.hipMemsetD32Async(ones, word, ONES_SIZE / sizeof word, hr_portable_stream(gemm->stream))));
    for (size_t row = 0; row < gemm->m; row += most_rows) {
        part.m = hr_min(most_rows, gemm->m - row);
        part.out.address = gemm->out.address + row * gemm->out.leading * element;
        HR_TRY(add_product(handle, &part));
    }
    return HR_OK;
}

static hr_status queue(hr_blas_handle handle, hr_gemm gemm) {
    size_t rest = gemm.workspace_size - ONES_SIZE;

    HR_TRY(CHECKED(rocblas_set_workspace, handle, gemm.workspace, rest));
    if (gemm.bias) {
        HR_TRY(add_bias(handle, &gemm, gemm.workspace + rest));
        gemm.beta = 1;
    }
    return add_product(handle, &gemm);
}

/* Setting a stream makes rocBLAS look at the one before, which may have been destroyed by then, so none is left set. */
static hr_status multiply(void *handle, const hr_gemm *gemm) {
    HR_TRY(CHECKED(rocblas_set_stream, handle, hr_portable_stream(gemm->stream)));
    hr_status status = queue(handle, *gemm);
    (void)roc.rocblas_set_stream(handle, NULL);
    return status;
}

/* With atomics the bits would differ between runs. Setting no workspace frees the one that a handle is born with. */
hr_status hr_rocblas_open(hr_blas_reserve *out) {
    hr_blas_handle handle = NULL;

    HR_TRY(CHECKED(rocblas_create_handle, &handle));
    *out = (hr_blas_reserve){.handle = handle, .multiply = multiply};
    HR_TRY(CHECKED(rocblas_set_atomics_mode, handle, HR_rocblas_atomics_not_allowed));
    return CHECKED(rocblas_set_workspace, handle, NULL, 0);
}

void hr_rocblas_close(hr_blas_reserve reserve) {
    if (reserve.handle) (void)roc.rocblas_destroy_handle(reserve.handle);
}
