/* The CPU as a device: its memory is the host's, and its work runs at once. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_limits.h"
#include "base/os_memory.h"
#include "driver/cpu/queue.h"
#include "driver/pinned_ranges.h"

#if defined(__x86_64__)
#define ARCHITECTURE "x86_64"
#elif defined(__aarch64__)
#define ARCHITECTURE "aarch64"
#else
#define ARCHITECTURE "unknown"
#endif

/* From here up, huge pages make first writes much cheaper. */
static const size_t large = 2 * HR_MIB;

static hr_status start(hr_driver_info *info) {
    *info = (hr_driver_info){.library = "", .version = hr_version(), .device_count = 1};
    return HR_OK;
}

static hr_status open_cpu(int index, hr_context **out) {
    (void)index;
    *out = malloc(sizeof **out);
    if (!*out) return hr_fail_memory("a device");
    **out = (hr_context){
        .product = "CPU",
        .architecture = ARCHITECTURE,
        .total_memory = hr_total_ram(),
        .traits = {.host_addressable = true,
                   .can_pin = true,
                   .can_map_host = true,
                   .managed_memory = true,
                   .multiprocessors = hr_usable_cpus(""),
                   .warp_size = 1,
                   .max_block_threads = 1024,
                   .max_grid_x = INT32_MAX,
                   .max_grid_y = UINT16_MAX,
                   .max_grid_z = UINT16_MAX,
                   .max_launch_threads = UINT64_MAX},
    };
    return HR_OK;
}

static void close_cpu(hr_context *context) { free(context); }

static hr_status enter(hr_context *context, hr_entry *entry) {
    (void)context, (void)entry;
    return HR_OK;
}

static void leave(hr_context *context, const hr_entry *entry) { (void)context, (void)entry; }

static hr_status free_memory(uint64_t *bytes) {
    *bytes = hr_available_ram("");
    return HR_OK;
}

static hr_status allocate_host(size_t size, void **address) {
    HR_TRY(hr_host_check_room(size));
    *address =
        size < large ? hr_aligned_allocate(HR_ALIGNMENT, hr_round_up(size, HR_ALIGNMENT)) : hr_pages_allocate(size);
    return *address ? HR_OK : hr_fail(HR_OUT_OF_MEMORY, "the system has no room for %zu bytes", size);
}

static hr_status allocate(size_t size, bool managed, void **address) {
    (void)managed;
    return allocate_host(size, address);
}

static void free_host(void *address, size_t size) {
    if (size < large) {
        hr_aligned_free(address);
    } else {
        hr_pages_free(address, size);
    }
}

/* Nothing is locked, but a capture must tell this memory from any other, as on a GPU. */
static hr_status allocate_pinned(size_t size, void **host) {
    HR_TRY(allocate_host(size, host));
    hr_status status = hr_pinned_ranges_add(&hr_cpu_driver, *host, size);
    if (status != HR_OK) free_host(*host, size);
    return status;
}

static void free_pinned(void *host, size_t size) {
    hr_pinned_ranges_remove(host);
    free_host(host, size);
}

static hr_status pin(void *host, size_t size) {
    (void)host, (void)size;
    return HR_OK;
}

static hr_status adopt(void *host, size_t size, bool must_be_allocated) {
    (void)must_be_allocated;
    return hr_pinned_ranges_adopt(&hr_cpu_driver, host, size);
}

static hr_memory_kind classify(const void *address, size_t size) {
    return hr_pinned_ranges_hold(&hr_cpu_driver, address, size) ? HR_MEMORY_PINNED : HR_MEMORY_PAGEABLE;
}

static uintptr_t allocation_of(const void *address) {
    (void)address;
    return 1; /* a copy may span any memory */
}

static void unpin(void *host) { (void)host; }

static hr_status synchronize(void *handle) {
    (void)handle;
    return HR_OK;
}

static hr_status query(void *handle, bool *done) {
    (void)handle;
    *done = true;
    return HR_OK;
}

static hr_status copy_rows(const void *arguments) {
    const hr_device_tile *tile = arguments;
    const hr_device_rows *shape = &tile->shape;

    for (size_t row = 0; row < shape->rows; row++) {
        memmove(tile->to + row * shape->to_pitch, tile->from + row * shape->from_pitch, shape->width);
    }
    return HR_OK;
}

static hr_status device_copy(const hr_device_tile *tile, void *stream) {
    return hr_cpu_submit(stream, copy_rows, tile, sizeof *tile);
}

static hr_status host_copy(hr_direction direction, const hr_tile *tile, void *stream) {
    bool up = direction == HR_UPLOAD;
    hr_device_tile copy = {.to = up ? tile->device : tile->host,
                           .from = up ? tile->host : tile->device,
                           .shape = {.width = tile->shape.width,
                                     .rows = tile->shape.rows,
                                     .to_pitch = up ? tile->shape.device_pitch : tile->shape.host_pitch,
                                     .from_pitch = up ? tile->shape.host_pitch : tile->shape.device_pitch}};

    return device_copy(&copy, stream);
}

typedef struct byte_fill {
    void *to;
    size_t size;
    uint8_t value;
} byte_fill;

static hr_status set_bytes(const void *arguments) {
    const byte_fill *work = arguments;

    memset(work->to, work->value, work->size);
    return HR_OK;
}

static hr_status fill(void *to, uint8_t value, size_t size, void *stream) {
    byte_fill work = {.to = to, .size = size, .value = value};

    return hr_cpu_submit(stream, set_bytes, &work, sizeof work);
}

static bool keeps_address(const void *host) {
    (void)host;
    return true;
}

const hr_driver hr_cpu_driver = {
    .name = "cpu",
    .start = start,
    .open = open_cpu,
    .close = close_cpu,
    .enter = enter,
    .leave = leave,
    .free_memory = free_memory,
    .allocate = allocate,
    .free = free_host,
    .allocate_pinned = allocate_pinned,
    .free_pinned = free_pinned,
    .pin = pin,
    .unpin = unpin,
    .adopt = adopt,
    .disown = hr_pinned_ranges_remove,
    .classify = classify,
    .allocation_of = allocation_of,
    .keeps_address = keeps_address,
    .stream_create = hr_cpu_handle_create,
    .stream_destroy = hr_cpu_handle_destroy,
    .stream_synchronize = synchronize,
    .stream_query = query,
    .stream_wait = hr_cpu_stream_wait,
    .stream_is_capturing = hr_cpu_stream_is_capturing,
    .event_create = hr_cpu_handle_create,
    .event_destroy = hr_cpu_handle_destroy,
    .event_record = hr_cpu_event_record,
    .event_query = query,
    .event_synchronize = synchronize,
    .host_copy = host_copy,
    .device_copy = device_copy,
    .fill = fill,
    .capture_begin = hr_cpu_capture_begin,
    .capture_end = hr_cpu_capture_end,
    .capture_identify = hr_cpu_capture_identify,
    .graph_launch = hr_cpu_graph_launch,
    .graph_destroy = hr_cpu_graph_destroy,
};
