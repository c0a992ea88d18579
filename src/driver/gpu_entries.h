/* Binds the functions of gpu.h to one vendor, as the entries of hr_driver take no table. A vendor's driver includes
 * this once, fills `gpu` when it starts, and puts HR_GPU_ENTRIES in its hr_driver. */
#ifndef HR_DRIVER_GPU_ENTRIES_H
#define HR_DRIVER_GPU_ENTRIES_H

#include "driver/gpu.h"
#include "driver/pinned_ranges.h"

static hr_gpu gpu;

static void free_device(void *address, size_t size) {
    (void)size;
    hr_gpu_tolerate(&gpu, gpu.free.run(address));
}

static void free_pinned(void *host, size_t size) {
    (void)size;
    hr_gpu_free_pinned(&gpu, host);
}

static hr_status free_memory(uint64_t *bytes) { return hr_gpu_free_memory(&gpu, bytes); }
static hr_status allocate(size_t size, bool managed, void **out) { return hr_gpu_allocate(&gpu, size, managed, out); }
static hr_status allocate_pinned(size_t size, void **host) { return hr_gpu_allocate_pinned(&gpu, size, host); }
static hr_status pin(void *host, size_t size) { return hr_gpu_pin(&gpu, host, size); }
static void unpin(void *host) { hr_gpu_tolerate(&gpu, gpu.unpin.run(host)); }
static hr_status adopt(void *host, size_t size, bool strict) { return hr_gpu_adopt(&gpu, host, size, strict); }
static hr_memory_kind classify(const void *address, size_t size) { return hr_gpu_classify(&gpu, address, size); }
static uintptr_t allocation_of(const void *address) { return gpu.locate(address).allocation; }

static hr_status stream_create(void **stream) { return hr_gpu_stream_create(&gpu, stream); }
static void stream_destroy(void *stream) { hr_gpu_tolerate(&gpu, gpu.stream_destroy.run(stream)); }
static hr_status stream_synchronize(void *stream) { return hr_gpu_stream_synchronize(&gpu, stream); }
static hr_status stream_query(void *stream, bool *idle) { return hr_gpu_stream_query(&gpu, stream, idle); }
static hr_status stream_wait(void *stream, void *event) { return hr_gpu_stream_wait(&gpu, stream, event); }
static hr_status stream_is_capturing(void *stream, bool *out) { return hr_gpu_stream_is_capturing(&gpu, stream, out); }

static hr_status event_create(void **event) { return hr_gpu_event_create(&gpu, event); }
static void event_destroy(void *event) { hr_gpu_tolerate(&gpu, gpu.event_destroy.run(event)); }
static hr_status event_record(void *event, void *stream) { return hr_gpu_event_record(&gpu, event, stream); }
static hr_status event_query(void *event, bool *done) { return hr_gpu_event_query(&gpu, event, done); }
static hr_status event_synchronize(void *event) { return hr_gpu_event_synchronize(&gpu, event); }

static hr_status host_copy(hr_direction direction, const hr_tile *tile, void *stream) {
    return hr_gpu_host_copy(&gpu, direction, tile, stream);
}

static hr_status device_copy(const hr_device_tile *tile, void *stream) {
    return hr_gpu_device_copy(&gpu, tile, stream);
}

static hr_status peer_copy(void *to, const hr_context *to_context, const void *from, const hr_context *from_context,
                           size_t size, void *stream) {
    return hr_gpu_peer_copy(&gpu, to, to_context, from, from_context, size, stream);
}

static hr_status fill(void *to, uint8_t value, size_t size, void *stream) {
    return hr_gpu_fill(&gpu, to, value, size, stream);
}

static hr_status capture_begin(void *stream) { return hr_gpu_capture_begin(&gpu, stream); }
static hr_status capture_end(void *stream, void **graph) { return hr_gpu_capture_end(&gpu, stream, graph); }
static hr_status graph_launch(void *graph, void *stream) { return hr_gpu_graph_launch(&gpu, graph, stream); }
static void graph_destroy(void *graph) { hr_gpu_tolerate(&gpu, gpu.executable_destroy.run(graph)); }

static hr_status capture_identify(void *stream, uint64_t *id, void **unfinished_graph) {
    return hr_gpu_capture_identify(&gpu, stream, id, unfinished_graph);
}

#define HR_GPU_ENTRIES                                                                                                 \
    .free_memory = free_memory, .allocate = allocate, .free = free_device, .allocate_pinned = allocate_pinned,         \
    .free_pinned = free_pinned, .pin = pin, .unpin = unpin, .classify = classify, .allocation_of = allocation_of,      \
    .stream_create = stream_create, .stream_destroy = stream_destroy, .stream_synchronize = stream_synchronize,        \
    .stream_query = stream_query, .stream_wait = stream_wait, .stream_is_capturing = stream_is_capturing,              \
    .event_create = event_create, .event_destroy = event_destroy, .event_record = event_record,                        \
    .event_query = event_query, .event_synchronize = event_synchronize, .host_copy = host_copy,                        \
    .device_copy = device_copy, .peer_copy = peer_copy, .fill = fill, .adopt = adopt,                                  \
    .disown = hr_pinned_ranges_remove, .capture_begin = capture_begin, .capture_end = capture_end,                     \
    .capture_identify = capture_identify, .graph_launch = graph_launch, .graph_destroy = graph_destroy

#endif
