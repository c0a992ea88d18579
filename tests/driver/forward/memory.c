/* HIP's memory and copies, over CUDA's. */
#include "base/checked.h"
#include "forward.h"

static hr_cu_address to_address(const void *pointer) { return (uintptr_t)pointer; }
static void *to_pointer(hr_cu_address address) { return (void *)(uintptr_t)address; } /* NOLINT(*-int-to-ptr) */

/* HIP gives NULL for no bytes, which CUDA refuses. `managed_flags` is 0 for plain device memory. */
static int allocate(void **out, size_t size, unsigned managed_flags) {
    hr_cu_address address = 0;
    int code = 0;

    if (size > 0)
        code = managed_flags ? cu.cuMemAllocManaged(&address, size, managed_flags) : cu.cuMemAlloc_v2(&address, size);
    *out = to_pointer(address);
    return code;
}

int hipMemGetInfo(size_t *free_bytes, size_t *total_bytes) { FORWARD(cu.cuMemGetInfo_v2(free_bytes, total_bytes)); }
int hipMalloc(void **address, size_t size) { FORWARD(allocate(address, size, 0)); }

int hipMallocManaged(void **address, size_t size, unsigned flags) {
    FORWARD(flags ? allocate(address, size, flags) : HR_hipErrorInvalidValue);
}

int hipFree(void *address) { FORWARD(address ? cu.cuMemFree_v2(to_address(address)) : 0); }

/* CUDA refuses the coherent flag, and its pinned memory is coherent anyway. */
int hipHostMalloc(void **host, size_t size, unsigned flags) {
    FORWARD(cu.cuMemHostAlloc(host, size, flags & ~(unsigned)HR_hipHostMallocCoherent));
}

int hipHostFree(void *host) { FORWARD(host ? cu.cuMemFreeHost(host) : 0); }
int hipHostRegister(void *host, size_t size, unsigned flags) { FORWARD(cu.cuMemHostRegister_v2(host, size, flags)); }
int hipHostUnregister(void *host) { FORWARD(cu.cuMemHostUnregister(host)); }

/* Only the plural call succeeds on pageable memory, as HIP's does. */
static int describe(hr_hip_pointer_info *info, const void *address) {
    unsigned type = 0;
    unsigned managed = 0;
    int device = 0;
    hr_cu_address on_device = 0;
    int attributes[] = {HR_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, HR_CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        HR_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HR_CU_POINTER_ATTRIBUTE_DEVICE_POINTER};
    void *values[] = {&type, &managed, &device, &on_device};
    int code = cu.cuPointerGetAttributes(HR_COUNT(attributes), attributes, values, to_address(address));

    *info = (hr_hip_pointer_info){.type = HR_hipMemoryTypeUnregistered, .device = device};
    if (code != 0 || type == 0) return code;
    info->type = type == HR_CU_MEMORYTYPE_HOST ? HR_hipMemoryTypeHost : HR_hipMemoryTypeDevice;
    if (managed) info->type = HR_hipMemoryTypeManaged;
    info->is_managed = managed != 0;
    info->device_pointer = to_pointer(on_device);
    info->host_pointer = info->type == HR_hipMemoryTypeDevice ? NULL : (void *)address;
    return 0;
}

int hipPointerGetAttributes(hr_hip_pointer_info *info, const void *address) {
    FORWARD(address ? describe(info, address) : HR_hipErrorInvalidValue);
}

static int range_start(void **out, const void *address) {
    hr_cu_address start = 0;
    int attribute = HR_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR;
    void *value = &start;
    int code = cu.cuPointerGetAttributes(1, &attribute, &value, to_address(address));

    *out = to_pointer(start);
    return code == 0 && start == 0 ? HR_hipErrorInvalidValue : code;
}

int hipPointerGetAttribute(void *value, int attribute, void *address) {
    FORWARD(attribute == HR_HIP_POINTER_ATTRIBUTE_RANGE_START_ADDR ? range_start(value, address)
                                                                   : HR_hipErrorNotSupported);
}

int hipMemcpyHtoD(void *to, const void *from, size_t size) { FORWARD(cu.cuMemcpyHtoD_v2(to_address(to), from, size)); }
int hipMemcpyDtoH(void *to, void *from, size_t size) { FORWARD(cu.cuMemcpyDtoH_v2(to, to_address(from), size)); }

int hipMemcpyHtoDAsync(void *to, const void *from, size_t size, void *stream) {
    FORWARD(cu.cuMemcpyHtoDAsync_v2(to_address(to), from, size, stream));
}

int hipMemcpyDtoHAsync(void *to, void *from, size_t size, void *stream) {
    FORWARD(cu.cuMemcpyDtoHAsync_v2(to, to_address(from), size, stream));
}

int hipMemcpyDtoDAsync(void *to, void *from, size_t size, void *stream) {
    FORWARD(cu.cuMemcpyDtoDAsync_v2(to_address(to), to_address(from), size, stream));
}

/* CUDA tells each side's device from its address. */
int hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t size, void *stream) {
    (void)to_device, (void)from_device;
    return hipMemcpyDtoDAsync(to, (void *)from, size, stream);
}

int hipMemsetD8Async(void *to, unsigned char value, size_t size, void *stream) {
    FORWARD(cu.cuMemsetD8Async(to_address(to), value, size, stream));
}

static hr_cu_copy_side side(const void *start, size_t pitch, bool on_device) {
    if (!on_device)
        return (hr_cu_copy_side){.memory_type = HR_CU_MEMORYTYPE_HOST, .host = (void *)start, .pitch = pitch};
    return (hr_cu_copy_side){.memory_type = HR_CU_MEMORYTYPE_DEVICE, .device = to_address(start), .pitch = pitch};
}

int hipMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch, size_t width, size_t height,
                     int kind, void *stream) {
    bool up = kind == HR_hipMemcpyHostToDevice;
    bool down = kind == HR_hipMemcpyDeviceToHost;
    bool known = up || down || kind == HR_hipMemcpyDeviceToDevice;
    const hr_cu_copy_2d copy = {
        .from = side(from, from_pitch, !up), .to = side(to, to_pitch, !down), .width = width, .height = height};

    FORWARD(known ? cu.cuMemcpy2DAsync_v2(&copy, stream) : HR_hipErrorInvalidMemcpyDirection);
}
