/* HIP's start-up, current device and last error, over CUDA's primary contexts. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/os_thread.h"
#include "driver/library_names.h"
#include "forward.h"

enum { MOST_DEVICES = 16, VERSION_7_0 = 70000000 };

cuda_functions cu;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static int start_result;
static int device_count;
static hr_cu_device devices[MOST_DEVICES];

static hr_mutex retain_lock = HR_MUTEX_INIT;
static _Atomic(hr_cu_context) contexts[MOST_DEVICES]; /* retained on first use and, as in HIP, for good */

static _Thread_local int current_device;
static _Thread_local int last_error;

static int start_cuda(void) {
    static const hr_library_search search = {.title = "CUDA driver", .names = {HR_CUDA_DRIVER}};
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(cu, REQUIRED, name)
    static const hr_symbol symbols[] = {HR_CUDA_FUNCTIONS(SYMBOL) HR_CUDA_HOST_FUNCTIONS(SYMBOL)};
    const char *path = NULL;
    hr_status status = hr_library_load(&search, symbols, HR_COUNT(symbols), &path);
    int code;

    if (status != HR_OK) {
        (void)fprintf(stderr, "HIP forwarding library: %s\n", hr_last_error());
        return status == HR_NO_DEVICE ? HR_hipErrorNoDevice : HR_hipErrorUnknown;
    }
    code = cu.cuInit(0);
    if (code == 0) code = cu.cuDeviceGetCount(&device_count);
    if (device_count > MOST_DEVICES) device_count = MOST_DEVICES;
    for (int i = 0; code == 0 && i < device_count; i++) code = cu.cuDeviceGet(&devices[i], i);
    return code == 0 && device_count == 0 ? HR_hipErrorNoDevice : code;
}

static void release_contexts(void) {
    for (int i = 0; i < device_count; i++)
        if (contexts[i]) (void)cu.cuDevicePrimaryCtxRelease_v2(devices[i]);
}

/* The simulator calls a kept context a leak. A real one stays, as other threads may still be using it at exit. */
static void start_once(void) {
    start_result = start_cuda();
    if (start_result == 0 && getenv("HEADRACE_SIM_PROFILE")) (void)atexit(release_contexts);
}

/* Starts CUDA if need be, and checks a device's number. It makes no context. */
static int reach(int device) {
    (void)pthread_once(&once, start_once);
    if (start_result != 0) return start_result;
    return device >= 0 && device < device_count ? 0 : HR_hipErrorInvalidDevice;
}

static int retain(int device) {
    hr_cu_context context = NULL;
    int code = 0;

    hr_lock(&retain_lock);
    if (!contexts[device]) {
        code = cu.cuDevicePrimaryCtxRetain(&context, devices[device]);
        if (code == 0) contexts[device] = context;
    }
    hr_unlock(&retain_lock);
    return code;
}

int forward_bind(void) {
    hr_cu_context current = NULL;
    int code = reach(current_device);

    if (code == 0 && !contexts[current_device]) code = retain(current_device);
    if (code == 0) code = cu.cuCtxGetCurrent(&current);
    if (code == 0 && current != contexts[current_device]) code = cu.cuCtxSetCurrent(contexts[current_device]);
    return code;
}

int forward_result(int code) {
    if (code != HR_hipSuccess && code != HR_hipErrorNotReady) last_error = code;
    return code;
}

int hipPeekAtLastError(void) { return last_error; }

int hipGetLastError(void) {
    int code = last_error;

    last_error = HR_hipSuccess;
    return code;
}

/* Errors lead the list of constants, so they are found before anything else of the same value. */
const char *hipGetErrorName(int error) {
#define NAMED(name, value) {#name, value},
    static const struct {
        const char *name;
        int value;
    } constants[] = {HR_HIP_CONSTANTS(NAMED)};
    size_t i = 0;

    while (constants[i].value != error && constants[i].value != HR_hipErrorUnknown) i++;
    return constants[i].name;
}

int hipInit(unsigned flags) { return forward_result(flags == 0 ? reach(0) : HR_hipErrorInvalidValue); }

int hipRuntimeGetVersion(int *version) {
    *version = VERSION_7_0;
    return HR_hipSuccess;
}

int hipGetDeviceCount(int *count) {
    int code = reach(0);

    *count = code == 0 ? device_count : 0;
    return forward_result(code);
}

int hipGetDevice(int *device) {
    *device = current_device;
    return forward_result(reach(current_device));
}

int hipSetDevice(int device) {
    int code = reach(device);

    if (code == 0) current_device = device;
    return forward_result(code);
}

/* 0 for one that is not forwarded. */
static int cuda_attribute(int attribute) {
    switch (attribute) {
    case HR_hipDeviceAttributeCanMapHostMemory: return HR_CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY;
    case HR_hipDeviceAttributeIntegrated: return HR_CU_DEVICE_ATTRIBUTE_INTEGRATED;
    case HR_hipDeviceAttributeManagedMemory: return HR_CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY;
    case HR_hipDeviceAttributeMaxGridDimX: return HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X;
    case HR_hipDeviceAttributeMaxGridDimY: return HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y;
    case HR_hipDeviceAttributeMaxGridDimZ: return HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z;
    case HR_hipDeviceAttributeMaxThreadsPerBlock: return HR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK;
    case HR_hipDeviceAttributeMaxPitch: return HR_CU_DEVICE_ATTRIBUTE_MAX_PITCH;
    case HR_hipDeviceAttributeMultiprocessorCount: return HR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
    case HR_hipDeviceAttributePageableMemoryAccessUsesHostPageTables:
        return HR_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES;
    case HR_hipDeviceAttributeWarpSize: return HR_CU_DEVICE_ATTRIBUTE_WARP_SIZE;
    case HR_hipDeviceAttributePciDomainID: return HR_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID;
    case HR_hipDeviceAttributePciBusId: return HR_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID;
    case HR_hipDeviceAttributePciDeviceId: return HR_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID;
    default: return 0;
    }
}

int hipDeviceGetAttribute(int *value, int attribute, int device) {
    int code = cuda_attribute(attribute) ? reach(device) : HR_hipErrorInvalidValue;

    if (code == 0) code = cu.cuDeviceGetAttribute(value, cuda_attribute(attribute), devices[device]);
    return forward_result(code);
}

static int describe(hr_hip_properties *properties, hr_cu_device device) {
    int major = 0;
    int minor = 0;
    int code;

    *properties = (hr_hip_properties){0};
    code = cu.cuDeviceGetName(properties->name, (int)sizeof properties->name - 1, device);
    if (code == 0) code = cu.cuDeviceTotalMem_v2(&properties->total_memory, device);
    if (code == 0) code = cu.cuDeviceGetAttribute(&major, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (code == 0) code = cu.cuDeviceGetAttribute(&minor, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    (void)snprintf(properties->architecture, sizeof properties->architecture, "sm_%d%d", major, minor);
    return code;
}

int hipGetDevicePropertiesR0600(hr_hip_properties *properties, int device) {
    int code = reach(device);

    return forward_result(code == 0 ? describe(properties, devices[device]) : code);
}

int hipDeviceSynchronize(void) { FORWARD(cu.cuCtxSynchronize()); }
