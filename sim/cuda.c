/* The stand-in for libcuda.so.1: CUDA's names, flags and layouts in front of the core. */
#include "cuda_front.h"

enum { ALL_HOST_ALLOC_FLAGS = 7, ALL_REGISTER_FLAGS = 15, ALL_EVENT_FLAGS = 7, ATTACH_HOST = 2 };

/* ---- The driver and its devices ---- */

static sim_result error_name(int error, const char **name) {
    static const sim_constant constants[] = {HR_CUDA_CONSTANTS(SIM_CONSTANT) HR_CUDA_LAUNCH_CONSTANTS(SIM_CONSTANT)
                                                 HR_CUDA_PROGRAM_CONSTANTS(SIM_CONSTANT){0}};

    if (!name) return SIM_INVALID_VALUE;
    *name = sim_constant_name(constants, "CUDA_", error);
    return *name ? SIM_OK : SIM_INVALID_VALUE;
}

static sim_result device_attribute(int *value, int attribute, int device) {
    const sim_profile *profile = sim_the_profile();

    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    switch (attribute) {
    case HR_CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return sim_give(value, 1024);
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return sim_give(value, INT32_MAX);
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case HR_CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return sim_give(value, 65535);
    case HR_CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID: return sim_give(value, 0xfffe); /* where no real device is */
    case HR_CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return sim_give(value, device);
    case HR_CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID: return sim_give(value, 0);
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
    return SIM_CALL(SIM_CUDA, SIM_NEEDS_NOTHING, SIM_OTHER, sim_give(version, CUDA_VERSION));
}

hr_cu_result cuGetErrorName(hr_cu_result error, const char **name) {
    return SIM_CALL(SIM_CUDA, SIM_NEEDS_NOTHING, SIM_UNDO, error_name(error, name));
}

hr_cu_result cuGetErrorString(hr_cu_result error, const char **text) {
    return SIM_CALL(SIM_CUDA, SIM_NEEDS_NOTHING, SIM_UNDO, error_name(error, text));
}

hr_cu_result cuDeviceCanAccessPeer(int *can, hr_cu_device device, hr_cu_device peer) {
    return CALL(SIM_OTHER, sim_device_can_reach(device, peer, can));
}

hr_cu_result cuDeviceGetCount(int *count) { return CALL(SIM_OTHER, sim_give(count, sim_device_count())); }

hr_cu_result cuDeviceGet(hr_cu_device *device, int index) {
    return CALL(SIM_OTHER, sim_device_check(index) == SIM_OK ? sim_give(device, index) : SIM_INVALID_DEVICE);
}

hr_cu_result cuDeviceGetName(char *name, int capacity, hr_cu_device device) {
    return CALL(SIM_OTHER, sim_give_name(name, capacity, device));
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

static const void *or_current(const void *context) { return context ? context : sim_context_current(); }

static sim_result enable_peer(const void *peer, unsigned flags) {
    int device;
    sim_result result = flags ? SIM_INVALID_VALUE : sim_context_device(peer, &device);

    return result == SIM_OK ? sim_device_enable_peer(device) : result;
}

hr_cu_result cuCtxCreate_v2(hr_cu_context *context, unsigned flags, hr_cu_device device) {
    (void)flags;
    return CALL(SIM_CREATE, sim_context_create(device, context));
}

hr_cu_result cuCtxCreate_v3(hr_cu_context *context, hr_cu_affinity *affinities, int count, unsigned flags,
                            hr_cu_device device) {
    (void)affinities, (void)count, (void)flags;
    return CALL(SIM_CREATE, sim_context_create(device, context));
}

hr_cu_result cuCtxCreate_v4(hr_cu_context *context, hr_cu_context_options *options, unsigned flags,
                            hr_cu_device device) {
    (void)options, (void)flags;
    return CALL(SIM_CREATE, sim_context_create(device, context));
}

hr_cu_result cuCtxDestroy_v2(hr_cu_context context) { return CALL(SIM_UNDO, sim_context_destroy(context)); }

hr_cu_result cuCtxEnablePeerAccess(hr_cu_context peer, unsigned flags) {
    return CALL(SIM_OTHER, enable_peer(peer, flags));
}

hr_cu_result cuCtxGetId(hr_cu_context context, unsigned long long *id) {
    return CALL(SIM_OTHER, sim_context_identify(or_current(context), id));
}

hr_cu_result cuCtxGetDevice_v2(hr_cu_device *device, hr_cu_context context) {
    return CALL(SIM_OTHER, sim_context_device(or_current(context), device));
}

hr_cu_result cuCtxSynchronize_v2(hr_cu_context context) {
    return CALL(SIM_SYNCHRONIZE, sim_context_synchronize(or_current(context)));
}

hr_cu_result cuDevicePrimaryCtxReset_v2(hr_cu_device device) { return CALL(SIM_UNDO, sim_device_reset(device)); }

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
    case HR_CU_POINTER_ATTRIBUTE_CONTEXT: *(void **)value = known ? sim_context_handle(range.context) : NULL; break;
    case HR_CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = known && range.memory != SIM_MEMORY_DEVICE ? pointer(address) : NULL;
        break;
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

static sim_result address_range(hr_cu_address *start, size_t *size, hr_cu_address address) {
    sim_range range = sim_describe(pointer(address));

    if (range.memory == SIM_MEMORY_PAGEABLE) return SIM_NOT_FOUND;
    if (start) *start = (uintptr_t)range.start;
    if (size) *size = range.size;
    return SIM_OK;
}

static sim_result host_flags(unsigned *flags, const void *host) {
    sim_range range = sim_describe(host);

    if (!flags || (range.memory != SIM_MEMORY_PINNED && range.memory != SIM_MEMORY_REGISTERED))
        return SIM_INVALID_VALUE;
    *flags = range.flags;
    return SIM_OK;
}

hr_cu_result cuMemHostGetFlags(unsigned *flags, void *host) { return CALL(SIM_OTHER, host_flags(flags, host)); }

hr_cu_result cuMemGetAddressRange_v2(hr_cu_address *start, size_t *size, hr_cu_address address) {
    return CALL(SIM_OTHER, address_range(start, size, address));
}

hr_cu_result cuMemAllocPitch_v2(hr_cu_address *address, size_t *pitch, size_t width, size_t rows,
                                unsigned element_size) {
    bool valid = address && (element_size == 4 || element_size == 8 || element_size == 16);
    void *start = NULL;
    int result = CALL(SIM_ALLOCATE, valid ? sim_allocate_rows(width, rows, pitch, &start) : SIM_INVALID_VALUE);

    if (start) *address = (uintptr_t)start;
    return result;
}

hr_cu_result cuMemAllocHost_v2(void **host, size_t size) {
    return CALL(SIM_PIN, sim_allocate(SIM_MEMORY_PINNED, size, 0, host));
}

hr_cu_result cuMemHostGetDevicePointer_v2(hr_cu_address *address, void *host, unsigned flags) {
    void *found = NULL;
    int result = CALL(SIM_OTHER, address && !flags ? sim_device_address(host, &found) : SIM_INVALID_VALUE);

    if (found) *address = (uintptr_t)found;
    return result;
}

/* Unlike the plural form, this fails for an unknown pointer. */
hr_cu_result cuPointerGetAttribute(void *value, hr_cu_pointer_attribute attribute, hr_cu_address address) {
    return CALL(SIM_OTHER, sim_describe(pointer(address)).memory == SIM_MEMORY_PAGEABLE
                               ? SIM_INVALID_VALUE
                               : pointer_attribute(attribute, value, address));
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

hr_cu_result cuStreamCreateWithPriority(hr_cu_stream *stream, unsigned flags, int priority) {
    (void)priority;
    return CALL(SIM_CREATE, sim_stream_create(flags, stream));
}

hr_cu_result cuStreamGetFlags(hr_cu_stream stream, unsigned *flags) {
    return CALL(SIM_OTHER, sim_stream_describe(stream, flags, NULL, NULL));
}

hr_cu_result cuStreamGetCtx(hr_cu_stream stream, hr_cu_context *context) {
    return CALL(SIM_OTHER, sim_stream_describe(stream, NULL, NULL, context));
}

hr_cu_result cuStreamGetCtx_v2(hr_cu_stream stream, hr_cu_context *context, hr_cu_green_context *green) {
    if (green) *green = NULL;
    return CALL(SIM_OTHER, sim_stream_describe(stream, NULL, NULL, context));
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

hr_cu_result cuEventElapsedTime(float *milliseconds, hr_cu_event start, hr_cu_event end) {
    return CALL(SIM_OTHER, sim_event_interval(start, end, milliseconds));
}

hr_cu_result cuEventElapsedTime_v2(float *milliseconds, hr_cu_event start, hr_cu_event end) {
    return CALL(SIM_OTHER, sim_event_interval(start, end, milliseconds));
}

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

hr_cu_result cuStreamGetCaptureInfo_v3(hr_cu_stream stream, hr_cu_capture_status *status, uint64_t *id,
                                       hr_cu_graph *graph, const hr_cu_graph_node **last_nodes,
                                       const hr_cu_edge **edges, size_t *last_node_count) {
    if (edges) *edges = NULL;
    return cuStreamGetCaptureInfo_v2(stream, status, id, graph, last_nodes, last_node_count);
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
