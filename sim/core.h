/* What the vendor-neutral core offers to the two fronts.
 * A front's entry is one SIM_CALL. Every function below sim_end() runs inside one, with the core's lock held. */
#ifndef SIM_CORE_H
#define SIM_CORE_H

#include "control.h"

/* Both vendors number these alike. */
typedef enum sim_result {
    SIM_OK = 0,
    SIM_INVALID_VALUE = 1,
    SIM_OUT_OF_MEMORY = 2,
    SIM_NOT_INITIALIZED = 3,
    SIM_DEINITIALIZED = 4,
    SIM_INVALID_CONFIGURATION = 9, /* HIP only */
    SIM_NO_DEVICE = 100,
    SIM_INVALID_DEVICE = 101,
    SIM_INVALID_IMAGE = 200,
    SIM_INVALID_CONTEXT = 201,
    SIM_NO_BINARY_FOR_GPU = 209,
    SIM_OPERATING_SYSTEM = 304,
    SIM_INVALID_HANDLE = 400,
    SIM_ILLEGAL_STATE = 401,
    SIM_NOT_FOUND = 500,
    SIM_NOT_READY = 600,
    SIM_PEER_ALREADY_ENABLED = 704,
    SIM_CONTEXT_IS_DESTROYED = 709,
    SIM_ALREADY_REGISTERED = 712,
    SIM_NOT_REGISTERED = 713,
    SIM_NOT_PERMITTED = 800,
    SIM_NOT_SUPPORTED = 801,
    SIM_CAPTURE_UNSUPPORTED = 900,
    SIM_CAPTURE_INVALIDATED = 901,
    SIM_CAPTURE_MERGE = 902,
    SIM_CAPTURE_UNMATCHED = 903,
    SIM_CAPTURE_UNJOINED = 904,
    SIM_CAPTURE_ISOLATION = 905,
    SIM_CAPTURE_IMPLICIT = 906,
    SIM_CAPTURED_EVENT = 907,
    SIM_CAPTURE_WRONG_THREAD = 908,
    SIM_UNKNOWN = 999,
} sim_result;

typedef enum sim_vendor { SIM_CUDA, SIM_HIP } sim_vendor;

typedef enum sim_free_figure {
    SIM_FREE_IS_TRUE,
    SIM_FREE_IS_ALMOST_NOTHING, /* the page cache counts as used */
    SIM_FREE_IS_ABOVE_TOTAL,
} sim_free_figure;

typedef struct sim_profile {
    const char *product;
    const char *architecture; /* HIP only */
    sim_vendor vendor;
    int major, minor; /* CUDA only */
    int processors;
    int warp;
    unsigned shared_bytes; /* the most for one block, which on CUDA a kernel must ask for */
    uint64_t memory;
    uint64_t pin_limit; /* the most pageable memory that one call can pin, or 0 for any amount */
    sim_free_figure free_figure;
    bool integrated;
    bool uses_host_page_tables;
    bool loses_pages;
} sim_profile;

enum { SIM_MAX_PITCH = INT32_MAX };

/* ---- Calls ---- */

typedef enum sim_need {
    SIM_NEEDS_NOTHING, /* works with no device, and in a forked child */
    SIM_STARTS_DRIVER,
    SIM_NEEDS_DRIVER,
} sim_need;

/* Takes the lock. False means that the call is refused; sim_end() then gives the reason in place of `result`. */
SIM_API bool sim_begin(sim_vendor vendor, sim_need need, sim_kind kind, const char *name, const void *caller);
SIM_API int sim_end(int result);

#define SIM_CALL(vendor, need, kind, work)                                                                             \
    sim_end(sim_begin(vendor, need, kind, __func__, __builtin_return_address(0)) ? (int)(work) : 0)

/* Before a call: until it ends, the NULL stream is the thread's own and not the legacy one. */
SIM_API void sim_default_to_per_thread(void);

/* Outside a call: an entry that takes any arguments, reports `name` as lacking and fails. NULL once there are many. */
typedef void (*sim_entry)(void);
SIM_API sim_entry sim_lacking_entry(const char *name);

/* ---- Devices and contexts ---- */

SIM_API const sim_profile *sim_the_profile(void);
SIM_API int sim_device_count(void);
SIM_API sim_result sim_device_check(int device);
SIM_API sim_result sim_device_current(int *device);
SIM_API sim_result sim_device_select(int device);
SIM_API sim_result sim_device_synchronize(void);
SIM_API sim_result sim_device_reset(int device);
SIM_API sim_result sim_device_can_reach(int device, int peer, int *can);
SIM_API sim_result sim_device_enable_peer(int peer);

SIM_API sim_result sim_context_retain(int device, void **handle);
SIM_API sim_result sim_context_release(int device);
SIM_API sim_result sim_context_create(int device, void **handle);
SIM_API sim_result sim_context_destroy(void *handle);
SIM_API sim_result sim_context_device(const void *handle, int *device);
SIM_API sim_result sim_context_identify(const void *handle, unsigned long long *id);
SIM_API sim_result sim_context_synchronize(const void *handle);
SIM_API void *sim_context_handle(int number);
SIM_API bool sim_context_is_open(int device);
SIM_API void *sim_context_current(void);
SIM_API sim_result sim_context_push(void *handle);
SIM_API sim_result sim_context_pop(void **handle);
SIM_API sim_result sim_context_set(void *handle);

/* ---- Memory ---- */

typedef enum sim_memory {
    SIM_MEMORY_PAGEABLE,
    SIM_MEMORY_DEVICE,
    SIM_MEMORY_MANAGED,
    SIM_MEMORY_PINNED,
    SIM_MEMORY_REGISTERED,
} sim_memory;

typedef struct sim_range {
    char *start;
    size_t size;
    sim_memory memory;
    int device, context;
    unsigned flags; /* as the caller gave them */
} sim_range;

SIM_API sim_result sim_allocate(sim_memory memory, size_t size, unsigned flags, void **address);
SIM_API sim_result sim_allocate_rows(size_t width, size_t rows, size_t *pitch, void **address);
SIM_API sim_result sim_register(void *host, size_t size, unsigned flags);

/* SIM_MEMORY_DEVICE frees managed memory too. */
SIM_API sim_result sim_free(sim_memory memory, void *address);

/* The allocation that holds `address`; all zero for pageable memory. */
SIM_API sim_range sim_describe(const void *address);

/* Where a kernel finds pinned or registered memory. On HIP the second has another address there. */
SIM_API sim_result sim_device_address(const void *host, void **address);
SIM_API sim_result sim_memory_figures(size_t *free_bytes, size_t *total_bytes);

/* ---- Streams and events ---- */

SIM_API sim_result sim_stream_create(unsigned flags, void **handle);
SIM_API sim_result sim_stream_destroy(void *handle);

/* Any of the outputs may be NULL. */
SIM_API sim_result sim_stream_describe(void *handle, unsigned *flags, int *device, void **context);
SIM_API sim_result sim_stream_synchronize(void *handle);
SIM_API sim_result sim_stream_query(void *handle);
SIM_API sim_result sim_stream_call_host(void *handle, void (*function)(void *), void *user);
SIM_API sim_result sim_stream_wait(void *stream_handle, void *event_handle, unsigned flags);

SIM_API sim_result sim_event_create(void **handle);
SIM_API sim_result sim_event_destroy(void *handle);
SIM_API sim_result sim_event_record(void *event_handle, void *stream_handle);
SIM_API sim_result sim_event_query(void *handle);
SIM_API sim_result sim_event_synchronize(void *handle);
SIM_API sim_result sim_event_interval(void *start_handle, void *end_handle, float *milliseconds);

/* ---- Copies ---- */

typedef struct sim_transfer {
    sim_direction direction;
    char *to;
    const char *from;
    size_t width, rows;
    size_t to_pitch, from_pitch;
    bool synchronous; /* one of the forms that take no stream */
} sim_transfer;

static inline sim_transfer sim_linear(sim_direction direction, void *to, const void *from, size_t size) {
    return (sim_transfer){.direction = direction, .to = to, .from = from, .width = size, .rows = 1};
}

/* As the addresses have it. Managed memory counts as the device's. */
SIM_API sim_direction sim_infer_direction(const void *to, const void *from);

SIM_API sim_result sim_copy(sim_transfer transfer, void *stream_handle);
SIM_API sim_result sim_copy_synchronous(sim_transfer transfer);

/* The peer copy that takes no stream, and so follows and precedes the work of both devices. */
SIM_API sim_result sim_copy_between_devices(void *to, const void *from, size_t size);
SIM_API sim_result sim_fill(void *to, unsigned char value, size_t size, void *stream_handle);

typedef struct sim_filling {
    char *to;
    uint32_t value;
    unsigned value_size; /* 1, 2 or 4 */
    size_t count;        /* of values in a row */
    size_t rows, pitch;
    bool synchronous;
} sim_filling;

SIM_API sim_result sim_fill_rows(sim_filling filling, void *stream_handle);

/* ---- Capture ---- */

SIM_API sim_result sim_capture_begin(void *stream_handle, int mode);
SIM_API sim_result sim_capture_end(void *stream_handle, void **graph);
SIM_API sim_result sim_capture_status(void *stream_handle, int *status);
SIM_API sim_result sim_capture_exchange_mode(int *mode);
SIM_API sim_result sim_capture_identify(void *stream_handle, int *status, uint64_t *id, void **graph);

/* ---- Graphs ---- */

SIM_API sim_result sim_graph_destroy(void *handle);
SIM_API sim_result sim_graph_instantiate(void *graph_handle, unsigned long long flags, void **handle);
SIM_API sim_result sim_executable_launch(void *handle, void *stream_handle);
SIM_API sim_result sim_executable_destroy(void *handle);

#endif
