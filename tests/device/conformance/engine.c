#include "device/conformance/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/os_library.h"
#include "driver/vendor/cuda.h"
#include "driver/vendor/hip.h"

enum { STAGE = ENGINE_MOST_LATE, PAUSE_NS = 2000000 };

#define MEMBER(need, result, name, parameters) result(*name) parameters; /* NOLINT(*-macro-parentheses) */
static struct { HR_CUDA_FUNCTIONS(MEMBER) HR_CUDA_HOST_FUNCTIONS(MEMBER) } cu;
static struct { HR_HIP_FUNCTIONS(MEMBER) HR_HIP_HOST_FUNCTIONS(MEMBER) } hip;

static struct {
    hr_device_kind kind;
    int index;
    char name[32];
    hr_cu_device device;
    hr_cu_context context;
    void *stream;
    char *to_device, *from_device; /* pinned */
} engine;

static _Thread_local int previous_device;

static bool is_hip(void) { return engine.kind == HR_DEVICE_HIP; }
static hr_cu_address number(const void *address) { return (uintptr_t)address; }

/* Not every HIP knows the legacy stream's own handle. */
static void *plain(void *stream) { return stream == ENGINE_LEGACY_STREAM ? NULL : stream; }

static void must(int code, const char *what) {
    if (code == 0) return;
    (void)fprintf(stderr, "%s failed with %d\n", what, code);
    abort();
}

void engine_bind(void) {
    if (is_hip()) must(hip.hipGetDevice(&previous_device), __func__);
    must(is_hip() ? hip.hipSetDevice(engine.index) : cu.cuCtxPushCurrent_v2(engine.context), __func__);
}

void engine_unbind(void) {
    hr_cu_context popped = NULL;

    must(is_hip() ? hip.hipSetDevice(previous_device) : cu.cuCtxPopCurrent_v2(&popped), __func__);
}

static int unbind_after(int code) {
    if (code != 0 && is_hip()) (void)hip.hipGetLastError();
    engine_unbind();
    return code;
}

#define TRY(cuda_call, hip_call) (engine_bind(), unbind_after(is_hip() ? hip.hip_call : cu.cuda_call))
#define MUST(cuda_call, hip_call) must(engine_has_gpu() ? TRY(cuda_call, hip_call) : 0, __func__)

static void look_up(void *library, const char *name, void *slot) {
    hr_function function = hr_library_function(library, name);

    must(!function, name);
    memcpy(slot, (void *)&function, sizeof function);
}

static void open_library(void) {
    const hr_driver_info *driver = NULL;
    void *library = NULL;

    must(hr_driver_probe(engine.kind, &driver) != HR_OK, "hr_driver_probe");
    must(hr_library_open(driver->library, &library) != HR_OK, driver->library);
#define FROM_CUDA(need, result, name, parameters) look_up(library, #name, (void *)&cu.name);
#define FROM_HIP(need, result, name, parameters) look_up(library, #name, (void *)&hip.name);
    if (is_hip()) {
        HR_HIP_FUNCTIONS(FROM_HIP) HR_HIP_HOST_FUNCTIONS(FROM_HIP)
    } else {
        HR_CUDA_FUNCTIONS(FROM_CUDA) HR_CUDA_HOST_FUNCTIONS(FROM_CUDA)
    }
}

bool engine_start(const char *device_name) {
    hr_device *device = NULL;

    if (hr_device_open(device_name, NULL, &device) != HR_OK) {
        (void)fprintf(stderr, "%s\n", hr_last_error());
        return false;
    }
    const hr_device_info *info = hr_device_describe(device);
    engine.kind = info->kind;
    engine.index = info->index;
    (void)snprintf(engine.name, sizeof engine.name, "%s", info->name);
    (void)printf("%s: %s%s\n", info->name, info->product, info->traits->integrated ? ", integrated" : "");
    (void)fflush(stdout);

    if (engine_has_gpu()) open_library();
    if (engine.kind == HR_DEVICE_CUDA) {
        must(cu.cuDeviceGet(&engine.device, engine.index), __func__);
        must(cu.cuDevicePrimaryCtxRetain(&engine.context, engine.device), __func__);
    }
    hr_device_close(device);
    engine.stream = engine_stream_create(false);
    engine.to_device = engine_allocate_pinned(STAGE);
    engine.from_device = engine_allocate_pinned(STAGE);
    return true;
}

void engine_stop(void) {
    engine_stream_destroy(engine.stream);
    engine_free_pinned(engine.to_device);
    engine_free_pinned(engine.from_device);
    if (engine.kind == HR_DEVICE_CUDA) must(cu.cuDevicePrimaryCtxRelease_v2(engine.device), __func__);
}

const char *engine_device_name(void) { return engine.name; }
bool engine_has_gpu(void) { return engine.kind != HR_DEVICE_CPU; }

void *engine_allocate(size_t size) {
    hr_cu_address address = 0;
    void *pointer = engine_has_gpu() ? NULL : malloc(size);

    MUST(cuMemAlloc_v2(&address, size), hipMalloc(&pointer, size));
    return address ? (void *)(uintptr_t)address : pointer; /* NOLINT(*-int-to-ptr) */
}

void engine_free(void *address) {
    MUST(cuMemFree_v2(number(address)), hipFree(address));
    if (!engine_has_gpu()) free(address);
}

void *engine_allocate_pinned(size_t size) {
    void *host = engine_has_gpu() ? NULL : malloc(size);

    MUST(cuMemHostAlloc(&host, size, 0), hipHostMalloc(&host, size, 0));
    return host;
}

void engine_free_pinned(void *host) {
    MUST(cuMemFreeHost(host), hipHostFree(host));
    if (!engine_has_gpu()) free(host);
}

void engine_register(void *host, size_t size) {
    MUST(cuMemHostRegister_v2(host, size, 0), hipHostRegister(host, size, 0));
}

void engine_unregister(void *host) { MUST(cuMemHostUnregister(host), hipHostUnregister(host)); }

void *engine_stream_create(bool blocking) {
    void *stream = NULL;

    MUST(cuStreamCreate(&stream, blocking ? 0 : HR_CU_STREAM_NON_BLOCKING),
         hipStreamCreateWithFlags(&stream, blocking ? 0 : HR_hipStreamNonBlocking));
    return stream;
}

void engine_stream_destroy(void *stream) { MUST(cuStreamDestroy_v2(stream), hipStreamDestroy(stream)); }
void engine_synchronize(void *stream) { MUST(cuStreamSynchronize(stream), hipStreamSynchronize(plain(stream))); }

void engine_queue_fill(void *device, unsigned char value, size_t size, void *stream) {
    if (!engine_has_gpu()) memset(device, value, size);
    MUST(cuMemsetD8Async(number(device), value, size, stream), hipMemsetD8Async(device, value, size, plain(stream)));
}

void engine_queue_download(void *host, const void *device, size_t size, void *stream) {
    if (!engine_has_gpu()) memcpy(host, device, size);
    MUST(cuMemcpyDtoHAsync_v2(host, number(device), size, stream),
         hipMemcpyDtoHAsync(host, (void *)device, size, plain(stream)));
}

static void queue_write(void *device, const void *host, size_t size, void *stream) {
    must(size > STAGE, __func__);
    memcpy(engine_has_gpu() ? engine.to_device : device, host, size);
    MUST(cuMemcpyHtoDAsync_v2(number(device), engine.to_device, size, stream),
         hipMemcpyHtoDAsync(device, engine.to_device, size, plain(stream)));
}

void engine_write(void *device, const void *host, size_t size) {
    for (size_t at = 0; at < size; at += STAGE) {
        queue_write((char *)device + at, (const char *)host + at, size - at < STAGE ? size - at : STAGE, engine.stream);
        engine_synchronize(engine.stream);
    }
}

void engine_read(void *host, const void *device, size_t size) {
    for (size_t at = 0; at < size; at += STAGE) {
        size_t length = size - at < STAGE ? size - at : STAGE;

        engine_queue_download(engine.from_device, (const char *)device + at, length, engine.stream);
        engine_synchronize(engine.stream);
        memcpy((char *)host + at, engine.from_device, length);
    }
}

static void pause_stream(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
}

void engine_write_late(void *device, const void *host, size_t size, void *stream) {
    MUST(cuLaunchHostFunc(stream, pause_stream, NULL), hipLaunchHostFunc(plain(stream), pause_stream, NULL));
    queue_write(device, host, size, stream);
}

int engine_naive_upload(void *device, const void *host, size_t size) {
    return TRY(cuMemcpyHtoD_v2(number(device), host, size), hipMemcpyHtoD(device, host, size));
}

int engine_naive_download(void *host, const void *device, size_t size) {
    return TRY(cuMemcpyDtoH_v2(host, number(device), size), hipMemcpyDtoH(host, (void *)device, size));
}

void engine_begin_capture(void *stream) {
    MUST(cuStreamBeginCapture_v2(stream, HR_CU_STREAM_CAPTURE_MODE_GLOBAL),
         hipStreamBeginCapture(stream, HR_hipStreamCaptureModeGlobal));
}

int engine_end_capture(void *stream) {
    void *graph = NULL;
    int code = TRY(cuStreamEndCapture(stream, &graph), hipStreamEndCapture(stream, &graph));

    if (graph) MUST(cuGraphDestroy(graph), hipGraphDestroy(graph));
    return code;
}

static int swap_capture_mode(int mode) {
    must((is_hip() ? hip.hipThreadExchangeStreamCaptureMode : cu.cuThreadExchangeStreamCaptureMode)(&mode), __func__);
    return mode;
}

engine_thread_state engine_this_thread(void) {
    int last_error = is_hip() ? hip.hipPeekAtLastError() : 0;
    int mode = swap_capture_mode(HR_CU_STREAM_CAPTURE_MODE_RELAXED);
    hr_cu_context context = NULL;
    int device = 0;

    swap_capture_mode(mode);
    must(is_hip() ? hip.hipGetDevice(&device) : cu.cuCtxGetCurrent(&context), __func__);
    return (engine_thread_state){
        .current = is_hip() ? device : (intptr_t)context, .capture_mode = mode, .last_error = last_error};
}
