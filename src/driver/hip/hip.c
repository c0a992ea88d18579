/* The HIP driver: AMD's library, its current device and last error, and its calls in the terms of gpu.h. */
#include "driver/vendor/hip.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/gpu_entries.h"
#include "driver/library.h"

enum {
    VERSION_MAJOR_UNIT = 10000000,
    VERSION_MINOR_UNIT = 100000,
    /* Earlier releases call every integrated device discrete. */
    OLDEST_VERSION = 6 * VERSION_MAJOR_UNIT + 2 * VERSION_MINOR_UNIT,
};

typedef struct hip_context {
    hr_context base;
    int device;
} hip_context;

static struct { HR_HIP_FUNCTIONS(HR_FUNCTION_MEMBER) } hip;

#define CHECKED(function, ...) hr_gpu_check(&gpu, #function, hip.function(__VA_ARGS__))

/* From ROCm 7 an error stays until it is read, and the host program would take ours for its own. "Not ready" is not
 * stored there, so what is stored may be the host program's. */
static void forget_error(int code) {
    if (hip.hipPeekAtLastError() == code) (void)hip.hipGetLastError();
}

static hr_memory_kind kind_of(const void *address) {
    hr_hip_pointer_info info = {0};

    int code = hip.hipPointerGetAttributes(&info, address);
    if (!hr_gpu_tolerate(&gpu, code))
        return code == HR_hipErrorInvalidValue ? HR_MEMORY_PAGEABLE : HR_MEMORY_UNANSWERED;
    if (info.is_managed || info.type == HR_hipMemoryTypeManaged) return HR_MEMORY_MANAGED;
    if (info.type == HR_hipMemoryTypeHost) return HR_MEMORY_REGISTERED;
    return info.type == HR_hipMemoryTypeDevice ? HR_MEMORY_DEVICE : HR_MEMORY_PAGEABLE;
}

/* The start of pageable memory is not asked for: the failure would replace the host program's last error. */
static hr_gpu_place locate(const void *address) {
    hr_gpu_place place = {.kind = kind_of(address)};
    void *start = NULL;
    int code;

    if (place.kind == HR_MEMORY_PAGEABLE || place.kind == HR_MEMORY_UNANSWERED) return place;
    code = hip.hipPointerGetAttribute(&start, HR_HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR, (void *)address);
    if (hr_gpu_tolerate(&gpu, code)) place.allocation = (uintptr_t)start;
    return place;
}

static bool keeps_address(const void *host) {
    hr_hip_pointer_info info = {0};

    return hr_gpu_tolerate(&gpu, hip.hipPointerGetAttributes(&info, host)) && info.device_pointer == host;
}

static int copy_2d(hr_direction direction, const hr_tile *tile, void *stream) {
    const hr_rows *shape = &tile->shape;

    if (direction == HR_UPLOAD)
        return hip.hipMemcpy2DAsync(tile->device, shape->device_pitch, tile->host, shape->host_pitch, shape->width,
                                    shape->rows, HR_hipMemcpyHostToDevice, stream);
    return hip.hipMemcpy2DAsync(tile->host, shape->host_pitch, tile->device, shape->device_pitch, shape->width,
                                shape->rows, HR_hipMemcpyDeviceToHost, stream);
}

static int copy_2d_on_device(const hr_device_tile *tile, void *stream) {
    const hr_device_rows *shape = &tile->shape;

    return hip.hipMemcpy2DAsync(tile->to, shape->to_pitch, tile->from, shape->from_pitch, shape->width, shape->rows,
                                HR_hipMemcpyDeviceToDevice, stream);
}

static int copy_to_peer(void *to, const hr_context *to_context, const void *from, const hr_context *from_context,
                        size_t size, void *stream) {
    return hip.hipMemcpyPeerAsync(to, ((const hip_context *)to_context)->device, from,
                                  ((const hip_context *)from_context)->device, size, stream);
}

static int capture_info(void *stream, uint64_t *id, void **graph) {
    hr_hip_capture_status status = 0;
    unsigned long long number = 0;
    int code = hip.hipStreamGetCaptureInfo_v2(stream, &status, &number, graph, NULL, NULL);

    *id = number;
    return code;
}

static const hr_gpu_attributes attributes = {
    .integrated = HR_hipDeviceAttributeIntegrated,
    .can_map_host = HR_hipDeviceAttributeCanMapHostMemory,
    .managed_memory = HR_hipDeviceAttributeManagedMemory,
    .host_page_tables = HR_hipDeviceAttributePageableMemoryAccessUsesHostPageTables,
    .multiprocessors = HR_hipDeviceAttributeMultiprocessorCount,
    .warp_size = HR_hipDeviceAttributeWarpSize,
    .max_block_threads = HR_hipDeviceAttributeMaxThreadsPerBlock,
    .max_grid_x = HR_hipDeviceAttributeMaxGridDimX,
    .max_grid_y = HR_hipDeviceAttributeMaxGridDimY,
    .max_grid_z = HR_hipDeviceAttributeMaxGridDimZ,
    .max_pitch = HR_hipDeviceAttributeMaxPitch,
    .pci_domain = HR_hipDeviceAttributePciDomainID,
    .pci_bus = HR_hipDeviceAttributePciBusId,
    .pci_device = HR_hipDeviceAttributePciDeviceId,
};

static hr_gpu describe_calls(void) {
    return (hr_gpu){
        .error_name = hip.hipGetErrorName,
        .forget_error = forget_error,
        .locate = locate,
        .attributes = attributes,
        /* AMD's dispatch packet holds grid times block in 32 bits, which no attribute tells. */
        .max_launch_threads = UINT32_MAX,
        /* Portable memory is not coherent unless it says so. */
        .pinned_flags = HR_hipHostMallocPortable | HR_hipHostMallocMapped | HR_hipHostMallocCoherent,
        .device_count = {HR_NAMED(hip, hipGetDeviceCount)},
        .attribute = {HR_NAMED(hip, hipDeviceGetAttribute)},
        .exchange_capture_mode = {HR_NAMED(hip, hipThreadExchangeStreamCaptureMode)},
        .memory_info = {HR_NAMED(hip, hipMemGetInfo)},
        .allocate = {HR_NAMED(hip, hipMalloc)},
        .allocate_managed = {HR_NAMED(hip, hipMallocManaged)},
        .free = {HR_NAMED(hip, hipFree)},
        .allocate_pinned = {HR_NAMED(hip, hipHostMalloc)},
        .free_pinned = {HR_NAMED(hip, hipHostFree)},
        .pin = {HR_NAMED(hip, hipHostRegister)},
        .unpin = {HR_NAMED(hip, hipHostUnregister)},
        .stream_create = {HR_NAMED(hip, hipStreamCreateWithFlags)},
        .stream_destroy = {HR_NAMED(hip, hipStreamDestroy)},
        .stream_synchronize = {HR_NAMED(hip, hipStreamSynchronize)},
        .stream_query = {HR_NAMED(hip, hipStreamQuery)},
        .stream_wait = {HR_NAMED(hip, hipStreamWaitEvent)},
        .stream_capture_status = {HR_NAMED(hip, hipStreamIsCapturing)},
        .event_create = {HR_NAMED(hip, hipEventCreateWithFlags)},
        .event_destroy = {HR_NAMED(hip, hipEventDestroy)},
        .event_record = {HR_NAMED(hip, hipEventRecord)},
        .event_query = {HR_NAMED(hip, hipEventQuery)},
        .event_synchronize = {HR_NAMED(hip, hipEventSynchronize)},
        .upload = {HR_NAMED(hip, hipMemcpyHtoDAsync)},
        .download = {HR_NAMED(hip, hipMemcpyDtoHAsync)},
        .copy_2d = {"hipMemcpy2DAsync", copy_2d},
        .device_copy = {HR_NAMED(hip, hipMemcpyDtoDAsync)},
        .device_copy_2d = {"hipMemcpy2DAsync", copy_2d_on_device},
        .peer_copy = {"hipMemcpyPeerAsync", copy_to_peer},
        .fill = {HR_NAMED(hip, hipMemsetD8Async)},
        .capture_begin = {HR_NAMED(hip, hipStreamBeginCapture)},
        .capture_end = {HR_NAMED(hip, hipStreamEndCapture)},
        .capture_identify = {"hipStreamGetCaptureInfo_v2", capture_info},
        .graph_destroy = {HR_NAMED(hip, hipGraphDestroy)},
        .instantiate = {HR_NAMED(hip, hipGraphInstantiateWithFlags)},
        .executable_launch = {HR_NAMED(hip, hipGraphLaunch)},
        .executable_destroy = {HR_NAMED(hip, hipGraphExecDestroy)},
    };
}

static hr_status initialize(const char *library) {
    int code = hip.hipInit(0);

    if (hr_gpu_check(&gpu, "hipInit", code) == HR_OK) return HR_OK;
    /* Some releases say "invalid device" when they cannot open the kernel's driver. */
    if (code == HR_hipErrorNoDevice || code == HR_hipErrorInvalidDevice)
        return hr_fail(HR_NO_DEVICE, "%s found no device (hipInit gave %d); it needs an AMD GPU and " HR_HIP_NEEDS,
                       library, code);
    return hr_fail(HR_DRIVER_ERROR, "%s: %s", library, hr_last_error());
}

static hr_status start(hr_driver_info *info) {
    static const hr_library_search search = {
        .title = "HIP",
        .loaded_prefix = HR_HIP_LOADED, /* PyTorch's copy may have no version in its name */
        .names = {HR_HIP_7, HR_HIP_6},
        .root_variable = HR_ROCM_VARIABLE,
        .default_root = HR_ROCM_ROOT,
    };
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(hip, need, name)
    static const hr_symbol symbols[] = {HR_HIP_FUNCTIONS(SYMBOL)};
    static char version_text[32];
    int version = 0;

    HR_TRY(hr_library_load(&search, symbols, HR_COUNT(symbols), &info->library));
    gpu = describe_calls();
    HR_TRY(initialize(info->library));
    HR_TRY(CHECKED(hipRuntimeGetVersion, &version));
    (void)snprintf(version_text, sizeof version_text, "%d.%d", version / VERSION_MAJOR_UNIT,
                   version % VERSION_MAJOR_UNIT / VERSION_MINOR_UNIT);
    if (version < OLDEST_VERSION)
        return hr_fail(HR_UNSUPPORTED, "%s is HIP %s; install ROCm 6.2 or later", info->library, version_text);
    info->version = version_text;
    return hr_gpu_survey(&gpu, info);
}

static hr_status describe_device(int index, hr_context *base) {
    hr_hip_properties properties = {0};

    HR_TRY(CHECKED(hipGetDevicePropertiesR0600, &properties, index));
    memcpy(base->product, properties.name, sizeof base->product - 1);
    memcpy(base->architecture, properties.architecture, sizeof base->architecture - 1);
    base->architecture[strcspn(base->architecture, ":")] = '\0'; /* features follow, as in "gfx942:xnack-" */
    base->total_memory = properties.total_memory;
    HR_TRY(hr_gpu_read_address(&gpu, index, base));
    return hr_gpu_read_traits(&gpu, index, &base->traits);
}

/* HIP has no context to retain. */
static hr_status open_device(int index, hr_context **out) {
    hip_context *context = calloc(1, sizeof *context);
    hr_status status;

    *out = NULL;
    if (!context) return hr_fail_memory("a HIP context");
    context->device = index;
    status = describe_device(index, &context->base);
    if (status != HR_OK) {
        free(context);
        return status;
    }
    *out = &context->base;
    return HR_OK;
}

static void close_device(hr_context *context) { free(context); }

/* `previous` is the device that was current. */
static void leave(hr_context *context, const hr_entry *entry) {
    hr_gpu_restore_mode(&gpu, entry);
    if (entry->previous != ((hip_context *)context)->device) hr_gpu_tolerate(&gpu, hip.hipSetDevice(entry->previous));
}

static hr_status enter(hr_context *context, hr_entry *entry) {
    int device = ((hip_context *)context)->device;
    hr_status status;

    HR_TRY(CHECKED(hipGetDevice, &entry->previous));
    if (entry->previous != device) HR_TRY(CHECKED(hipSetDevice, device));
    status = hr_gpu_check(&gpu, gpu.exchange_capture_mode.name, hr_gpu_relax(&gpu, entry));
    if (status != HR_OK) leave(context, entry);
    return status;
}

const hr_gpu *const hr_hip_calls = &gpu;

const hr_driver hr_hip_driver = {
    .name = "hip",
    .judges_events_by_stream = true,
    .start = start,
    .open = open_device,
    .close = close_device,
    .enter = enter,
    .leave = leave,
    .keeps_address = keeps_address,
    HR_GPU_ENTRIES,
};
