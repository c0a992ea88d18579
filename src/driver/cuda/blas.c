/* cuBLASLt and cuBLAS: their files, names and numbers. */
#include "base/checked.h"
#include "base/error.h"
#include "driver/blaslt.h"
#include "driver/gpu_launch.h"
#include "driver/vendor/cuda.h"

#include <string.h>

static struct { HR_CUDA_FILL_FUNCTIONS(HR_FUNCTION_MEMBER) } cu;
static hr_blaslt_functions functions;

static hr_status clear(void *address, size_t size, void *stream) {
    return hr_gpu_check(hr_cuda_calls, "cuMemsetD8Async", cu.cuMemsetD8Async((uintptr_t)address, 0, size, stream));
}

static const hr_blaslt cublaslt = {
    .prefix = "cublasLt",
    .advice_on_kernels = "",
    .call = &functions,
    .clear = clear,
    .numbers = {.f32 = HR_CUDA_R_32F,
                .f16 = HR_CUDA_R_16F,
                .bf16 = HR_CUDA_R_16BF,
                .compute_f32 = HR_CUBLAS_COMPUTE_32F,
                .plain = HR_CUBLAS_OP_N,
                .transposed = HR_CUBLAS_OP_T,
                .with_bias = HR_CUBLASLT_EPILOGUE_BIAS,
                .transpose_first = HR_CUBLASLT_MATMUL_DESC_TRANSA,
                .transpose_second = HR_CUBLASLT_MATMUL_DESC_TRANSB,
                .epilogue = HR_CUBLASLT_MATMUL_DESC_EPILOGUE,
                .bias_pointer = HR_CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                .batch_count = HR_CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                .batch_stride = HR_CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                .most_workspace = HR_CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                .reduction_mask = HR_CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                .alignments = {HR_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                               HR_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                               HR_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                               HR_CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES},
                .reduction_in_f32 = HR_CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
                .out_of_memory = HR_CUBLAS_STATUS_ALLOC_FAILED,
                .invalid_value = HR_CUBLAS_STATUS_INVALID_VALUE,
                .not_supported = HR_CUBLAS_STATUS_NOT_SUPPORTED},
};

static hr_status open_library(void) {
    static hr_blas_library library = {
        .advice = "install the CUDA toolkit or the wheel nvidia-cublas, and set " HR_CUDA_VARIABLE
                  " to the folder that holds its " HR_KIT_NAME,
        .functions = &functions,
        .names = {HR_BLASLT_FUNCTIONS(HR_FUNCTION_NAME, cublasLt)},
    };
    static const char *const names[] = {HR_CUBLASLT_13, HR_CUBLASLT_12};
    const hr_driver_info *driver = NULL;

    /* A driver of CUDA 12 cannot run the libraries of CUDA 13. */
    HR_TRY(hr_driver_probe(HR_DEVICE_CUDA, &driver));
    bool old_driver = strncmp(driver->version, "12.", strlen("12.")) == 0;
    return hr_blas_library_open(&library, &(hr_library_search){.title = "cuBLASLt",
                                                               .loaded_prefix = HR_CUBLASLT_LOADED,
                                                               .names = {names[old_driver], names[!old_driver]},
                                                               .root_variable = HR_CUDA_VARIABLE,
                                                               .default_root = HR_CUDA_ROOT,
                                                               .also_lib64 = true});
}

static hr_status open_session(void **session) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(cu, need, name)
    static const hr_symbol symbols[] = {HR_CUDA_FILL_FUNCTIONS(SYMBOL)};
    static hr_late_symbols late = {HR_DEVICE_CUDA, "CUDA driver", symbols, HR_COUNT(symbols), HR_MUTEX_INIT, false};

    HR_TRY(open_library());
    HR_TRY(hr_gpu_look_up(&late));
    return hr_blaslt_open(&cublaslt, true, (hr_blas_reserve){0}, session);
}

static hr_classic_functions classic_functions;
static hr_blas_library classic = {
    .advice = "if you link cuBLAS statically, give what hr_workspace_get() returns to cublasSetWorkspace()",
    .functions = &classic_functions,
    .names = {HR_CUBLAS_FUNCTIONS(HR_FUNCTION_NAME)},
};

static hr_status find_classic(void) {
    static const hr_library_search search = {
        .title = "cuBLAS", .loaded_prefix = HR_CUBLAS_LOADED, .names = {HR_CUBLAS_13}};

    return hr_classic_find(&classic, &search);
}

static hr_status bind_handle(void *handle, void *stream, hr_span workspace) {
    return hr_classic_bind(&classic, handle, stream, workspace);
}

const hr_blas hr_cuda_blas = {.open = open_session,
                              .close = hr_blaslt_close,
                              .multiply = hr_blaslt_multiply,
                              .find_classic = find_classic,
                              .bind = bind_handle};
