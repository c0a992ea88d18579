/* hipBLASLt and rocBLAS: their files, names and numbers, and the care that making a handle needs. */
#include "base/checked.h"
#include "base/error.h"
#include "driver/blaslt.h"
#include "driver/gpu_launch.h"
#include "driver/vendor/hip.h"

#define OBJECTION                                                                                                      \
    "hipBLASLt would end the process if its handle were made while a stream is capturing; call hr_matmul_prepare() "   \
    "on each stream before any capture begins"

static struct { HR_HIP_FILL_FUNCTIONS(HR_FUNCTION_MEMBER) } hip;
static hr_blaslt_functions functions;

static hr_status clear(void *address, size_t size, void *stream) {
    return hr_gpu_check(hr_hip_calls, "hipMemsetD8Async", hip.hipMemsetD8Async(address, 0, size, stream));
}

static const hr_blaslt hipblaslt = {
    .prefix = "hipblasLt",
    .call = &functions,
    .clear = clear,
    .numbers = {.f32 = HR_HIP_R_32F,
                .f16 = HR_HIP_R_16F,
                .bf16 = HR_HIP_R_16BF,
                .compute_f32 = HR_HIPBLAS_COMPUTE_32F,
                .plain = HR_HIPBLAS_OP_N,
                .transposed = HR_HIPBLAS_OP_T,
                .with_bias = HR_HIPBLASLT_EPILOGUE_BIAS,
                .transpose_first = HR_HIPBLASLT_MATMUL_DESC_TRANSA,
                .transpose_second = HR_HIPBLASLT_MATMUL_DESC_TRANSB,
                .epilogue = HR_HIPBLASLT_MATMUL_DESC_EPILOGUE,
                .bias_pointer = HR_HIPBLASLT_MATMUL_DESC_BIAS_POINTER,
                .bias_type = HR_HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE,
                .batch_count = HR_HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                .batch_stride = HR_HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                .most_workspace = HR_HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                .out_of_memory = HR_HIPBLAS_STATUS_ALLOC_FAILED,
                .invalid_value = HR_HIPBLAS_STATUS_INVALID_VALUE,
                .not_supported = HR_HIPBLAS_STATUS_NOT_SUPPORTED},
};

/* hipblasLtCreate allocates and clears scratch, and exits if it cannot. The same two calls fail here with a status.
 * That spoils a capture which the caller began on another stream, but nothing else can detect one. */
static hr_status rehearse_create(void) {
    const size_t more_than_scratch = 32 * HR_MIB;
    void *scratch = NULL;

    HR_TRY(hr_hip_driver.allocate(more_than_scratch, false, &scratch));
    hr_hip_result code = hip.hipMemset(scratch, 0, 1);
    hr_status status = hr_gpu_check(hr_hip_calls, "hipMemset", code);
    hr_hip_driver.free(scratch, more_than_scratch);
    return code == HR_hipErrorStreamCaptureImplicit ? hr_fail(HR_UNSUPPORTED, OBJECTION) : status;
}

static hr_status open_session(void **session) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(hip, need, name)
    static const hr_symbol symbols[] = {HR_HIP_FILL_FUNCTIONS(SYMBOL)};
    static hr_late_symbols late = {HR_DEVICE_HIP, "HIP", symbols, HR_COUNT(symbols), HR_MUTEX_INIT, false};
    static const hr_library_search search = {.title = "hipBLASLt",
                                             .loaded_prefix = HR_HIPBLASLT_LOADED,
                                             .names = {HR_HIPBLASLT_NAMES},
                                             .root_variable = HR_ROCM_VARIABLE,
                                             .default_root = HR_ROCM_ROOT};
    static hr_blas_library library = {
        .advice =
            "install ROCm's package hipblaslt, and set " HR_ROCM_VARIABLE " to the folder that holds its " HR_KIT_NAME,
        .functions = &functions,
        .names = {HR_BLASLT_FUNCTIONS(HR_FUNCTION_NAME, hipblasLt)},
    };

    HR_TRY(hr_blas_library_open(&library, &search));
    HR_TRY(hr_gpu_look_up(&late));
    HR_TRY(rehearse_create());
    return hr_blaslt_open(&hipblaslt, session);
}

static hr_classic_functions classic_functions;
static hr_blas_library classic = {
    .advice = "if you link rocBLAS statically, give what hr_workspace_get() returns to rocblas_set_workspace()",
    .functions = &classic_functions,
    .names = {HR_ROCBLAS_FUNCTIONS(HR_FUNCTION_NAME)},
};

static hr_status find_classic(void) {
    static const hr_library_search search = {
        .title = "rocBLAS", .loaded_prefix = HR_ROCBLAS_LOADED, .names = {HR_ROCBLAS_NAMES}};

    return hr_classic_find(&classic, &search);
}

static hr_status bind_handle(void *handle, void *stream, hr_span workspace) {
    return hr_classic_bind(&classic, handle, stream, workspace);
}

const hr_blas hr_hip_blas = {.objection_to_captures = OBJECTION,
                             .open = open_session,
                             .close = hr_blaslt_close,
                             .multiply = hr_blaslt_multiply,
                             .find_classic = find_classic,
                             .bind = bind_handle};
