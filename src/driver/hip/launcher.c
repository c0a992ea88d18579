/* HIP's modules and launches. */
#include "driver/launcher.h"

#include "base/checked.h"
#include "base/error.h"
#include "driver/gpu_launch.h"
#include "driver/vendor/hip_launch.h"

static struct { HR_HIP_LAUNCH_FUNCTIONS(HR_FUNCTION_MEMBER) } hip;

static hr_status look_up(void) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(hip, need, name)
    static const hr_symbol symbols[] = {HR_HIP_LAUNCH_FUNCTIONS(SYMBOL)};
    static hr_late_symbols late = {HR_DEVICE_HIP, "HIP", symbols, HR_COUNT(symbols), HR_MUTEX_INIT, false};

    return hr_gpu_look_up(&late);
}

static bool blames_image(hr_hip_result code) {
    return code == HR_hipErrorInvalidImage || code == HR_hipErrorNoBinaryForGpu ||
           code == HR_hipErrorInvalidKernelFile || code == HR_hipErrorSharedObjectInitFailed;
}

static hr_status load(const void *image, size_t size, void **module) {
    hr_hip_module loaded = NULL;

    (void)size;
    HR_TRY(look_up());
    hr_hip_result code = hip.hipModuleLoadData(&loaded, image);
    hr_status status = hr_gpu_check(hr_hip_calls, "hipModuleLoadData", code);
    if (status == HR_OK) *module = loaded;
    return blames_image(code) ? hr_fail(HR_INVALID_ARGUMENT, HR_BAD_IMAGE_MESSAGE "%s", hr_last_error()) : status;
}

static void unload(void *module) { hr_gpu_tolerate(hr_hip_calls, hip.hipModuleUnload(module)); }

static hr_status find(void *module, const char *name, hr_function_facts *out) {
    hr_hip_function function = NULL;
    hr_hip_result code = hip.hipModuleGetFunction(&function, module, name);
    hr_status status = hr_gpu_check(hr_hip_calls, "hipModuleGetFunction", code);
    int threads = 0;

    if (status != HR_OK) return code == HR_hipErrorNotFound ? HR_NOT_FOUND : status;
    code = hip.hipFuncGetAttribute(&threads, HR_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function);
    out->handle = function;
    out->most_threads = (uint64_t)threads;
    return hr_gpu_check(hr_hip_calls, "hipFuncGetAttribute", code);
}

static hr_status launch(const hr_dispatch *dispatch) {
    int shared_bytes = (int)dispatch->geometry->shared_bytes;
    hr_hip_result code = hr_gpu_dispatch(hip.hipModuleLaunchKernel, dispatch);
    hr_status status = hr_gpu_check(hr_hip_calls, "hipModuleLaunchKernel", code);

    /* All else that gives this code has been checked. */
    if (code != HR_hipErrorInvalidValue || shared_bytes == 0) return status;
    return hr_fail(status, HR_SHARED_MESSAGE, shared_bytes, hr_last_error());
}

const hr_launcher hr_hip_launcher = {.load = load, .unload = unload, .find = find, .launch = launch};
