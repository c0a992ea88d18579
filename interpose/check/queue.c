#include "check/queue.h"

#include <pthread.h>
#include <time.h>

#include "base/os_thread.h"
#include "driver/vendor/cuda.h"

enum { SPIN_NS = 200000, NAP_NS = 50000 };

typedef void host_function(void *);

/* clang-format off */
HR_IMPORT(hr_cuda_library, cuCtxGetCurrent, (hr_cu_context *context), (context))
HR_IMPORT(hr_cuda_library, cuThreadExchangeStreamCaptureMode, (int *mode), (mode))
HR_IMPORT(hr_cuda_library, cuLaunchHostFunc, (void *stream, host_function *call, void *user), (stream, call, user))
HR_IMPORT(hr_cuda_library, cuStreamGetFlags, (void *stream, unsigned *flags), (stream, flags))
HR_IMPORT(hr_hip_library, hipStreamGetFlags, (void *stream, unsigned *flags), (stream, flags))
HR_IMPORT(hr_hip_library, hipGetDevice, (int *device), (device))
HR_IMPORT(hr_hip_library, hipThreadExchangeStreamCaptureMode, (int *mode), (mode))
HR_IMPORT(hr_hip_library, hipLaunchHostFunc, (void *stream, host_function *call, void *user), (stream, call, user))
/* clang-format on */

static bool is_cuda(const hr_queue *queue) { return queue->library->kind == HR_DEVICE_CUDA; }

static uintptr_t current_context(const hr_queue *queue) {
    hr_cu_context context = NULL;
    int device = 0;

    (void)(is_cuda(queue) ? real_cuCtxGetCurrent(&context) : real_hipGetDevice(&device));
    return is_cuda(queue) ? (uintptr_t)context : (uintptr_t)device;
}

hr_queue hr_queue_of(const hr_vendor_library *library, void *stream, hr_default_stream variant) {
    bool refused;
    hr_queue queue = {.library = library,
                      .driver = hr_driver_in_use(library, &refused),
                      .stream = hr_queued_on(stream, variant, (hr_copy_call){0}).stream};

    if (queue.driver && (uintptr_t)queue.stream <= HR_PER_THREAD_STREAM) queue.context = current_context(&queue);
    if ((uintptr_t)queue.stream == HR_PER_THREAD_STREAM) queue.thread = (uintptr_t)pthread_self();
    return queue;
}

uint64_t hr_queue_capture(const hr_queue *queue) {
    bool capturing;
    uint64_t id = 0;
    void *graph;

    if (queue->driver->stream_is_capturing(queue->stream, &capturing) != HR_OK) return HR_NO_WORK;
    if (!capturing) return 0;
    return queue->stream && queue->driver->capture_identify(queue->stream, &id, &graph) == HR_OK && id ? id
                                                                                                       : HR_NO_WORK;
}

bool hr_queue_is_blocking(const hr_queue *queue) {
    unsigned flags = 0;

    if ((uintptr_t)queue->stream <= HR_PER_THREAD_STREAM) return queue->stream != NULL;
    (void)(is_cuda(queue) ? real_cuStreamGetFlags : real_hipStreamGetFlags)(queue->stream, &flags);
    return !(flags & HR_CU_STREAM_NON_BLOCKING);
}

static int swap_capture_mode(const hr_queue *queue, int mode) {
    (void)(is_cuda(queue) ? real_cuThreadExchangeStreamCaptureMode : real_hipThreadExchangeStreamCaptureMode)(&mode);
    return mode;
}

static bool await(const hr_driver *driver, void *event, uint64_t patience_ns) {
    uint64_t start = hr_now_ns();
    bool done = false;

    while (driver->event_query(event, &done) == HR_OK && !done) {
        uint64_t waited = hr_now_ns() - start;

        if (waited > patience_ns) break;
        if (waited > SPIN_NS) nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
    }
    return done;
}

/* An event, unlike a query of the stream, also follows the legacy stream's work that the stream must wait for. */
bool hr_queue_drain(const hr_queue *queue, uint64_t patience_ns) {
    const hr_driver *driver = queue->driver;
    int mode = swap_capture_mode(queue, HR_CU_STREAM_CAPTURE_MODE_RELAXED);
    bool done = false;
    void *event;

    if (driver->event_create(&event) == HR_OK) {
        done = driver->event_record(event, queue->stream) == HR_OK && await(driver, event, patience_ns);
        driver->event_destroy(event);
    }
    swap_capture_mode(queue, mode);
    return done;
}

bool hr_queue_call_host(const hr_queue *queue, host_function *function, void *user) {
    return (is_cuda(queue) ? real_cuLaunchHostFunc : real_hipLaunchHostFunc)(queue->stream, function, user) == 0;
}
