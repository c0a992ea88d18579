/* The stand-in for libamdhip64.so.7: HIP's names, flags, layouts and last error in front of the core. */
#include "hip_front.h"

#define CALL_UNSTARTED(kind, work) SIM_CALL(SIM_HIP, SIM_NEEDS_NOTHING, kind, work)

enum { VERSION = 70100000, ATTACH_HOST = 2 };
static const unsigned NON_COHERENT = 0x80000000U;

static _Thread_local int last_error;

int sim_hip_keep(int result) {
    if (result != HR_hipSuccess && result != HR_hipErrorNotReady) last_error = result;
    return result;
}

/* ---- The runtime and its devices ---- */

static int take_last_error(void) {
    int error = last_error;

    last_error = HR_hipSuccess;
    return error;
}

static sim_result device_properties(hr_hip_properties *properties, int device) {
    const sim_profile *profile = sim_the_profile();

    if (!properties) return SIM_INVALID_VALUE;
    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    *properties = (hr_hip_properties){.total_memory = profile->memory};
    (void)snprintf(properties->name, sizeof properties->name, "%s", profile->product);
    (void)snprintf(properties->architecture, sizeof properties->architecture, "%s", profile->architecture);
    return SIM_OK;
}

static sim_result device_attribute(int *value, int attribute, int device) {
    const sim_profile *profile = sim_the_profile();

    if (sim_device_check(device) != SIM_OK) return SIM_INVALID_DEVICE;
    switch (attribute) {
    case HR_hipDeviceAttributeCanMapHostMemory:
    case HR_hipDeviceAttributeManagedMemory: return sim_give(value, 1);
    case HR_hipDeviceAttributeIntegrated: return sim_give(value, profile->integrated);
    case HR_hipDeviceAttributeMaxGridDimX: return sim_give(value, INT32_MAX);
    case HR_hipDeviceAttributeMaxGridDimY:
    case HR_hipDeviceAttributeMaxGridDimZ: return sim_give(value, 65536);
    case HR_hipDeviceAttributeMaxThreadsPerBlock: return sim_give(value, 1024);
    case HR_hipDeviceAttributeMaxPitch: return sim_give(value, SIM_MAX_PITCH);
    case HR_hipDeviceAttributeMultiprocessorCount: return sim_give(value, profile->processors);
    case HR_hipDeviceAttributePageableMemoryAccessUsesHostPageTables:
        return sim_give(value, profile->uses_host_page_tables);
    case HR_hipDeviceAttributePciDomainID: return sim_give(value, 0xffff); /* where no real device is */
    case HR_hipDeviceAttributePciBusId: return sim_give(value, device);
    case HR_hipDeviceAttributePciDeviceId: return sim_give(value, 0);
    case HR_hipDeviceAttributeWarpSize: return sim_give(value, profile->warp);
    default: return SIM_INVALID_VALUE;
    }
}

hr_hip_result hipInit(unsigned flags) { return CALL(SIM_OTHER, flags ? SIM_INVALID_VALUE : SIM_OK); }

hr_hip_result hipRuntimeGetVersion(int *version) {
    return sim_hip_keep(CALL_UNSTARTED(SIM_OTHER, sim_give(version, VERSION)));
}

const char *hipGetErrorName(hr_hip_result error) {
    static const sim_constant constants[] = {HR_HIP_CONSTANTS(SIM_CONSTANT) HR_HIP_LAUNCH_CONSTANTS(SIM_CONSTANT)
                                                 HR_HIP_PROGRAM_CONSTANTS(SIM_CONSTANT){0}};
    const char *name = sim_constant_name(constants, error == HR_hipSuccess ? "hipSuccess" : "hipError", error);

    return name ? name : "hipErrorUnknown";
}

const char *hipGetErrorString(hr_hip_result error) { return hipGetErrorName(error); }

hr_hip_result hipDriverGetVersion(int *version) {
    return sim_hip_keep(CALL_UNSTARTED(SIM_OTHER, sim_give(version, VERSION)));
}

hr_hip_result hipGetLastError(void) { return CALL_UNSTARTED(SIM_UNDO, take_last_error()); }

hr_hip_result hipPeekAtLastError(void) { return CALL_UNSTARTED(SIM_UNDO, last_error); }

hr_hip_result hipGetDeviceCount(int *count) {
    if (count) *count = 0;
    return CALL(SIM_OTHER, sim_give(count, sim_device_count()));
}

hr_hip_result hipGetDevicePropertiesR0600(hr_hip_properties *properties, int device) {
    return CALL(SIM_OTHER, device_properties(properties, device));
}

hr_hip_result hipDeviceGetAttribute(int *value, hr_hip_device_attribute attribute, int device) {
    return CALL(SIM_OTHER, device_attribute(value, attribute, device));
}

hr_hip_result hipDeviceGet(int *device, int index) {
    return CALL(SIM_OTHER, sim_device_check(index) == SIM_OK ? sim_give(device, index) : SIM_INVALID_DEVICE);
}

hr_hip_result hipDeviceGetName(char *name, int capacity, int device) {
    return CALL(SIM_OTHER, sim_give_name(name, capacity, device));
}

hr_hip_result hipDeviceCanAccessPeer(int *can, int device, int peer) {
    return CALL(SIM_OTHER, sim_device_can_reach(device, peer, can));
}

hr_hip_result hipDeviceEnablePeerAccess(int peer, unsigned flags) {
    return CALL(SIM_OTHER, flags ? SIM_INVALID_VALUE : sim_device_enable_peer(peer));
}

hr_hip_result hipDeviceReset(void) {
    int device = 0;

    return CALL(SIM_UNDO, sim_device_current(&device) == SIM_OK ? sim_device_reset(device) : SIM_INVALID_DEVICE);
}

hr_hip_result hipGetDevice(int *device) { return CALL(SIM_OTHER, sim_device_current(device)); }

hr_hip_result hipSetDevice(int device) { return CALL(SIM_OTHER, sim_device_select(device)); }

hr_hip_result hipDeviceSynchronize(void) { return CALL(SIM_SYNCHRONIZE, sim_device_synchronize()); }

/* ---- Memory ---- */

static sim_result allocate(sim_memory memory, size_t size, unsigned flags, void **address) {
    if (!address) return SIM_INVALID_VALUE;
    *address = NULL;
    if (memory == SIM_MEMORY_MANAGED && flags != HR_hipMemAttachGlobal && flags != ATTACH_HOST)
        return SIM_INVALID_VALUE;
    if (memory == SIM_MEMORY_PINNED && (flags & HR_hipHostMallocCoherent) && (flags & NON_COHERENT))
        return SIM_INVALID_VALUE;
    return size == 0 && memory != SIM_MEMORY_MANAGED ? SIM_OK : sim_allocate(memory, size, flags, address);
}

static sim_result pointer_attributes(hr_hip_pointer_info *info, const void *address) {
    enum { NO_DEVICE = -2 };
    sim_range range = sim_describe(address);

    if (!info || !address) return SIM_INVALID_VALUE;
    *info = (hr_hip_pointer_info){.type = HR_hipMemoryTypeUnregistered, .device = NO_DEVICE};
    if (range.memory == SIM_MEMORY_PAGEABLE) return SIM_OK;
    info->type = range.memory == SIM_MEMORY_DEVICE ? HR_hipMemoryTypeDevice : HR_hipMemoryTypeHost;
    info->is_managed = range.memory == SIM_MEMORY_MANAGED;
    if (info->is_managed) info->type = HR_hipMemoryTypeManaged;
    info->device = range.device;
    info->device_pointer = (void *)address;
    if (range.memory == SIM_MEMORY_REGISTERED) sim_device_address(address, &info->device_pointer);
    info->host_pointer = range.memory == SIM_MEMORY_DEVICE ? NULL : (void *)address;
    info->allocation_flags = range.flags;
    return SIM_OK;
}

static sim_result pointer_attribute(void *value, int attribute, const void *address) {
    sim_range range = sim_describe(address);

    if (!value || range.memory == SIM_MEMORY_PAGEABLE) return SIM_INVALID_VALUE;
    switch (attribute) {
    case HR_HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        memcpy(value, (const void *)&range.start, sizeof range.start);
        break;
    case HR_HIP_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)value = range.size; break;
    default: return SIM_INVALID_VALUE;
    }
    return SIM_OK;
}

static sim_result address_range(void **start, size_t *size, const void *address) {
    sim_range range = sim_describe(address);

    if (range.memory == SIM_MEMORY_PAGEABLE) return SIM_NOT_FOUND;
    if (start) *start = range.start;
    if (size) *size = range.size;
    return SIM_OK;
}

hr_hip_result hipMemGetAddressRange(void **start, size_t *size, void *address) {
    return CALL(SIM_OTHER, address_range(start, size, address));
}

hr_hip_result hipMallocPitch(void **address, size_t *pitch, size_t width, size_t rows) {
    return CALL(SIM_ALLOCATE, sim_allocate_rows(width, rows, pitch, address));
}

hr_hip_result hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return CALL(SIM_OTHER, sim_memory_figures(free_bytes, total_bytes));
}

hr_hip_result hipMalloc(void **address, size_t size) {
    return CALL(SIM_ALLOCATE, allocate(SIM_MEMORY_DEVICE, size, 0, address));
}

hr_hip_result hipMallocManaged(void **address, size_t size, unsigned flags) {
    return CALL(SIM_ALLOCATE, allocate(SIM_MEMORY_MANAGED, size, flags, address));
}

hr_hip_result hipFree(void *address) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_DEVICE, address)); }

hr_hip_result hipHostMalloc(void **host, size_t size, unsigned flags) {
    return CALL(SIM_PIN, allocate(SIM_MEMORY_PINNED, size, flags, host));
}

hr_hip_result hipHostFree(void *host) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_PINNED, host)); }

hr_hip_result hipHostAlloc(void **host, size_t size, unsigned flags) {
    return CALL(SIM_PIN, allocate(SIM_MEMORY_PINNED, size, flags, host));
}

hr_hip_result hipMallocHost(void **host, size_t size) {
    return CALL(SIM_PIN, allocate(SIM_MEMORY_PINNED, size, 0, host));
}

hr_hip_result hipFreeHost(void *host) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_PINNED, host)); }

hr_hip_result hipHostGetDevicePointer(void **address, void *host, unsigned flags) {
    return CALL(SIM_OTHER, flags ? SIM_INVALID_VALUE : sim_device_address(host, address));
}

hr_hip_result hipHostRegister(void *host, size_t size, unsigned flags) {
    return CALL(SIM_PIN, sim_register(host, size, flags));
}

hr_hip_result hipHostUnregister(void *host) { return CALL(SIM_UNDO, sim_free(SIM_MEMORY_REGISTERED, host)); }

hr_hip_result hipPointerGetAttributes(hr_hip_pointer_info *info, const void *address) {
    return CALL(SIM_OTHER, pointer_attributes(info, address));
}

hr_hip_result hipPointerGetAttribute(void *value, hr_hip_pointer_attribute attribute, void *address) {
    return CALL(SIM_OTHER, pointer_attribute(value, attribute, address));
}

/* ---- Streams, events and capture ---- */

hr_hip_result hipStreamCreateWithFlags(hr_hip_stream *stream, unsigned flags) {
    return CALL(SIM_CREATE, sim_stream_create(flags, stream));
}

hr_hip_result hipStreamCreate(hr_hip_stream *stream) { return CALL(SIM_CREATE, sim_stream_create(0, stream)); }

hr_hip_result hipStreamCreateWithPriority(hr_hip_stream *stream, unsigned flags, int priority) {
    (void)priority;
    return CALL(SIM_CREATE, sim_stream_create(flags, stream));
}

hr_hip_result hipStreamGetFlags(hr_hip_stream stream, unsigned *flags) {
    return CALL(SIM_OTHER, sim_stream_describe(stream, flags, NULL, NULL));
}

hr_hip_result hipStreamGetDevice(hr_hip_stream stream, int *device) {
    return CALL(SIM_OTHER, sim_stream_describe(stream, NULL, device, NULL));
}

hr_hip_result hipStreamDestroy(hr_hip_stream stream) { return CALL(SIM_UNDO, sim_stream_destroy(stream)); }

hr_hip_result hipStreamSynchronize(hr_hip_stream stream) {
    return CALL(SIM_SYNCHRONIZE, sim_stream_synchronize(stream));
}

hr_hip_result hipStreamQuery(hr_hip_stream stream) { return CALL(SIM_OTHER, sim_stream_query(stream)); }

hr_hip_result hipStreamWaitEvent(hr_hip_stream stream, hr_hip_event event, unsigned flags) {
    return CALL(SIM_OTHER, sim_stream_wait(stream, event, flags));
}

hr_hip_result hipLaunchHostFunc(hr_hip_stream stream, hr_hip_host_function function, void *user) {
    return CALL(SIM_OTHER, sim_stream_call_host(stream, function, user));
}

hr_hip_result hipEventCreateWithFlags(hr_hip_event *event, unsigned flags) {
    (void)flags;
    return CALL(SIM_CREATE, sim_event_create(event));
}

hr_hip_result hipEventCreate(hr_hip_event *event) { return CALL(SIM_CREATE, sim_event_create(event)); }

hr_hip_result hipEventElapsedTime(float *milliseconds, hr_hip_event start, hr_hip_event end) {
    return CALL(SIM_OTHER, sim_event_interval(start, end, milliseconds));
}

hr_hip_result hipEventDestroy(hr_hip_event event) { return CALL(SIM_UNDO, sim_event_destroy(event)); }

hr_hip_result hipEventRecord(hr_hip_event event, hr_hip_stream stream) {
    return CALL(SIM_OTHER, sim_event_record(event, stream));
}

hr_hip_result hipEventQuery(hr_hip_event event) { return CALL(SIM_OTHER, sim_event_query(event)); }

hr_hip_result hipEventSynchronize(hr_hip_event event) { return CALL(SIM_SYNCHRONIZE, sim_event_synchronize(event)); }

hr_hip_result hipThreadExchangeStreamCaptureMode(hr_hip_capture_mode *mode) {
    return CALL(SIM_UNDO, sim_capture_exchange_mode(mode));
}

hr_hip_result hipStreamIsCapturing(hr_hip_stream stream, hr_hip_capture_status *status) {
    return CALL(SIM_OTHER, sim_capture_status(stream, status));
}

hr_hip_result hipStreamBeginCapture(hr_hip_stream stream, hr_hip_capture_mode mode) {
    return CALL(SIM_OTHER, sim_capture_begin(stream, mode));
}

hr_hip_result hipStreamEndCapture(hr_hip_stream stream, hr_hip_graph *graph) {
    return CALL(SIM_UNDO, sim_capture_end(stream, graph));
}

hr_hip_result hipGraphDestroy(hr_hip_graph graph) { return CALL(SIM_UNDO, sim_graph_destroy(graph)); }

/* A stream's last nodes are not simulated. */
hr_hip_result hipStreamGetCaptureInfo_v2(hr_hip_stream stream, hr_hip_capture_status *status, unsigned long long *id,
                                         hr_hip_graph *graph, const hr_hip_graph_node **last_nodes,
                                         size_t *last_node_count) {
    uint64_t number = 0;
    int result = CALL(SIM_OTHER, sim_capture_identify(stream, status, &number, graph));

    if (id) *id = number;
    if (last_nodes) *last_nodes = NULL;
    if (last_node_count) *last_node_count = 0;
    return result;
}

hr_hip_result hipGraphInstantiateWithFlags(hr_hip_executable *executable, hr_hip_graph graph,
                                           unsigned long long flags) {
    return CALL(SIM_CREATE, sim_graph_instantiate(graph, flags, executable));
}

hr_hip_result hipGraphInstantiate(hr_hip_executable *executable, hr_hip_graph graph, hr_hip_graph_node *failed,
                                  char *log, size_t capacity) {
    if (failed) *failed = NULL;
    if (log && capacity) *log = '\0';
    return CALL(SIM_CREATE, sim_graph_instantiate(graph, 0, executable));
}

hr_hip_result hipGraphLaunch(hr_hip_executable executable, hr_hip_stream stream) {
    return CALL(SIM_OTHER, sim_executable_launch(executable, stream));
}

hr_hip_result hipGraphExecDestroy(hr_hip_executable executable) {
    return CALL(SIM_UNDO, sim_executable_destroy(executable));
}
