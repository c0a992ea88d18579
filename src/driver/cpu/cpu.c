/* The CPU as a device: its memory is the host's, and its work runs at once, so streams and events hold nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_limits.h"
#include "base/os_memory.h"
#include "driver/driver.h"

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
    *address = size < large ? aligned_alloc(HR_ALIGNMENT, hr_round_up(size, HR_ALIGNMENT)) : hr_pages_allocate(size);
    return *address ? HR_OK : hr_fail(HR_OUT_OF_MEMORY, "the system has no room for %zu bytes", size);
}

static hr_status allocate(size_t size, bool managed, void **address) {
    (void)managed;
    return allocate_host(size, address);
}

static void free_host(void *address, size_t size) {
    if (size < large) {
        free(address);
    } else {
        hr_pages_free(address, size);
    }
}

static hr_status pin(void *host, size_t size) {
    (void)host, (void)size;
    return HR_OK;
}

static hr_memory_kind classify(const void *address, size_t size) {
    (void)address, (void)size;
    return HR_MEMORY_PAGEABLE;
}

static uintptr_t allocation_of(const void *address) {
    (void)address;
    return 1; /* a copy may span any memory */
}

static hr_status create_handle(void **handle) {
    *handle = NULL;
    return HR_OK;
}

static void forget(void *handle) { (void)handle; }

static hr_status synchronize(void *handle) {
    (void)handle;
    return HR_OK;
}

static hr_status order(void *first, void *second) {
    (void)first, (void)second;
    return HR_OK;
}

static hr_status stream_is_capturing(void *stream, bool *capturing) {
    (void)stream;
    *capturing = false;
    return HR_OK;
}

static hr_status event_query(void *event, bool *done) {
    (void)event;
    *done = true;
    return HR_OK;
}

static hr_status host_copy(hr_direction direction, const hr_tile *tile, void *stream) {
    (void)stream;
    for (size_t row = 0; row < tile->shape.rows; row++) {
        char *host = tile->host + row * tile->shape.host_pitch;
        char *device = tile->device + row * tile->shape.device_pitch;

        memmove(direction == HR_UPLOAD ? device : host, direction == HR_UPLOAD ? host : device, tile->shape.width);
    }
    return HR_OK;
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
    .allocate_pinned = allocate_host,
    .free_pinned = free_host,
    .pin = pin,
    .unpin = forget,
    .classify = classify,
    .allocation_of = allocation_of,
    .stream_create = create_handle,
    .stream_destroy = forget,
    .stream_synchronize = synchronize,
    .stream_wait = order,
    .stream_is_capturing = stream_is_capturing,
    .event_create = create_handle,
    .event_destroy = forget,
    .event_record = order,
    .event_query = event_query,
    .event_synchronize = synchronize,
    .host_copy = host_copy,
};
