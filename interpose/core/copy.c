/* What a program's copy moves, and between what. */
#include "core/copy.h"

#include "base/checked.h"
#include "base/os_thread.h"
#include "driver/registry.h"
#include "driver/vendor/cuda.h"

HR_IMPORT(hr_cuda_library, cuCtxGetCurrent, (hr_cu_context * context), (context))

/* HIP starts by itself at any call. */
static bool program_has_started(const hr_vendor_library *library) {
    hr_cu_context context = NULL;

    return library->kind != HR_DEVICE_CUDA || (real_cuCtxGetCurrent(&context) == HR_CUDA_SUCCESS && context);
}

const hr_driver *hr_driver_in_use(const hr_vendor_library *library, bool *refused) {
    static atomic_uint started_in[HR_DRIVER_COUNT]; /* 1 + the fork generation */
    atomic_uint *started = &started_in[library->kind];
    const hr_driver_info *info = NULL;

    *refused = false;
    if (*started == 0 && program_has_started(library)) {
        hr_status status = hr_driver_probe(library->kind, &info);

        *refused = status != HR_OK && status != HR_NO_DEVICE;
        if (status == HR_OK) *started = hr_fork_generation() + 1;
    }
    return *started == hr_fork_generation() + 1 ? hr_driver_of(library->kind) : NULL;
}

static bool extent_of(const hr_copy_call *call, hr_copy_end end, size_t *extent) {
    return end.pitch >= call->width && hr_multiply(call->rows - 1, end.pitch, extent) &&
           hr_add(*extent, call->width, extent) && hr_fits((uintptr_t)end.address, *extent, UINTPTR_MAX);
}

static hr_memory_kind kind_at(const hr_copy_call *call, const hr_driver *driver, hr_copy_end end) {
    if (!end.address) return call->opaque ? HR_MEMORY_DEVICE : HR_MEMORY_UNANSWERED;
    return driver->classify(end.address, 1);
}

static bool is_on_device(hr_memory_kind kind) { return kind == HR_MEMORY_DEVICE || kind == HR_MEMORY_MANAGED; }

bool hr_copy_resolve(const hr_copy_call *call, const hr_driver *driver, hr_host_copy *out) {
    if (call->direction == HR_STATED_NEITHER || call->width == 0 || call->rows == 0) return false;

    hr_memory_kind to = kind_at(call, driver, call->to);
    hr_memory_kind from = kind_at(call, driver, call->from);
    bool up = is_on_device(to);
    if (to == HR_MEMORY_UNANSWERED || from == HR_MEMORY_UNANSWERED || up == is_on_device(from)) return false;
    if (call->direction == (up ? HR_STATED_DOWNLOAD : HR_STATED_UPLOAD)) return false;

    hr_copy_end host = up ? call->from : call->to;
    hr_copy_end device = up ? call->to : call->from;
    size_t device_extent;
    *out = (hr_host_copy){
        .driver = driver,
        .direction = up ? HR_UPLOAD : HR_DOWNLOAD,
        .tile = {.host = host.address,
                 .device = device.address,
                 .shape = {call->width, call->rows, host.pitch, device.pitch}},
        .size = call->width * call->rows,
        .host_kind = up ? from : to,
    };
    return extent_of(call, host, &out->host_extent) && (call->opaque || extent_of(call, device, &device_extent));
}
