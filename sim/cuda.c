/* The stand-in for libcuda.so.1: CUDA's names, flags and layouts in front of the core. */
#include "vendor/cuda.h"
#include "front.h"
#include "vendor/cuda_launch.h"

HR_CUDA_FUNCTIONS(SIM_EXPORT)
HR_CUDA_HOST_FUNCTIONS(SIM_EXPORT)

#define CALL(kind, work) SIM_CALL(SIM_CUDA, SIM_NEEDS_DRIVER, kind, work)

enum { VERSION = 13000, ALL_HOST_ALLOC_FLAGS = 7, ALL_REGISTER_FLAGS = 15, ALL_EVENT_FLAGS = 7, ATTACH_HOST = 2 };

/* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's addresses are integers */
static char *pointer(hr_cu_address address) { return (char *)(uintptr_t)address; }

/* ---- The driver and its devices ---- */

static sim_result error_name(int error, const char **name) {
    static const sim_constant constants[] = {HR_CUDA_CONSTANTS(SIM_CONSTANT) HR_CUDA_LAUNCH_CONSTANTS(SIM_CONSTANT){0}};

    if (!name) return SIM_INVALID_VALUE;
    *name = sim_constant_name(constants, "CUDA_", error);
    return *name ? SIM_OK : SIM_INVALID_VALUE;
}

static sim_result device_name(char *name, int capacity, int device) {
    if (!name || capacity <= 0) return SIM_INVALID_VALUE;
    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    (void)snprintf(name, (size_t)capacity, "%s", sim_the_profile()->product);
    return SIM_OK;
}

static sim_result device_attribute(int *value, int attribute, int device) {
    const sim_profile *profile = sim_the_profile();

    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    switch (attribute) {
    case HR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return sim_give(value, 1024);
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return sim_give(value, INT32_MAX);
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return sim_give(value, 65535);
    case HR_CU_DEVICE_ATTRIBUTE_WARP_SIZE: return sim_give(value, profile->warp);
    case HR_CU_DEVICE_ATTRIBUTE_MAX_PITCH: return sim_give(value, SIM_MAX_PITCH);
    case HR_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return sim_give(value, profile->processors);
    case HR_CU_DEVICE_ATTRIBUTE_INTEGRATED: return sim_give(value, profile->integrated);
    case HR_CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case HR_CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY: return sim_give(value, 1);
    case HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return sim_give(value, profile->major);
    case HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return sim_give(value, profile->minor);
    case HR_CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
        return sim_give(value, profile->uses_host_page_tables);
    default: return SIM_INVALID_VALUE;
    }
}

static sim_result total_memory(size_t *bytes, int device) {
    if (!bytes) return SIM_INVALID_VALUE;
    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    *bytes = sim_the_profile()->memory;
    return SIM_OK;
}

hr_cu_result cuInit(unsigned flags) {
    return SIM_CALL(SIM_CUDA, SIM_STARTS_DRIVER, SIM_OTHER, flags ? SIM_INVALID_VALUE : SIM_OK);
}

hr_cu_result cuDriverGetVersion(int *version) {
    return SIM_CALL(SIM_CUDA, SIM_NEEDS_NOTHING, SIM_OTHER, sim_give(version, VERSION));
}

hr_cu_result cuGetErrorName(hr_cu_result error, const char **name) {
    return SIM_CALL(SIM_CUDA, SIM_NEEDS_NOTHING, SIM_UNDO, error_name(error, name));
}

hr_cu_result cuDeviceGetCount(int *count) { return CALL(SIM_OTHER, sim_give(count, sim_device_count())); }

hr_cu_result cuDeviceGet(hr_cu_device *device, int index) {
    return CALL(SIM_OTHER, sim_device_check(index) == SIM_OK ? sim_give(device, index) : SIM_INVALID_DEVICE);
}

hr_cu_result cuDeviceGetName(char *name, int capacity, hr_cu_device device) {
    return CALL(SIM_OTHER, device_name(name, capacity, device));
}

hr_cu_result cuDeviceGetAttribute(int *value, hr_cu_device_attribute attribute, hr_cu_device device) {
    return CALL(SIM_OTHER, device_attribute(value, attribute, device));
}

hr_cu_result cuDeviceTotalMem_v2(size_t *bytes, hr_cu_device device) {
    return CALL(SIM_OTHER, total_memory(bytes, device));
}

/* ---- Contexts ---- */

static sim_result context_state(int device, unsigned *flags, int *active) {
    if (!flags) return SIM_INVALID_VALUE;
    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    *flags = 0;
    return sim_give(active, sim_context_is_open(device));
}

static sim_result current_context(void **context) {
    if (!context) return SIM_INVALID_VALUE;
    *context = sim_context_current();
    return SIM_OK;
}

hr_cu_result cuDevicePrimaryCtxRetain(hr_cu_context *context, hr_cu_device device) {
    return CALL(SIM_CREATE, sim_context_retain(device, context));
}

hr_cu_result cuDevicePrimaryCtxRelease_v2(hr_cu_device device) { return CALL(SIM_UNDO, sim_context_release(device)); }

hr_cu_result cuDevicePrimaryCtxGetState(hr_cu_device device, unsigned *flags, int *active) {
    return CALL(SIM_OTHER, context_state(device, flags, active));
}

hr_cu_result cuCtxGetCurrent(hr_cu_context *context) { return CALL(SIM_OTHER, current_context(context)); }

hr_cu_result cuCtxSetCurrent(hr_cu_context context) { return CALL(SIM_OTHER, sim_context_set(context)); }

hr_cu_result cuCtxPushCurrent_v2(hr_cu_context context) { return CALL(SIM_OTHER, sim_context_push(context)); }

hr_cu_result cuCtxPopCurrent_v2(hr_cu_context *context) { return CALL(SIM_UNDO, sim_context_pop(context)); }

hr_cu_result cuCtxGetDevice(hr_cu_device *device) { return CALL(SIM_OTHER, sim_device_current(device)); }

hr_cu_result cuCtxSynchronize(void) { return CALL(SIM_SYNCHRONIZE, sim_device_synchronize()); }

/* ---- Memory ---- */

static sim_result allocate(sim_memory memory, size_t size, unsigned flags, hr_cu_address *address) {
    void *start = NULL;

    if (!address) return SIM_INVALID_VALUE;
    if (memory == SIM_MEMORY_MANAGED && flags != HR_CU_MEM_ATTACH_GLOBAL && flags != ATTACH_HOST)
        return SIM_INVALID_VALUE;
    sim_result result = sim_allocate(memory, size, flags, &start);
    if (result == SIM_OK) *address = (uintptr_t)start;
    return result;
}

static unsigned memory_type(sim_memory memory) {
    if (memory == SIM_MEMORY_PAGEABLE) return 0;
    return memory == SIM_MEMORY_PINNED || memory == SIM_MEMORY_REGISTERED ? HR_CU_MEMORYTYPE_HOST
                                                                          : HR_CU_MEMORYTYPE_DEVICE;
}

/* For an unknown pointer CUDA leaves the range's two attributes as they were. */
static sim_result pointer_attribute(int attribute, void *value, hr_cu_address address) {
    enum { NO_DEVICE = -2 };
    sim_range range = sim_describe(pointer(address));
    bool known = range.memory != SIM_MEMORY_PAGEABLE;

    if (!value) return SIM_INVALID_VALUE;
    switch (attribute) {
    case HR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)value = memory_type(range.memory); break;
    case HR_CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)value = range.memory == SIM_MEMORY_MANAGED; break;
    case HR_CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(hr_cu_address *)value = known ? address : 0; break;
    case HR_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)value = known ? range.device : NO_DEVICE; break;
    case HR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        if (known) memcpy(value, (const void *)&range.start, sizeof range.start);
        break;
    case HR_CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        if (known) *(size_t *)value = range.size;
        break;
    default: return SIM_INVALID_VALUE;
    }
    return SIM_OK;
}

static sim_result pointer_attributes(unsigned count, const int *attributes, void **values, hr_cu_address address) {
    sim_result result = count && attributes && values ? SIM_OK : SIM_INVALID_VALUE;

    for (unsigned i = 0; i < count && result == SIM_OK; i++)
        result = pointer_attribute(attributes[i], values[i], address);
    return result;
}

hr_cu_result cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    return CALL(SIM_OTHER, sim_memory_figures(free_bytes, total_bytes));
}

hr_cu_result cuMemAlloc_v2(hr_cu_address *address, size_t size) {
    return CALL(SIM_ALLOCATE, allocate(SIM_MEMORY_DEVICE, size, 0, address));
}

hr_cu_result cuMemAllocManaged(hr_cu_address *address, size_t size, unsigned flags) {
    return CALL(SIM_ALLOCATE, allocate(SIM_MEMORY_MANAGED, size, flags, address));
}

hr_cu_result cuMemFree_v2(hr_cu_address address) {
    return CALL(SIM_UNDO, sim_free(SIM_MEMORY_DEVICE, pointer(address)));
}

hr_cu_result cuMemHostAlloc(void **host, size_t size, unsigned flags) {
    return CALL(SIM_PIN,
                flags > ALL_HOST_ALLOC_FLAGS ? SIM_INVALID_VALUE : sim_allocate(SIM_MEMORY_PINNED, size, flags, host));
}

hr_cu_result cuMemFreeHost(void *host) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_PINNED, host)); }

hr_cu_result cuMemHostRegister_v2(void *host, size_t size, unsigned flags) {
    return CALL(SIM_PIN, flags > ALL_REGISTER_FLAGS ? SIM_INVALID_VALUE : sim_register(host, size, flags));
}

hr_cu_result cuMemHostUnregister(void *host) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_REGISTERED, host)); }

hr_cu_result cuPointerGetAttributes(unsigned count, hr_cu_pointer_attribute *attributes, void **values,
                                    hr_cu_address address) {
    return CALL(SIM_OTHER, pointer_attributes(count, attributes, values, address));
}

/* ---- Streams, events and capture ---- */

hr_cu_result cuStreamCreate(hr_cu_stream *stream, unsigned flags) {
    return CALL(SIM_CREATE, sim_stream_create(flags, stream));
}

hr_cu_result cuStreamDestroy_v2(hr_cu_stream stream) { return CALL(SIM_UNDO, sim_stream_destroy(stream)); }

hr_cu_result cuStreamSynchronize(hr_cu_stream stream) { return CALL(SIM_SYNCHRONIZE, sim_stream_synchronize(stream)); }

hr_cu_result cuStreamQuery(hr_cu_stream stream) { return CALL(SIM_OTHER, sim_stream_query(stream)); }

hr_cu_result cuStreamWaitEvent(hr_cu_stream stream, hr_cu_event event, unsigned flags) {
    return CALL(SIM_OTHER, sim_stream_wait(stream, event, flags));
}

hr_cu_result cuLaunchHostFunc(hr_cu_stream stream, hr_cu_host_function function, void *user) {
    return CALL(SIM_OTHER, sim_stream_call_host(stream, function, user));
}

hr_cu_result cuEventCreate(hr_cu_event *event, unsigned flags) {
    return CALL(SIM_CREATE, flags > ALL_EVENT_FLAGS ? SIM_INVALID_VALUE : sim_event_create(event));
}

hr_cu_result cuEventDestroy_v2(hr_cu_event event) { return CALL(SIM_UNDO, sim_event_destroy(event)); }

hr_cu_result cuEventRecord(hr_cu_event event, hr_cu_stream stream) {
    return CALL(SIM_OTHER, sim_event_record(event, stream));
}

hr_cu_result cuEventQuery(hr_cu_event event) { return CALL(SIM_OTHER, sim_event_query(event)); }

hr_cu_result cuEventSynchronize(hr_cu_event event) { return CALL(SIM_SYNCHRONIZE, sim_event_synchronize(event)); }

hr_cu_result cuThreadExchangeStreamCaptureMode(hr_cu_capture_mode *mode) {
    return CALL(SIM_UNDO, sim_capture_exchange_mode(mode));
}

hr_cu_result cuStreamIsCapturing(hr_cu_stream stream, hr_cu_capture_status *status) {
    return CALL(SIM_OTHER, sim_capture_status(stream, status));
}

hr_cu_result cuStreamBeginCapture_v2(hr_cu_stream stream, hr_cu_capture_mode mode) {
    return CALL(SIM_OTHER, sim_capture_begin(stream, mode));
}

hr_cu_result cuStreamEndCapture(hr_cu_stream stream, hr_cu_graph *graph) {
    return CALL(SIM_UNDO, sim_capture_end(stream, graph));
}

hr_cu_result cuGraphDestroy(hr_cu_graph graph) { return CALL(SIM_UNDO, sim_graph_destroy(graph)); }

/* A stream's last nodes are not simulated. */
hr_cu_result cuStreamGetCaptureInfo_v2(hr_cu_stream stream, hr_cu_capture_status *status, uint64_t *id,
                                       hr_cu_graph *graph, const hr_cu_graph_node **last_nodes,
                                       size_t *last_node_count) {
    if (last_nodes) *last_nodes = NULL;
    if (last_node_count) *last_node_count = 0;
    return CALL(SIM_OTHER, sim_capture_identify(stream, status, id, graph));
}

hr_cu_result cuGraphInstantiateWithFlags(hr_cu_executable *executable, hr_cu_graph graph, unsigned long long flags) {
    return CALL(SIM_CREATE, sim_graph_instantiate(graph, flags, executable));
}

hr_cu_result cuGraphLaunch(hr_cu_executable executable, hr_cu_stream stream) {
    return CALL(SIM_OTHER, sim_executable_launch(executable, stream));
}

hr_cu_result cuGraphExecDestroy(hr_cu_executable executable) {
    return CALL(SIM_UNDO, sim_executable_destroy(executable));
}

/* ---- Copies ---- */

static bool is_on_host(const void *address) {
    return memory_type(sim_describe(address).memory) != HR_CU_MEMORYTYPE_DEVICE;
}

static bool resolve(const hr_cu_copy_side *side, size_t width, char **start, bool *on_host) {
    bool by_host_field = side->memory_type == HR_CU_MEMORYTYPE_HOST;
    bool unified = side->memory_type == HR_CU_MEMORYTYPE_UNIFIED;

    if (!by_host_field && !unified && side->memory_type != HR_CU_MEMORYTYPE_DEVICE) return false;
    if (side->pitch > SIM_MAX_PITCH || side->x_bytes > side->pitch || width > side->pitch - side->x_bytes) return false;
    if (side->y > UINT32_MAX) return false;
    *start = pointer((by_host_field ? (uintptr_t)side->host : side->device) + side->y * side->pitch + side->x_bytes);
    *on_host = by_host_field || (unified && is_on_host(*start));
    return true;
}

static sim_result copy_2d(const hr_cu_copy_2d *copy, void *stream) {
    char *to;
    char *from;
    bool to_host;
    bool from_host;

    if (!copy || !resolve(&copy->to, copy->width, &to, &to_host)) return SIM_INVALID_VALUE;
    if (!resolve(&copy->from, copy->width, &from, &from_host)) return SIM_INVALID_VALUE;
    sim_transfer transfer = sim_linear(from_host ? SIM_UPLOAD : SIM_ON_DEVICE, to, from, copy->width);
    if (to_host) transfer.direction = SIM_DOWNLOAD;
    transfer.rows = copy->height;
    transfer.to_pitch = copy->to.pitch;
    transfer.from_pitch = copy->from.pitch;
    return sim_copy(transfer, stream);
}

hr_cu_result cuMemcpyHtoDAsync_v2(hr_cu_address to, const void *from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_UPLOAD, pointer(to), from, size), stream));
}

static sim_transfer between(hr_cu_address to, hr_cu_address from, size_t size) {
    sim_transfer transfer =
        sim_linear(is_on_host(pointer(from)) ? SIM_UPLOAD : SIM_ON_DEVICE, pointer(to), pointer(from), size);

    if (is_on_host(pointer(to))) transfer.direction = SIM_DOWNLOAD;
    return transfer;
}

/* CUDA promises no order within a batch, so the last goes first. */
static sim_result copy_batch(const hr_cu_address *to, const hr_cu_address *from, const size_t *sizes, size_t count,
                             void *stream) {
    if (!to || !from || !sizes || !stream || stream == HR_CU_STREAM_LEGACY) return SIM_INVALID_VALUE;
    while (count-- > 0) {
        sim_result result = sim_copy(between(to[count], from[count], sizes[count]), stream);
        if (result != SIM_OK) return result;
    }
    return SIM_OK;
}

static bool covers_batch(const hr_cu_copy_attributes *attributes, const size_t *first, size_t count, size_t copies) {
    if (!attributes || !first || count == 0 || first[0] != 0 || first[count - 1] >= copies) return false;
    for (size_t i = 0; i < count; i++) {
        if (attributes[i].source_order == 0 || (i > 0 && first[i] <= first[i - 1])) return false;
    }
    return true;
}

/* NOLINTBEGIN(readability-non-const-parameter): CUDA's own prototype */
hr_cu_result cuMemcpyBatchAsync_v2(hr_cu_address *to, hr_cu_address *from, size_t *sizes, size_t count,
                                   hr_cu_copy_attributes *attributes, size_t *first_copies, size_t attribute_count,
                                   hr_cu_stream stream) {
    bool covered = covers_batch(attributes, first_copies, attribute_count, count);

    return CALL(SIM_COPY, covered ? copy_batch(to, from, sizes, count, stream) : SIM_INVALID_VALUE);
}
/* NOLINTEND(readability-non-const-parameter) */

hr_cu_result cuMemcpyDtoHAsync_v2(void *to, hr_cu_address from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_DOWNLOAD, to, pointer(from), size), stream));
}

hr_cu_result cuMemcpyDtoDAsync_v2(hr_cu_address to, hr_cu_address from, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_copy(sim_linear(SIM_ON_DEVICE, pointer(to), pointer(from), size), stream));
}

hr_cu_result cuMemcpy2DAsync_v2(const hr_cu_copy_2d *copy, hr_cu_stream stream) {
    return CALL(SIM_COPY, copy_2d(copy, stream));
}

hr_cu_result cuMemcpyHtoD_v2(hr_cu_address to, const void *from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_UPLOAD, pointer(to), from, size)));
}

hr_cu_result cuMemcpyDtoH_v2(void *to, hr_cu_address from, size_t size) {
    return CALL(SIM_COPY, sim_copy_synchronous(sim_linear(SIM_DOWNLOAD, to, pointer(from), size)));
}

hr_cu_result cuMemsetD8Async(hr_cu_address to, unsigned char value, size_t size, hr_cu_stream stream) {
    return CALL(SIM_COPY, sim_fill(pointer(to), value, size, stream));
}
