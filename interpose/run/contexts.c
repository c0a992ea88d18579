/* The program's contexts: which one a copy is in, and the hooks of the calls that end one. */
#include "base/checked.h"
#include "core/hook.h"
#include "driver/vendor/cuda.h"
#include "run/devices.h"

/* clang-format off */
HR_IMPORT(hr_cuda_library, cuCtxGetCurrent, (hr_cu_context *context), (context))
HR_IMPORT(hr_cuda_library, cuCtxGetId, (hr_cu_context context, unsigned long long *id), (context, id))
HR_IMPORT(hr_cuda_library, cuCtxGetDevice, (hr_cu_device *device), (device))
HR_IMPORT(hr_cuda_library, cuCtxPushCurrent_v2, (hr_cu_context context), (context))
HR_IMPORT(hr_cuda_library, cuCtxPopCurrent_v2, (hr_cu_context *context), (context))
HR_IMPORT(hr_cuda_library, cuStreamGetCtx, (hr_cu_stream stream, hr_cu_context *context), (stream, context))
HR_IMPORT(hr_hip_library, hipGetDevice, (int *device), (device))
HR_IMPORT(hr_hip_library, hipStreamGetDevice, (void *stream, int *device), (stream, device))
/* clang-format on */

static bool is_created(const void *stream) { return (uintptr_t)stream > HR_PER_THREAD_STREAM; }

static bool cuda_context_of(void *stream, hr_program_context *out) {
    hr_cu_context current = NULL;

    if (real_cuCtxGetCurrent(&current) != 0 || !current) return false;
    out->native = current;
    if (is_created(stream) && real_cuStreamGetCtx(stream, &out->native) != 0) return false;
    (void)real_cuCtxGetId(out->native, &out->id);
    if (out->native == current) return real_cuCtxGetDevice(&out->index) == 0;

    if (real_cuCtxPushCurrent_v2(out->native) != 0) return false;
    int code = real_cuCtxGetDevice(&out->index);
    (void)real_cuCtxPopCurrent_v2(&current);
    return code == 0;
}

bool hr_context_of(hr_device_kind kind, void *stream, hr_program_context *out) {
    *out = (hr_program_context){.kind = kind};
    if (kind == HR_DEVICE_CUDA) return cuda_context_of(stream, out);
    return (is_created(stream) ? real_hipStreamGetDevice(stream, &out->index) : real_hipGetDevice(&out->index)) == 0;
}

bool hr_context_lives(const hr_program_context *context) {
    unsigned long long id = 0;

    if (context->kind == HR_DEVICE_CUDA) (void)real_cuCtxGetId(context->native, &id);
    return id == context->id;
}

/* The driver does not say which release is the last, and closing at each would pin the pool again and again. A retain
 * that went unseen only makes us close early. */
static atomic_int retains[256];

static atomic_int *retains_of(hr_cu_device device) {
    return (size_t)device < HR_COUNT(retains) ? &retains[device] : NULL;
}

static void before_release(hr_cu_device device) {
    atomic_int *count = retains_of(device);
    int seen = count ? *count : 0;

    while (seen > 0 && !atomic_compare_exchange_weak(count, &seen, seen - 1)) continue;
    if (seen <= 1) hr_close_gpu(HR_DEVICE_CUDA, device);
}

static void before_reset(hr_cu_device device) { hr_close_gpu(HR_DEVICE_CUDA, device); }

HR_HOOK(hr_cuda_library, cuDevicePrimaryCtxRetain, (hr_cu_context * context, hr_cu_device device)) {
    int code = HR_REAL(cuDevicePrimaryCtxRetain)(context, device);

    if (code == 0 && retains_of(device)) ++*retains_of(device);
    return code;
}

/* Its handle is not that of the context that it stands for. */
static void before_green_destroy(void *green) {
    (void)green;
    hr_close_gpu(HR_DEVICE_CUDA, HR_EVERY_GPU);
}

#define ENDING(name, type, prepare)                                                                                    \
    HR_HOOK(hr_cuda_library, name, (type which)) {                                                                     \
        prepare(which);                                                                                                \
        return HR_REAL(name)(which);                                                                                   \
    }

ENDING(cuDevicePrimaryCtxRelease, hr_cu_device, before_release)
ENDING(cuDevicePrimaryCtxRelease_v2, hr_cu_device, before_release)
ENDING(cuDevicePrimaryCtxReset, hr_cu_device, before_reset)
ENDING(cuDevicePrimaryCtxReset_v2, hr_cu_device, before_reset)
ENDING(cuCtxDestroy, hr_cu_context, hr_close_context)
ENDING(cuCtxDestroy_v2, hr_cu_context, hr_close_context)
ENDING(cuCtxDetach, hr_cu_context, hr_close_context)
ENDING(cuGreenCtxDestroy, void *, before_green_destroy)

HR_HOOK(hr_hip_library, hipDeviceReset, (void)) {
    int device = 0;

    if (real_hipGetDevice(&device) == 0) hr_close_gpu(HR_DEVICE_HIP, device);
    return HR_REAL(hipDeviceReset)();
}
