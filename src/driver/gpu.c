/* The driver logic that CUDA and HIP share. */
#include "driver/gpu.h"

#include <stdio.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/pinned_ranges.h"
#include "driver/vendor/cuda.h"
#include "driver/vendor/hip.h"

/* The numbers on which the vendors agree. One on which they did not would divide by zero and not compile. */
#define AGREED(cuda, hip) ((int)(cuda) / ((int)(cuda) == (int)(hip)))
enum {
    INVALID_VALUE = AGREED(HR_CUDA_ERROR_INVALID_VALUE, HR_hipErrorInvalidValue),
    OUT_OF_MEMORY = AGREED(HR_CUDA_ERROR_OUT_OF_MEMORY, HR_hipErrorOutOfMemory),
    INVALID_PITCH = HR_hipErrorInvalidPitchValue, /* CUDA's driver does not use this number */
    INVALID_HANDLE = AGREED(HR_CUDA_ERROR_INVALID_HANDLE, HR_hipErrorInvalidHandle),
    NOT_READY = AGREED(HR_CUDA_ERROR_NOT_READY, HR_hipErrorNotReady),
    ALREADY_REGISTERED = AGREED(HR_CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, HR_hipErrorHostMemoryAlreadyRegistered),
    NOT_SUPPORTED = AGREED(HR_CUDA_ERROR_NOT_SUPPORTED, HR_hipErrorNotSupported),
    FIRST_CAPTURE_ERROR = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, HR_hipErrorStreamCaptureUnsupported),
    CAPTURE_SPOILED = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, HR_hipErrorStreamCaptureInvalidated),
    CAPTURE_UNJOINED = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_UNJOINED, HR_hipErrorStreamCaptureUnjoined),
    CAPTURE_ISOLATED = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_ISOLATION, HR_hipErrorStreamCaptureIsolation),
    WOULD_JOIN_CAPTURE = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, HR_hipErrorStreamCaptureImplicit),
    LAST_CAPTURE_ERROR = AGREED(HR_CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, HR_hipErrorStreamCaptureWrongThread),

    ATTACH_GLOBAL = AGREED(HR_CU_MEM_ATTACH_GLOBAL, HR_hipMemAttachGlobal),
    REGISTER_PORTABLE = AGREED(HR_CU_MEMHOSTREGISTER_PORTABLE, HR_hipHostRegisterPortable),
    REGISTER_MAPPED = AGREED(HR_CU_MEMHOSTREGISTER_DEVICEMAP, HR_hipHostRegisterMapped),
    STREAM_NON_BLOCKING = AGREED(HR_CU_STREAM_NON_BLOCKING, HR_hipStreamNonBlocking),
    EVENT_UNTIMED = AGREED(HR_CU_EVENT_DISABLE_TIMING, HR_hipEventDisableTiming),
    MODE_THREAD_LOCAL = AGREED(HR_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, HR_hipStreamCaptureModeThreadLocal),
    MODE_RELAXED = AGREED(HR_CU_STREAM_CAPTURE_MODE_RELAXED, HR_hipStreamCaptureModeRelaxed),
    NOT_CAPTURING = AGREED(HR_CU_STREAM_CAPTURE_STATUS_NONE, HR_hipStreamCaptureStatusNone),
};

#define CHECKED(gpu, call, ...) hr_gpu_check(gpu, (gpu)->call.name, (gpu)->call.run(__VA_ARGS__))
#define CHECKED_FOR(size, gpu, call, ...) check_sized(gpu, (gpu)->call.name, size, (gpu)->call.run(__VA_ARGS__))

static hr_status status_of(int code) {
    switch (code) {
    case OUT_OF_MEMORY: return HR_OUT_OF_MEMORY;
    case NOT_SUPPORTED: return HR_UNSUPPORTED;
    case INVALID_VALUE:
    case INVALID_PITCH:
    case INVALID_HANDLE:
    case ALREADY_REGISTERED: return HR_INVALID_ARGUMENT;
    default: return code >= FIRST_CAPTURE_ERROR && code <= LAST_CAPTURE_ERROR ? HR_INVALID_ARGUMENT : HR_DRIVER_ERROR;
    }
}

bool hr_gpu_tolerate(const hr_gpu *gpu, int code) {
    if (code != 0 && gpu->forget_error) gpu->forget_error(code);
    return code == 0;
}

static hr_status report(const hr_gpu *gpu, const char *call, const char *sizes, int code) {
    const char *advice = gpu->advice ? gpu->advice(code) : NULL;
    const char *name;

    hr_gpu_tolerate(gpu, code);
    name = gpu->error_name(code);
    return hr_fail(status_of(code), "%s%s failed with %s (%d)%s%s", call, sizes, name ? name : "an error", code,
                   advice ? "; " : "", advice ? advice : "");
}

hr_status hr_gpu_check(const hr_gpu *gpu, const char *call, int code) {
    return code == 0 ? HR_OK : report(gpu, call, "", code);
}

static hr_status check_sized(const hr_gpu *gpu, const char *call, size_t size, int code) {
    char sizes[48];

    if (code == 0) return HR_OK;
    (void)snprintf(sizes, sizeof sizes, " of %zu bytes", size);
    return report(gpu, call, sizes, code);
}

hr_status hr_gpu_read_attribute(const hr_gpu *gpu, int index, int attribute, uint64_t *value) {
    int number = 0;
    hr_status status = CHECKED(gpu, attribute, &number, attribute, index);

    if (status != HR_OK) return hr_fail(status, "%s for attribute %d of device %d", hr_last_error(), attribute, index);
    *value = number > 0 ? (uint64_t)number : 0;
    return HR_OK;
}

hr_status hr_gpu_read_address(const hr_gpu *gpu, int index, hr_context *context) {
    const int attributes[] = {gpu->attributes.pci_domain, gpu->attributes.pci_bus, gpu->attributes.pci_device};
    uint64_t numbers[HR_COUNT(attributes)];

    for (size_t i = 0; i < HR_COUNT(attributes); i++)
        HR_TRY(hr_gpu_read_attribute(gpu, index, attributes[i], &numbers[i]));
    (void)snprintf(context->pci_address, sizeof context->pci_address, "%04x:%02x:%02x.0", (unsigned)numbers[0],
                   (unsigned)numbers[1], (unsigned)numbers[2]);
    return HR_OK;
}

static hr_status read_flag(const hr_gpu *gpu, int index, int attribute, bool *flag) {
    uint64_t value = 0;

    HR_TRY(hr_gpu_read_attribute(gpu, index, attribute, &value));
    *flag = value != 0;
    return HR_OK;
}

hr_status hr_gpu_survey(hr_gpu *gpu, hr_driver_info *info) {
    HR_TRY(CHECKED(gpu, device_count, &info->device_count));
    if (info->device_count < 1) return hr_fail(HR_NO_DEVICE, "%s found no device", info->library);

    gpu->max_pitch = SIZE_MAX;
    for (int index = 0; index < info->device_count; index++) {
        uint64_t pitch = 0;

        HR_TRY(hr_gpu_read_attribute(gpu, index, gpu->attributes.max_pitch, &pitch));
        gpu->max_pitch = hr_min(gpu->max_pitch, pitch);
    }
    return HR_OK;
}

hr_status hr_gpu_read_traits(const hr_gpu *gpu, int index, hr_traits *traits) {
    const hr_gpu_attributes *number = &gpu->attributes;

    *traits = (hr_traits){.can_pin = true, .max_launch_threads = gpu->max_launch_threads};
    HR_TRY(read_flag(gpu, index, number->integrated, &traits->integrated));
    HR_TRY(read_flag(gpu, index, number->can_map_host, &traits->can_map_host));
    HR_TRY(read_flag(gpu, index, number->host_page_tables, &traits->host_page_tables));
    if (gpu->allocate_managed.run) HR_TRY(read_flag(gpu, index, number->managed_memory, &traits->managed_memory));
    HR_TRY(hr_gpu_read_attribute(gpu, index, number->multiprocessors, &traits->multiprocessors));
    HR_TRY(hr_gpu_read_attribute(gpu, index, number->warp_size, &traits->warp_size));
    HR_TRY(hr_gpu_read_attribute(gpu, index, number->max_block_threads, &traits->max_block_threads));
    HR_TRY(hr_gpu_read_attribute(gpu, index, number->max_grid_x, &traits->max_grid_x));
    HR_TRY(hr_gpu_read_attribute(gpu, index, number->max_grid_y, &traits->max_grid_y));
    return hr_gpu_read_attribute(gpu, index, number->max_grid_z, &traits->max_grid_z);
}

int hr_gpu_relax(const hr_gpu *gpu, hr_entry *entry) {
    int mode = MODE_RELAXED;
    int code = gpu->exchange_capture_mode.run(&mode);

    entry->capture_mode = code == 0 ? mode : MODE_RELAXED;
    return code;
}

void hr_gpu_restore_mode(const hr_gpu *gpu, const hr_entry *entry) {
    int mode = entry->capture_mode;

    if (mode != MODE_RELAXED) hr_gpu_tolerate(gpu, gpu->exchange_capture_mode.run(&mode));
}

hr_status hr_gpu_free_memory(const hr_gpu *gpu, uint64_t *bytes) {
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    HR_TRY(CHECKED(gpu, memory_info, &free_bytes, &total_bytes));
    *bytes = hr_min(free_bytes, total_bytes); /* integrated AMD devices have reported more free than there is */
    return HR_OK;
}

hr_status hr_gpu_allocate(const hr_gpu *gpu, size_t size, bool managed, void **address) {
    *address = NULL;
    if (!managed) return CHECKED_FOR(size, gpu, allocate, address, size);
    if (!gpu->allocate_managed.run)
        return hr_fail(HR_UNSUPPORTED, "the driver lacks %s, so it has no managed memory", gpu->allocate_managed.name);
    return CHECKED_FOR(size, gpu, allocate_managed, address, size, ATTACH_GLOBAL);
}

hr_status hr_gpu_allocate_pinned(const hr_gpu *gpu, size_t size, void **host) {
    void *pinned = NULL;
    hr_status status;

    *host = NULL;
    HR_TRY(CHECKED_FOR(size, gpu, allocate_pinned, &pinned, size, gpu->pinned_flags));
    status = hr_pinned_ranges_add(gpu, pinned, size);
    if (status != HR_OK) {
        hr_gpu_free_pinned(gpu, pinned);
        return status;
    }
    *host = pinned;
    return HR_OK;
}

void hr_gpu_free_pinned(const hr_gpu *gpu, void *host) {
    hr_pinned_ranges_remove(host); /* first, as another thread may be given the same address */
    hr_gpu_tolerate(gpu, gpu->free_pinned.run(host));
}

hr_status hr_gpu_pin(const hr_gpu *gpu, void *host, size_t size) {
    return CHECKED_FOR(size, gpu, pin, host, size, REGISTER_PORTABLE | REGISTER_MAPPED);
}

static bool shares_allocation(const hr_gpu *gpu, hr_gpu_place place, const char *address) {
    hr_gpu_place other = gpu->locate(address);

    return place.allocation != 0 && other.kind == place.kind && other.allocation == place.allocation;
}

/* It asks about both ends and not for the allocation's size, of which ROCm 6 gives only the low 32 bits. */
hr_memory_kind hr_gpu_classify(const hr_gpu *gpu, const void *address, size_t size) {
    hr_gpu_place first = gpu->locate(address);

    if (first.kind != HR_MEMORY_REGISTERED) return first.kind;
    if (hr_pinned_ranges_hold(gpu, address, size)) return HR_MEMORY_PINNED;
    if (!hr_fits((uintptr_t)address, size, UINTPTR_MAX)) return HR_MEMORY_PAGEABLE;
    return shares_allocation(gpu, first, (const char *)address + size - 1) ? HR_MEMORY_REGISTERED : HR_MEMORY_PAGEABLE;
}

hr_status hr_gpu_adopt(const hr_gpu *gpu, void *host, size_t size, bool must_be_allocated) {
    hr_memory_kind kind = hr_gpu_classify(gpu, host, size);

    if (kind == HR_MEMORY_UNANSWERED) return hr_fail(HR_DRIVER_ERROR, HR_UNANSWERED_MESSAGE, host);
    if (kind != HR_MEMORY_REGISTERED && kind != HR_MEMORY_PINNED) {
        return hr_fail(HR_INVALID_ARGUMENT, "the %zu bytes at %p are not within one allocation of pinned host memory",
                       size, host);
    }
    if (must_be_allocated && gpu->is_only_registered && gpu->is_only_registered(host)) {
        return hr_fail(HR_UNSUPPORTED,
                       "the memory at %p is only registered, and this device can miss its pages; allocate it with "
                       "cudaMallocHost() or hr_pinned_create()",
                       host);
    }
    return hr_pinned_ranges_adopt(gpu, host, size);
}

hr_status hr_gpu_stream_create(const hr_gpu *gpu, void **stream) {
    *stream = NULL;
    return CHECKED(gpu, stream_create, stream, STREAM_NON_BLOCKING);
}

hr_status hr_gpu_stream_synchronize(const hr_gpu *gpu, void *stream) {
    return CHECKED(gpu, stream_synchronize, hr_portable_stream(stream));
}

hr_status hr_gpu_stream_wait(const hr_gpu *gpu, void *stream, void *event) {
    int code = gpu->stream_wait.run(hr_portable_stream(stream), event, 0);
    hr_status status = hr_gpu_check(gpu, gpu->stream_wait.name, code);

    return code == CAPTURE_ISOLATED ? hr_fail(HR_UNSUPPORTED, "the driver" HR_EARLIER_WORK_MESSAGE) : status;
}

hr_status hr_gpu_stream_is_capturing(const hr_gpu *gpu, void *stream, bool *capturing) {
    int status = NOT_CAPTURING;
    int code = gpu->stream_capture_status.run(hr_portable_stream(stream), &status);

    *capturing = code == WOULD_JOIN_CAPTURE || (code == 0 && status != NOT_CAPTURING);
    if (code != WOULD_JOIN_CAPTURE) return hr_gpu_check(gpu, gpu->stream_capture_status.name, code);
    hr_gpu_tolerate(gpu, code);
    return HR_OK;
}

hr_status hr_gpu_event_create(const hr_gpu *gpu, void **event) {
    *event = NULL;
    return CHECKED(gpu, event_create, event, EVENT_UNTIMED);
}

hr_status hr_gpu_event_record(const hr_gpu *gpu, void *event, void *stream) {
    return CHECKED(gpu, event_record, event, hr_portable_stream(stream));
}

static hr_status check_query(const hr_gpu *gpu, const char *call, int code, bool *done) {
    *done = code == 0;
    if (code != NOT_READY) return hr_gpu_check(gpu, call, code);
    hr_gpu_tolerate(gpu, code);
    return HR_OK;
}

hr_status hr_gpu_stream_query(const hr_gpu *gpu, void *stream, bool *idle) {
    return check_query(gpu, gpu->stream_query.name, gpu->stream_query.run(hr_portable_stream(stream)), idle);
}

hr_status hr_gpu_event_query(const hr_gpu *gpu, void *event, bool *done) {
    return check_query(gpu, gpu->event_query.name, gpu->event_query.run(event), done);
}

hr_status hr_gpu_event_synchronize(const hr_gpu *gpu, void *event) { return CHECKED(gpu, event_synchronize, event); }

/* How many of the bytes lie in the pinned allocation where they start; all of them if they start in none. */
static size_t pinned_part(const hr_gpu *gpu, const char *host, size_t size) {
    hr_gpu_place first = gpu->locate(host);
    size_t inside = 0;
    size_t outside = size;

    if (first.kind != HR_MEMORY_REGISTERED || first.allocation == 0) return size;
    while (outside - inside > 1) {
        size_t middle = inside + (outside - inside) / 2;

        if (shares_allocation(gpu, first, host + middle)) {
            inside = middle;
        } else {
            outside = middle;
        }
    }
    return outside;
}

static int queue_bytes(const hr_gpu *gpu, hr_direction direction, char *host, char *device, size_t size, void *stream) {
    return direction == HR_UPLOAD ? gpu->upload.run(device, host, size, stream)
                                  : gpu->download.run(host, device, size, stream);
}

/* A vendor may judge a range by its first byte, as HIP does, and refuse one that runs out of a pinned allocation. Any
 * buffer that starts on a page which someone else has registered meets that, so such a copy is cut there. */
static hr_status copy_bytes(const hr_gpu *gpu, hr_direction direction, char *host, char *device, size_t size,
                            void *stream) {
    const char *call = direction == HR_UPLOAD ? gpu->upload.name : gpu->download.name;

    while (size > 0) {
        int code = queue_bytes(gpu, direction, host, device, size, stream);
        size_t part = code == INVALID_VALUE ? pinned_part(gpu, host, size) : size;

        if (part < size) {
            hr_gpu_tolerate(gpu, code);
            code = queue_bytes(gpu, direction, host, device, part, stream);
        }
        HR_TRY(check_sized(gpu, call, part, code));
        host += part;
        device += part;
        size -= part;
    }
    return HR_OK;
}

static hr_status copy_each_row(const hr_gpu *gpu, hr_direction direction, const hr_tile *tile, void *stream) {
    const hr_rows *shape = &tile->shape;

    for (size_t row = 0; row < shape->rows; row++) {
        HR_TRY(copy_bytes(gpu, direction, tile->host + row * shape->host_pitch,
                          tile->device + row * shape->device_pitch, shape->width, stream));
    }
    return HR_OK;
}

static hr_status copy_strided(const hr_gpu *gpu, hr_direction direction, const hr_tile *tile, void *stream) {
    const hr_rows *shape = &tile->shape;
    char sizes[160];
    int code;

    /* Known in advance, since a refusal could spoil a capture. */
    if (hr_max(shape->host_pitch, shape->device_pitch) > gpu->max_pitch)
        return copy_each_row(gpu, direction, tile, stream);

    code = gpu->copy_2d.run(direction, tile, stream);
    if (code == 0) return HR_OK;
    if (code == INVALID_VALUE || code == INVALID_PITCH) {
        hr_gpu_tolerate(gpu, code);
        return copy_each_row(gpu, direction, tile, stream);
    }
    (void)snprintf(sizes, sizeof sizes, " of %zu rows of %zu bytes (host pitch %zu, device pitch %zu)", shape->rows,
                   shape->width, shape->host_pitch, shape->device_pitch);
    return report(gpu, gpu->copy_2d.name, sizes, code);
}

hr_status hr_gpu_host_copy(const hr_gpu *gpu, hr_direction direction, const hr_tile *tile, void *stream) {
    const hr_rows *shape = &tile->shape;
    bool contiguous = shape->rows == 1 || (shape->host_pitch == shape->width && shape->device_pitch == shape->width);

    if (!contiguous) return copy_strided(gpu, direction, tile, hr_portable_stream(stream));
    return copy_bytes(gpu, direction, tile->host, tile->device, shape->width * shape->rows, hr_portable_stream(stream));
}

hr_status hr_gpu_host_copy_batch(const hr_gpu *gpu, const hr_tile *tiles, size_t count, void *stream) {
    if (count > 1) {
        int code = gpu->upload_batch.run(tiles, count, stream);

        /* A refusal does not say of which copy, and a stand-in for the driver may refuse them all. */
        if (code != INVALID_VALUE && code != NOT_SUPPORTED) return hr_gpu_check(gpu, gpu->upload_batch.name, code);
        hr_gpu_tolerate(gpu, code);
    }
    for (size_t i = 0; i < count; i++) HR_TRY(hr_gpu_host_copy(gpu, HR_UPLOAD, &tiles[i], stream));
    return HR_OK;
}

hr_status hr_gpu_device_copy(const hr_gpu *gpu, const hr_device_tile *tile, void *stream) {
    const hr_device_rows *shape = &tile->shape;

    stream = hr_portable_stream(stream);
    if (shape->rows > 1 && hr_max(shape->to_pitch, shape->from_pitch) <= gpu->max_pitch) {
        int code = gpu->device_copy_2d.run(tile, stream);

        /* CUDA may refuse a pitch that its own allocator would not have chosen. */
        if (code != INVALID_VALUE && code != INVALID_PITCH)
            return check_sized(gpu, gpu->device_copy_2d.name, shape->width * shape->rows, code);
        hr_gpu_tolerate(gpu, code);
    }
    for (size_t row = 0; row < shape->rows; row++) {
        HR_TRY(CHECKED_FOR(shape->width, gpu, device_copy, tile->to + row * shape->to_pitch,
                           (char *)tile->from + row * shape->from_pitch, shape->width, stream));
    }
    return HR_OK;
}

hr_status hr_gpu_peer_copy(const hr_gpu *gpu, void *to, const hr_context *to_context, const void *from,
                           const hr_context *from_context, size_t size, void *stream) {
    return CHECKED_FOR(size, gpu, peer_copy, to, to_context, from, from_context, size, hr_portable_stream(stream));
}

hr_status hr_gpu_fill(const hr_gpu *gpu, void *to, uint8_t value, size_t size, void *stream) {
    return CHECKED_FOR(size, gpu, fill, to, value, size, hr_portable_stream(stream));
}

hr_status hr_gpu_capture_begin(const hr_gpu *gpu, void *stream) {
    return CHECKED(gpu, capture_begin, stream, MODE_THREAD_LOCAL);
}

/* ROCm 6 leaves the streams in a capture that it could not end, and refuses to end it again. They come out with the
 * next capture that ends, and one may begin once this one is spoiled. */
static void free_stranded_streams(const hr_gpu *gpu, void *stream) {
    int status = NOT_CAPTURING;
    uint64_t id = 0;
    void *unjoined = NULL;
    void *empty = NULL;

    if (!hr_gpu_tolerate(gpu, gpu->stream_capture_status.run(stream, &status)) || status == NOT_CAPTURING) return;
    hr_gpu_tolerate(gpu, gpu->capture_identify.run(stream, &id, &unjoined));
    hr_gpu_tolerate(gpu, gpu->stream_synchronize.run(stream)); /* which spoils it */
    if (!hr_gpu_tolerate(gpu, gpu->capture_begin.run(stream, MODE_THREAD_LOCAL))) return;
    if (hr_gpu_tolerate(gpu, gpu->capture_end.run(stream, &empty))) hr_gpu_tolerate(gpu, gpu->graph_destroy.run(empty));
    if (unjoined) hr_gpu_tolerate(gpu, gpu->graph_destroy.run(unjoined));
}

hr_status hr_gpu_capture_end(const hr_gpu *gpu, void *stream, void **graph) {
    void *recorded = NULL;
    int code = gpu->capture_end.run(stream, &recorded);
    hr_status status = hr_gpu_check(gpu, gpu->capture_end.name, code);

    if (code == CAPTURE_UNJOINED || code == CAPTURE_SPOILED) free_stranded_streams(gpu, stream);
    if (code == CAPTURE_UNJOINED) return hr_fail(status, HR_UNJOINED_MESSAGE);
    if (code == CAPTURE_SPOILED) {
        return hr_fail(status,
                       "a call made straight to the driver, such as a wait or an allocation, spoiled the capture; make "
                       "it before the capture: %s",
                       hr_last_error());
    }
    if (status != HR_OK) return status;
    if (graph) status = CHECKED(gpu, instantiate, graph, recorded, 0);
    hr_gpu_tolerate(gpu, gpu->graph_destroy.run(recorded));
    return status;
}

hr_status hr_gpu_capture_identify(const hr_gpu *gpu, void *stream, uint64_t *id, void **unfinished_graph) {
    return CHECKED(gpu, capture_identify, stream, id, unfinished_graph);
}

hr_status hr_gpu_graph_launch(const hr_gpu *gpu, void *graph, void *stream) {
    return CHECKED(gpu, executable_launch, graph, hr_portable_stream(stream));
}
