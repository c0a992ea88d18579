/* CUDA's modules and launches. */
#include "driver/launcher.h"

#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/gpu_launch.h"
#include "driver/vendor/cuda_launch.h"

static struct { HR_CUDA_LAUNCH_FUNCTIONS(HR_FUNCTION_MEMBER) } cu;

#define CHECKED(function, ...) hr_gpu_check(hr_cuda_calls, #function, cu.function(__VA_ARGS__))

static hr_status look_up(void) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(cu, need, name)
    static const hr_symbol symbols[] = {HR_CUDA_LAUNCH_FUNCTIONS(SYMBOL)};
    static hr_late_symbols late = {HR_DEVICE_CUDA, "CUDA driver", symbols, HR_COUNT(symbols), HR_MUTEX_INIT, false};

    return hr_gpu_look_up(&late);
}

static bool blames_image(hr_cu_result code) {
    return code == HR_CUDA_ERROR_INVALID_IMAGE || code == HR_CUDA_ERROR_NO_BINARY_FOR_GPU ||
           code == HR_CUDA_ERROR_INVALID_PTX || code == HR_CUDA_ERROR_UNSUPPORTED_PTX_VERSION ||
           code == HR_CUDA_ERROR_INVALID_SOURCE;
}

static hr_status load(const void *image, size_t size, void **module) {
    char log[1024] = "";
    hr_cu_jit_option options[] = {HR_CU_JIT_ERROR_LOG_BUFFER, HR_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(sizeof log - 1)}; /* NOLINT(performance-no-int-to-ptr): as CUDA wants it */
    hr_cu_module loaded = NULL;

    (void)size;
    HR_TRY(look_up());
    hr_cu_result code = cu.cuModuleLoadDataEx(&loaded, image, HR_COUNT(options), options, values);
    hr_status status = hr_gpu_check(hr_cuda_calls, "cuModuleLoadDataEx", code);
    if (status == HR_OK) *module = loaded;
    if (!blames_image(code)) return status;
    return hr_fail(HR_INVALID_ARGUMENT, HR_BAD_IMAGE_MESSAGE "%s%s%.*s", hr_last_error(), *log ? ": " : "",
                   (int)strcspn(log, "\n"), log);
}

static void unload(void *module) { (void)cu.cuModuleUnload(module); }

/* The driver refuses the first index past the last parameter, and compute-sanitizer counts that as an error. */
static void read_sizes(hr_cu_function function, hr_function_facts *out) {
    size_t offset = 0;

    for (; cu.cuFuncGetParamInfo && out->count < HR_MOST_ARGUMENTS; out->count++) {
        hr_cu_result code = cu.cuFuncGetParamInfo(function, out->count, &offset, &out->sizes[out->count]);

        out->knows_sizes = code == HR_CUDA_ERROR_INVALID_VALUE;
        if (code != HR_CUDA_SUCCESS) return;
    }
}

static hr_status find(void *module, const char *name, hr_function_facts *out) {
    hr_cu_function function = NULL;
    hr_cu_result code = cu.cuModuleGetFunction(&function, module, name);
    int threads = 0;

    if (code == HR_CUDA_ERROR_NOT_FOUND) return HR_NOT_FOUND;
    HR_TRY(hr_gpu_check(hr_cuda_calls, "cuModuleGetFunction", code));
    HR_TRY(CHECKED(cuFuncGetAttribute, &threads, HR_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function));
    out->handle = function;
    out->most_threads = (uint64_t)threads;
    if (!out->knows_sizes) read_sizes(function, out);
    return HR_OK;
}

static hr_status read_shared_limit(hr_cu_function function, int *limit) {
    return CHECKED(cuFuncGetAttribute, limit, HR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
}

static hr_status raise_shared_limit(hr_cu_function function, int bytes) {
    int limit = 0;

    HR_TRY(read_shared_limit(function, &limit));
    if (limit >= bytes) return HR_OK;
    hr_status status = CHECKED(cuFuncSetAttribute, function, HR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    return status == HR_OK ? HR_OK : hr_fail(status, HR_SHARED_MESSAGE, bytes, hr_last_error());
}

/* A kernel must ask for more than 48 KiB, and the shared memory that it declares counts too. */
static hr_status allow_shared(hr_cu_function function, int bytes) {
    static hr_mutex raising = HR_MUTEX_INIT; /* or a thread that needs less could lower the limit again */
    int limit = 0;

    HR_TRY(read_shared_limit(function, &limit));
    if (limit >= bytes) return HR_OK;
    hr_lock(&raising);
    hr_status status = raise_shared_limit(function, bytes);
    hr_unlock(&raising);
    return status;
}

static hr_status launch(const hr_dispatch *dispatch) {
    int shared_bytes = (int)dispatch->geometry->shared_bytes;

    if (shared_bytes > 0) HR_TRY(allow_shared((void *)dispatch->function, shared_bytes));
    return hr_gpu_check(hr_cuda_calls, "cuLaunchKernel", hr_gpu_dispatch(cu.cuLaunchKernel, dispatch));
}

const hr_launcher hr_cuda_launcher = {.load = load, .unload = unload, .find = find, .launch = launch};
