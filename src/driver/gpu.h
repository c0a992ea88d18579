/* What CUDA and HIP have in common. A vendor's driver describes its calls in an hr_gpu, and gpu.c does the rest. */
#ifndef HR_DRIVER_GPU_H
#define HR_DRIVER_GPU_H

#include "driver/driver.h"

/* A vendor's function, or an adapter for it, and its name for messages. It returns the vendor's code: 0 is success. */
#define HR_GPU_CALL(...)                                                                                               \
    struct {                                                                                                           \
        const char *name;                                                                                              \
        int (*run)(__VA_ARGS__);                                                                                       \
    }

/* The two fields of such a call, for a function that needs no adapter. */
#define HR_NAMED(table, function) #function, (table).function

/* What the vendor knows of one address. Pinned host memory of any origin is HR_MEMORY_REGISTERED here. */
typedef struct hr_gpu_place {
    hr_memory_kind kind;
    uintptr_t allocation; /* the same throughout one allocation, or 0 if the vendor does not say */
} hr_gpu_place;

/* The vendor's number for each attribute of a device. */
typedef struct hr_gpu_attributes {
    int integrated, can_map_host, managed_memory, host_page_tables;
    int multiprocessors, warp_size, max_block_threads, max_grid_x, max_grid_y, max_grid_z, max_pitch;
    int pci_domain, pci_bus, pci_device;
} hr_gpu_attributes;

typedef struct hr_gpu {
    const char *(*error_name)(int code); /* NULL for a code that has none */
    const char *(*advice)(int code);     /* optional: what to do about it, or NULL */
    void (*forget_error)(int code);      /* optional: takes our failure out of the thread's last error */
    hr_gpu_place (*locate)(const void *address);
    bool (*is_only_registered)(void *host); /* optional, of pinned memory */

    hr_gpu_attributes attributes;
    uint64_t max_launch_threads;
    unsigned pinned_flags;
    size_t max_pitch; /* the least of any device; hr_gpu_survey() sets it */

    HR_GPU_CALL(int *count) device_count;
    HR_GPU_CALL(int *value, int attribute, int index) attribute;
    HR_GPU_CALL(int *mode) exchange_capture_mode;
    HR_GPU_CALL(size_t *free_bytes, size_t *total_bytes) memory_info;
    HR_GPU_CALL(void **address, size_t size) allocate;
    HR_GPU_CALL(void **address, size_t size, unsigned flags) allocate_managed; /* `run` may be NULL */
    HR_GPU_CALL(void *address) free;
    HR_GPU_CALL(void **host, size_t size, unsigned flags) allocate_pinned;
    HR_GPU_CALL(void *host) free_pinned;
    HR_GPU_CALL(void *host, size_t size, unsigned flags) pin;
    HR_GPU_CALL(void *host) unpin;
    HR_GPU_CALL(void **stream, unsigned flags) stream_create;
    HR_GPU_CALL(void *stream) stream_destroy;
    HR_GPU_CALL(void *stream) stream_synchronize;
    HR_GPU_CALL(void *stream) stream_query;
    HR_GPU_CALL(void *stream, void *event, unsigned flags) stream_wait;
    HR_GPU_CALL(void *stream, int *status) stream_capture_status;
    HR_GPU_CALL(void **event, unsigned flags) event_create;
    HR_GPU_CALL(void *event) event_destroy;
    HR_GPU_CALL(void *event, void *stream) event_record;
    HR_GPU_CALL(void *event) event_query;
    HR_GPU_CALL(void *event) event_synchronize;
    HR_GPU_CALL(void *device, const void *host, size_t size, void *stream) upload;
    HR_GPU_CALL(const hr_tile *tiles, size_t count, void *stream) upload_batch; /* `run` may be NULL */
    HR_GPU_CALL(void *host, void *device, size_t size, void *stream) download;
    HR_GPU_CALL(hr_direction direction, const hr_tile *tile, void *stream) copy_2d;
    HR_GPU_CALL(void *to, void *from, size_t size, void *stream) device_copy;
    HR_GPU_CALL(const hr_device_tile *tile, void *stream) device_copy_2d;
    HR_GPU_CALL(void *to, const hr_context *to_context, const void *from, const hr_context *from_context, size_t size,
                void *stream)
    peer_copy;
    HR_GPU_CALL(void *to, unsigned char value, size_t size, void *stream) fill;
    HR_GPU_CALL(void *stream, int mode) capture_begin;
    HR_GPU_CALL(void *stream, void **graph) capture_end;
    HR_GPU_CALL(void *stream, uint64_t *id, void **graph) capture_identify;
    HR_GPU_CALL(void *graph) graph_destroy;
    HR_GPU_CALL(void **executable, void *graph, unsigned long long flags) instantiate;
    HR_GPU_CALL(void *executable, void *stream) executable_launch;
    HR_GPU_CALL(void *executable) executable_destroy;
} hr_gpu;

/* For the tables that open later. Valid once that driver has started. */
extern const hr_gpu *const hr_cuda_calls;
extern const hr_gpu *const hr_hip_calls;

/* Turns the code that `call` returned into a status and a message. */
hr_status hr_gpu_check(const hr_gpu *gpu, const char *call, int code);

/* For a failure that nobody is told of. Returns whether the call succeeded. */
bool hr_gpu_tolerate(const hr_gpu *gpu, int code);

/* Counts the devices of a library that has started, and learns their common limits. */
hr_status hr_gpu_survey(hr_gpu *gpu, hr_driver_info *info);

hr_status hr_gpu_read_address(const hr_gpu *gpu, int index, hr_context *context);
hr_status hr_gpu_read_attribute(const hr_gpu *gpu, int index, int attribute, uint64_t *value);
hr_status hr_gpu_read_traits(const hr_gpu *gpu, int index, hr_traits *traits);

/* The capture mode's half of enter() and leave(). Relaxing returns the vendor's code and sets no message, and
 * restoring is harmless after it has failed. */
int hr_gpu_relax(const hr_gpu *gpu, hr_entry *entry);
void hr_gpu_restore_mode(const hr_gpu *gpu, const hr_entry *entry);

/* The entries of hr_driver with the same names. */
hr_status hr_gpu_free_memory(const hr_gpu *gpu, uint64_t *bytes);
hr_status hr_gpu_allocate(const hr_gpu *gpu, size_t size, bool managed, void **address);
hr_status hr_gpu_allocate_pinned(const hr_gpu *gpu, size_t size, void **host);
void hr_gpu_free_pinned(const hr_gpu *gpu, void *host);
hr_status hr_gpu_pin(const hr_gpu *gpu, void *host, size_t size);
hr_status hr_gpu_adopt(const hr_gpu *gpu, void *host, size_t size, bool must_be_allocated);
hr_memory_kind hr_gpu_classify(const hr_gpu *gpu, const void *address, size_t size);
hr_status hr_gpu_stream_create(const hr_gpu *gpu, void **stream);
hr_status hr_gpu_stream_synchronize(const hr_gpu *gpu, void *stream);
hr_status hr_gpu_stream_query(const hr_gpu *gpu, void *stream, bool *idle);
hr_status hr_gpu_stream_wait(const hr_gpu *gpu, void *stream, void *event);
hr_status hr_gpu_stream_is_capturing(const hr_gpu *gpu, void *stream, bool *capturing);
hr_status hr_gpu_event_create(const hr_gpu *gpu, void **event);
hr_status hr_gpu_event_record(const hr_gpu *gpu, void *event, void *stream);
hr_status hr_gpu_event_query(const hr_gpu *gpu, void *event, bool *done);
hr_status hr_gpu_event_synchronize(const hr_gpu *gpu, void *event);
hr_status hr_gpu_host_copy(const hr_gpu *gpu, hr_direction direction, const hr_tile *tile, void *stream);
hr_status hr_gpu_host_copy_batch(const hr_gpu *gpu, const hr_tile *tiles, size_t count, void *stream);
hr_status hr_gpu_device_copy(const hr_gpu *gpu, const hr_device_tile *tile, void *stream);
hr_status hr_gpu_peer_copy(const hr_gpu *gpu, void *to, const hr_context *to_context, const void *from,
                           const hr_context *from_context, size_t size, void *stream);
hr_status hr_gpu_fill(const hr_gpu *gpu, void *to, uint8_t value, size_t size, void *stream);
hr_status hr_gpu_capture_begin(const hr_gpu *gpu, void *stream);
hr_status hr_gpu_capture_end(const hr_gpu *gpu, void *stream, void **graph);
hr_status hr_gpu_capture_identify(const hr_gpu *gpu, void *stream, uint64_t *id, void **unfinished_graph);
hr_status hr_gpu_graph_launch(const hr_gpu *gpu, void *graph, void *stream);

#endif
