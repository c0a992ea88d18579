/* hipBLASLt and rocBLAS: their files, names and numbers, and the care that making and destroying a handle need. */
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/blaslt.h"
#include "driver/gpu_launch.h"
#include "driver/hip/rocblas.h"
#include "driver/vendor/hip.h"

#define OBJECTION                                                                                                      \
    "hipBLASLt would end the process if its handle were made while a stream is capturing; call hr_matmul_prepare() "   \
    "on each stream before any capture begins"

typedef struct session {
    void *lt;
    hr_blas_reserve rocblas;
    void *canary; /* device memory, there only to be freed */
} session;

static struct {
    HR_HIP_FILL_FUNCTIONS(HR_FUNCTION_MEMBER)
    hr_hip_result (*hipFree)(void *address);
} hip;
static hr_blaslt_functions functions;

static hr_status clear(void *address, size_t size, void *stream) {
    return hr_gpu_check(hr_hip_calls, "hipMemsetD8Async", hip.hipMemsetD8Async(address, 0, size, stream));
}

static const hr_blaslt hipblaslt = {
    .prefix = "hipblasLt",
    .advice_on_kernels = ", and rocBLAS cannot be loaded; install ROCm's package rocblas",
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

static hr_status find_libraries(bool *has_lt, bool *has_rocblas) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(hip, need, name)
    static const hr_symbol symbols[] = {HR_HIP_FILL_FUNCTIONS(SYMBOL) HR_SYMBOL(hip, REQUIRED, hipFree)};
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

    hr_message before;

    hr_message_save(&before);
    *has_rocblas = hr_rocblas_find() == HR_OK;
    hr_status status = hr_blas_library_open(&library, &search);
    *has_lt = status == HR_OK;
    if (!*has_lt && !*has_rocblas) return status;
    hr_message_restore(&before);
    return hr_gpu_look_up(&late);
}

/* After a kernel's fault every hipFree fails, and both libraries end the process when theirs does. The first free here
 * waits for the device, and the second reports a fault that came during that wait. */
static bool frees_work(void *canary) {
    hr_hip_result code = hip.hipFree(canary);

    if (code == HR_hipSuccess) code = hip.hipFree(NULL);
    hr_gpu_tolerate(hr_hip_calls, code);
    return code == HR_hipSuccess;
}

static void close_session(void *opened) {
    session *closing = opened;

    if (hr_blaslt_has_ended()) return;
    bool healthy = frees_work(closing->canary);
    if (closing->lt) (healthy ? hr_blaslt_close : hr_blaslt_abandon)(closing->lt);
    if (healthy) hr_rocblas_close(closing->rocblas);
    free(closing);
}

/* rocBLAS's handle is made now, as the product that needs it may come inside a capture. */
static hr_status open_session(void **out) {
    bool has_lt = false, has_rocblas = false;

    HR_TRY(find_libraries(&has_lt, &has_rocblas));
    session *opened = calloc(1, sizeof *opened);
    if (!opened) return hr_fail_memory("a BLAS handle");
    hr_status status = hr_hip_driver.allocate(1, false, &opened->canary);
    if (status == HR_OK) status = rehearse_create();
    if (status == HR_OK && has_rocblas) status = hr_rocblas_open(&opened->rocblas);
    if (status == HR_OK) status = hr_blaslt_open(&hipblaslt, has_lt, opened->rocblas, &opened->lt);
    if (status == HR_OK) {
        *out = opened;
    } else {
        close_session(opened);
    }
    return status;
}

static hr_status multiply(void *opened, const hr_gemm *gemm) {
    return hr_blaslt_multiply(((session *)opened)->lt, gemm);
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

/* A hipblasHandle_t is a rocblas_handle under another name. */
static hr_status bind_handle(void *handle, void *stream, hr_span workspace) {
    return hr_classic_bind(&classic, handle, stream, workspace);
}

const hr_blas hr_hip_blas = {.objection_to_captures = OBJECTION,
                             .open = open_session,
                             .close = close_session,
                             .multiply = multiply,
                             .find_classic = find_classic,
                             .bind = bind_handle};
