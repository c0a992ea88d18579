/* The CUDA driver: NVIDIA's library, its primary contexts, and its calls in the terms of gpu.h. */
#include "driver/vendor/cuda.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/gpu_entries.h"
#include "driver/library.h"

typedef struct cuda_context {
    hr_context base;
    hr_cu_device device;
    hr_cu_context native;
    bool retained; /* it is the primary context, and not one that the host program lent */
} cuda_context;

static struct { HR_CUDA_FUNCTIONS(HR_FUNCTION_MEMBER) } cu;

#define CHECKED(function, ...) hr_gpu_check(&gpu, #function, cu.function(__VA_ARGS__))

static hr_cu_address to_address(const void *pointer) { return (uintptr_t)pointer; }
static void *to_pointer(hr_cu_address address) { return (void *)(uintptr_t)address; } /* NOLINT(*-int-to-ptr) */

static const char *error_name(int code) {
    const char *name = NULL;

    return cu.cuGetErrorName(code, &name) == HR_CUDA_SUCCESS ? name : NULL;
}

#define COMPUTE_MODE_ADVICE "the GPU's compute mode may forbid this process, which nvidia-smi shows"

static const char *advice(int code) {
    switch (code) {
    case HR_CUDA_ERROR_DEVICE_UNAVAILABLE: return COMPUTE_MODE_ADVICE;
    case HR_CUDA_ERROR_SYSTEM_NOT_READY:
        return "a service that the driver needs, such as the fabric manager, is not running";
    case HR_CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
        return "the library and the kernel's driver are of different releases, as after an update with no restart";
    case HR_CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return "this GPU cannot use CUDA's forward-compatible library; take its folder off the library path";
    case HR_CUDA_ERROR_CONTAINED:
    case HR_CUDA_ERROR_ILLEGAL_ADDRESS:
    case HR_CUDA_ERROR_LAUNCH_TIMEOUT:
    case HR_CUDA_ERROR_ASSERT:
    case HR_CUDA_ERROR_HARDWARE_STACK_ERROR:
    case HR_CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case HR_CUDA_ERROR_MISALIGNED_ADDRESS:
    case HR_CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case HR_CUDA_ERROR_INVALID_PC:
    case HR_CUDA_ERROR_LAUNCH_FAILED:
    case HR_CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case HR_CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case HR_CUDA_ERROR_EXTERNAL_DEVICE: return "earlier work on the GPU has failed, and CUDA needs a new process";
    default: return NULL;
    }
}

/* The plural call succeeds on pageable memory, and leaves the type 0. */
static hr_gpu_place locate(const void *address) {
    unsigned type = 0;
    unsigned managed = 0;
    hr_cu_address start = 0;
    hr_cu_pointer_attribute attributes[] = {HR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, HR_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                            HR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
    void *values[] = {&type, &managed, &start};

    if (cu.cuPointerGetAttributes(HR_COUNT(attributes), attributes, values, to_address(address)) != HR_CUDA_SUCCESS)
        return (hr_gpu_place){.kind = HR_MEMORY_UNANSWERED};
    if (managed) return (hr_gpu_place){HR_MEMORY_MANAGED, start};
    if (type == HR_CU_MEMORYTYPE_HOST) return (hr_gpu_place){HR_MEMORY_REGISTERED, start};
    if (type == HR_CU_MEMORYTYPE_DEVICE) return (hr_gpu_place){HR_MEMORY_DEVICE, start};
    return (hr_gpu_place){.kind = HR_MEMORY_PAGEABLE};
}

static bool keeps_address(const void *host) {
    hr_cu_pointer_attribute attribute = HR_CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    hr_cu_address on_device = 0;
    void *value = &on_device;

    return cu.cuPointerGetAttributes(1, &attribute, &value, to_address(host)) == HR_CUDA_SUCCESS &&
           on_device == to_address(host);
}

/* No query tells the two kinds apart, not even cuMemHostGetFlags(), but the refusal to register them again does. */
static bool is_only_registered(void *host) {
    int code = cu.cuMemHostRegister_v2(host, 1, 0);

    if (code == HR_CUDA_SUCCESS) (void)cu.cuMemHostUnregister(host);
    return code != HR_CUDA_SUCCESS && code != HR_CUDA_ERROR_INVALID_VALUE && code != HR_CUDA_ERROR_NOT_SUPPORTED;
}

static int get_attribute(int *value, int attribute, int index) {
    hr_cu_device device = 0;
    int code = cu.cuDeviceGet(&device, index);

    return code == HR_CUDA_SUCCESS ? cu.cuDeviceGetAttribute(value, attribute, device) : code;
}

static int mem_alloc(void **out, size_t size) {
    hr_cu_address address = 0;
    int code = cu.cuMemAlloc_v2(&address, size);

    *out = to_pointer(address);
    return code;
}

static int mem_alloc_managed(void **out, size_t size, unsigned flags) {
    hr_cu_address address = 0;
    int code = cu.cuMemAllocManaged(&address, size, flags);

    *out = to_pointer(address);
    return code;
}

static int mem_free(void *address) { return cu.cuMemFree_v2(to_address(address)); }

static int upload(void *device, const void *host, size_t size, void *stream) {
    return cu.cuMemcpyHtoDAsync_v2(to_address(device), host, size, stream);
}

static int upload_batch(const hr_tile *tiles, size_t count, void *stream) {
    hr_cu_copy_attributes all = {.source_order = HR_CU_MEMCPY_SRC_ACCESS_ORDER_STREAM,
                                 .flags = HR_CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE};
    hr_cu_address to[HR_LARGEST_BATCH];
    hr_cu_address from[HR_LARGEST_BATCH];
    size_t sizes[HR_LARGEST_BATCH];
    size_t first = 0;

    for (size_t i = 0; i < count; i++) {
        to[i] = to_address(tiles[i].device);
        from[i] = to_address(tiles[i].host);
        sizes[i] = tiles[i].shape.width;
    }
    return cu.cuMemcpyBatchAsync_v2(to, from, sizes, count, &all, &first, 1, stream);
}

static int download(void *host, void *device, size_t size, void *stream) {
    return cu.cuMemcpyDtoHAsync_v2(host, to_address(device), size, stream);
}

static int copy_2d(hr_direction direction, const hr_tile *tile, void *stream) {
    const hr_cu_copy_side host = {
        .memory_type = HR_CU_MEMORYTYPE_HOST, .host = tile->host, .pitch = tile->shape.host_pitch};
    const hr_cu_copy_side device = {
        .memory_type = HR_CU_MEMORYTYPE_DEVICE, .device = to_address(tile->device), .pitch = tile->shape.device_pitch};
    const hr_cu_copy_2d copy = {
        .from = direction == HR_UPLOAD ? host : device,
        .to = direction == HR_UPLOAD ? device : host,
        .width = tile->shape.width,
        .height = tile->shape.rows,
    };

    return cu.cuMemcpy2DAsync_v2(&copy, stream);
}

static int copy_on_device(void *to, void *from, size_t size, void *stream) {
    return cu.cuMemcpyDtoDAsync_v2(to_address(to), to_address(from), size, stream);
}

static int copy_2d_on_device(const hr_device_tile *tile, void *stream) {
    const hr_cu_copy_2d copy = {
        .from = {.memory_type = HR_CU_MEMORYTYPE_DEVICE,
                 .device = to_address(tile->from),
                 .pitch = tile->shape.from_pitch},
        .to = {.memory_type = HR_CU_MEMORYTYPE_DEVICE, .device = to_address(tile->to), .pitch = tile->shape.to_pitch},
        .width = tile->shape.width,
        .height = tile->shape.rows,
    };

    return cu.cuMemcpy2DAsync_v2(&copy, stream);
}

static int copy_to_peer(void *to, const hr_context *to_context, const void *from, const hr_context *from_context,
                        size_t size, void *stream) {
    return cu.cuMemcpyPeerAsync(to_address(to), ((const cuda_context *)to_context)->native, to_address(from),
                                ((const cuda_context *)from_context)->native, size, stream);
}

static int set_bytes(void *to, unsigned char value, size_t size, void *stream) {
    return cu.cuMemsetD8Async(to_address(to), value, size, stream);
}

static int capture_info(void *stream, uint64_t *id, void **graph) {
    hr_cu_capture_status status = 0;

    return cu.cuStreamGetCaptureInfo_v2(stream, &status, id, graph, NULL, NULL);
}

static const hr_gpu_attributes attributes = {
    .integrated = HR_CU_DEVICE_ATTRIBUTE_INTEGRATED,
    .can_map_host = HR_CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY,
    .managed_memory = HR_CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY,
    .host_page_tables = HR_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
    .multiprocessors = HR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
    .warp_size = HR_CU_DEVICE_ATTRIBUTE_WARP_SIZE,
    .max_block_threads = HR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK,
    .max_grid_x = HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X,
    .max_grid_y = HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y,
    .max_grid_z = HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z,
    .max_pitch = HR_CU_DEVICE_ATTRIBUTE_MAX_PITCH,
    .pci_domain = HR_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
    .pci_bus = HR_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
    .pci_device = HR_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
};

static hr_gpu describe_calls(void) {
    return (hr_gpu){
        .error_name = error_name,
        .advice = advice,
        .locate = locate,
        .is_only_registered = is_only_registered,
        .attributes = attributes,
        .max_launch_threads = UINT64_MAX,
        .pinned_flags = HR_CU_MEMHOSTALLOC_PORTABLE | HR_CU_MEMHOSTALLOC_DEVICEMAP,
        .device_count = {HR_NAMED(cu, cuDeviceGetCount)},
        .attribute = {"cuDeviceGetAttribute", get_attribute},
        .exchange_capture_mode = {HR_NAMED(cu, cuThreadExchangeStreamCaptureMode)},
        .memory_info = {HR_NAMED(cu, cuMemGetInfo_v2)},
        .allocate = {"cuMemAlloc_v2", mem_alloc},
        .allocate_managed = {"cuMemAllocManaged", cu.cuMemAllocManaged ? mem_alloc_managed : NULL},
        .free = {"cuMemFree_v2", mem_free},
        .allocate_pinned = {HR_NAMED(cu, cuMemHostAlloc)},
        .free_pinned = {HR_NAMED(cu, cuMemFreeHost)},
        .pin = {HR_NAMED(cu, cuMemHostRegister_v2)},
        .unpin = {HR_NAMED(cu, cuMemHostUnregister)},
        .stream_create = {HR_NAMED(cu, cuStreamCreate)},
        .stream_destroy = {HR_NAMED(cu, cuStreamDestroy_v2)},
        .stream_synchronize = {HR_NAMED(cu, cuStreamSynchronize)},
        .stream_query = {HR_NAMED(cu, cuStreamQuery)},
        .stream_wait = {HR_NAMED(cu, cuStreamWaitEvent)},
        .stream_capture_status = {HR_NAMED(cu, cuStreamIsCapturing)},
        .event_create = {HR_NAMED(cu, cuEventCreate)},
        .event_destroy = {HR_NAMED(cu, cuEventDestroy_v2)},
        .event_record = {HR_NAMED(cu, cuEventRecord)},
        .event_query = {HR_NAMED(cu, cuEventQuery)},
        .event_synchronize = {HR_NAMED(cu, cuEventSynchronize)},
        .upload = {"cuMemcpyHtoDAsync_v2", upload},
        .upload_batch = {"cuMemcpyBatchAsync_v2", cu.cuMemcpyBatchAsync_v2 ? upload_batch : NULL},
        .download = {"cuMemcpyDtoHAsync_v2", download},
        .copy_2d = {"cuMemcpy2DAsync_v2", copy_2d},
        .device_copy = {"cuMemcpyDtoDAsync_v2", copy_on_device},
        .device_copy_2d = {"cuMemcpy2DAsync_v2", copy_2d_on_device},
        .peer_copy = {"cuMemcpyPeerAsync", copy_to_peer},
        .fill = {"cuMemsetD8Async", set_bytes},
        .capture_begin = {HR_NAMED(cu, cuStreamBeginCapture_v2)},
        .capture_end = {HR_NAMED(cu, cuStreamEndCapture)},
        .capture_identify = {"cuStreamGetCaptureInfo_v2", capture_info},
        .graph_destroy = {HR_NAMED(cu, cuGraphDestroy)},
        .instantiate = {HR_NAMED(cu, cuGraphInstantiateWithFlags)},
        .executable_launch = {HR_NAMED(cu, cuGraphLaunch)},
        .executable_destroy = {HR_NAMED(cu, cuGraphExecDestroy)},
    };
}

static hr_status initialize(const char *library) {
    int code = cu.cuInit(0);

    if (code == HR_CUDA_SUCCESS) return HR_OK;
    if (code == HR_CUDA_ERROR_STUB_LIBRARY)
        return hr_fail(HR_NO_DEVICE, "%s is the CUDA toolkit's stub, not a driver (cuInit gave %d)", library, code);
    if (code == HR_CUDA_ERROR_NO_DEVICE)
        return hr_fail(HR_NO_DEVICE, "%s found no device (cuInit gave %d)", library, code);
    (void)hr_gpu_check(&gpu, "cuInit", code);
    return hr_fail(HR_DRIVER_ERROR, "%s: %s%s", library, hr_last_error(),
                   code == HR_CUDA_ERROR_NOT_INITIALIZED
                       ? "; CUDA cannot start after a fork from a process that has used it, so spawn a new process"
                       : "");
}

static hr_status start(hr_driver_info *info) {
    /* Never libcuda.so, which may be the toolkit's stub. The loader finds a copy already loaded by its soname. */
    static const hr_library_search search = {.title = "CUDA driver", .names = {HR_CUDA_DRIVER}};
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(cu, need, name)
    static const hr_symbol symbols[] = {HR_CUDA_FUNCTIONS(SYMBOL)};
    static char version_text[32];
    int version = 0;

    HR_TRY(hr_library_load(&search, symbols, HR_COUNT(symbols), &info->library));
    gpu = describe_calls();
    HR_TRY(initialize(info->library));
    HR_TRY(CHECKED(cuDriverGetVersion, &version));
    (void)snprintf(version_text, sizeof version_text, "%d.%d", version / 1000, version % 1000 / 10);
    info->version = version_text;
    return hr_gpu_survey(&gpu, info);
}

static hr_status describe_device(int index, cuda_context *context) {
    hr_context *base = &context->base;
    uint64_t major = 0;
    uint64_t minor = 0;
    size_t total = 0;

    HR_TRY(CHECKED(cuDeviceGet, &context->device, index));
    HR_TRY(CHECKED(cuDeviceGetName, base->product, (int)sizeof base->product - 1, context->device));
    HR_TRY(CHECKED(cuDeviceTotalMem_v2, &total, context->device));
    HR_TRY(hr_gpu_read_attribute(&gpu, index, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major));
    HR_TRY(hr_gpu_read_attribute(&gpu, index, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor));
    base->total_memory = total;
    base->has_batches = gpu.upload_batch.run != NULL;
    (void)snprintf(base->architecture, sizeof base->architecture, "sm_%d%d", (int)major, (int)minor);
    HR_TRY(hr_gpu_read_address(&gpu, index, base));
    HR_TRY(hr_gpu_read_traits(&gpu, index, &base->traits));
    base->traits.misses_pages = base->traits.integrated; /* seen on GB10 */
    return HR_OK;
}

/* A GPU whose compute mode is "prohibited" gives no better code. */
static hr_status retain(cuda_context *context) {
    int code = cu.cuDevicePrimaryCtxRetain(&context->native, context->device);
    hr_status status = hr_gpu_check(&gpu, "cuDevicePrimaryCtxRetain", code);

    return code == HR_CUDA_ERROR_UNKNOWN ? hr_fail(status, "%s; " COMPUTE_MODE_ADVICE, hr_last_error()) : status;
}

/* Here and on closing the thread may have no context, without which the driver may refuse to relax. */
static hr_status open_context(int index, bool primary, void *native, hr_context **out) {
    cuda_context *context = calloc(1, sizeof *context);
    hr_entry entry;
    hr_status status;

    *out = NULL;
    if (!context) return hr_fail_memory("a CUDA context");
    context->native = native;
    context->retained = primary;
    (void)hr_gpu_relax(&gpu, &entry);
    status = describe_device(index, context);
    if (status == HR_OK && primary) status = retain(context);
    hr_gpu_restore_mode(&gpu, &entry);
    if (status != HR_OK) {
        free(context);
        return status;
    }
    *out = &context->base;
    return HR_OK;
}

static hr_status open_device(int index, hr_context **out) { return open_context(index, true, NULL, out); }
static hr_status borrow(int index, void *native, hr_context **out) { return open_context(index, false, native, out); }

static void close_device(hr_context *context) {
    hr_entry entry;

    if (!context) return;
    if (((cuda_context *)context)->retained) {
        (void)hr_gpu_relax(&gpu, &entry);
        (void)cu.cuDevicePrimaryCtxRelease_v2(((cuda_context *)context)->device);
        hr_gpu_restore_mode(&gpu, &entry);
    }
    free(context);
}

/* `previous` says whether enter() pushed. */
static void leave(hr_context *context, const hr_entry *entry) {
    hr_cu_context popped = NULL;

    (void)context;
    hr_gpu_restore_mode(&gpu, entry);
    if (entry->previous) (void)cu.cuCtxPopCurrent_v2(&popped);
}

static hr_status enter(hr_context *context, hr_entry *entry) {
    hr_cu_context native = ((cuda_context *)context)->native;
    hr_cu_context current = NULL;
    hr_status status;

    HR_TRY(CHECKED(cuCtxGetCurrent, &current));
    entry->previous = current != native;
    if (entry->previous) HR_TRY(CHECKED(cuCtxPushCurrent_v2, native));
    status = hr_gpu_check(&gpu, gpu.exchange_capture_mode.name, hr_gpu_relax(&gpu, entry));
    if (status != HR_OK) leave(context, entry);
    return status;
}

const hr_gpu *const hr_cuda_calls = &gpu;

static hr_status host_copy_batch(const hr_tile *tiles, size_t count, void *stream) {
    return hr_gpu_host_copy_batch(&gpu, tiles, count, stream);
}

const hr_driver hr_cuda_driver = {
    .name = "cuda",
    .start = start,
    .open = open_device,
    .close = close_device,
    .borrow = borrow,
    .enter = enter,
    .leave = leave,
    .keeps_address = keeps_address,
    .host_copy_batch = host_copy_batch,
    HR_GPU_ENTRIES,
};
