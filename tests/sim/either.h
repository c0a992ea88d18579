/* Both fronts behind one set of names, so that a rule that the vendors share is tested once. */
#ifndef HR_TESTS_SIM_EITHER_H
#define HR_TESTS_SIM_EITHER_H

#include <stdlib.h>

#include "sim/control.h"
#include "support/support.h"
#include "vendor/cuda.h"
#include "vendor/hip.h"

#define DECLARE(need, result, name, parameters) result name parameters;
HR_CUDA_FUNCTIONS(DECLARE)
HR_CUDA_HOST_FUNCTIONS(DECLARE)
HR_HIP_FUNCTIONS(DECLARE)
HR_HIP_HOST_FUNCTIONS(DECLARE)

#define OK(call) assert_int_equal(call, 0)
#define GIVES(call, error) assert_int_equal(call, HR_CUDA_ERROR_##error)
#define TEST(name) static void name(__attribute__((unused)) void **state)
#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define ADDRESS(pointer) ((hr_cu_address)(uintptr_t)(pointer))

enum { BLOCKING, NON_BLOCKING };
enum { GLOBAL, THREAD_LOCAL, RELAXED };
enum { SIZE = 64 << 10 };
#define PER_THREAD ((void *)2)

bool on(const char *profile);
bool is_hip(void);

/* Each test starts on device 0 with these, and must end with nothing else alive and no misuse untaken. */
extern char *device, *pinned; /* SIZE bytes each */
extern void *stream, *other, *event;
int set_up(void **state);
int tear_down(void **state);

int use_device(int index);
void *new_stream(unsigned flags);

/* Runs `work` on a new thread that is on device 0, and returns its result. */
typedef struct task task;
task *start_task(int (*work)(void *), void *argument);
int finish_task(task *running);
int on_another_thread(int (*work)(void *), void *argument);

bool device_holds(const char *address, size_t size, uint64_t seed);

int allocate(char **address, size_t size);
int allocate_managed(char **address, size_t size);
int copy_2d(bool up, char *host, size_t host_pitch, char *address, size_t pitch, size_t width, size_t rows);

#define EITHER(cuda, hip, ...) (is_hip() ? hip(__VA_ARGS__) : cuda(__VA_ARGS__))
#define allocate_pinned(host, size) EITHER(cuMemHostAlloc, hipHostMalloc, (void **)(host), size, 3)
#define free_pinned(host) EITHER(cuMemFreeHost, hipHostFree, host)
#define pin(host, size) EITHER(cuMemHostRegister_v2, hipHostRegister, host, size, 3)
#define unpin(host) EITHER(cuMemHostUnregister, hipHostUnregister, host)
#define memory_figures(left, total) EITHER(cuMemGetInfo_v2, hipMemGetInfo, left, total)
#define stream_create(out, flags) EITHER(cuStreamCreate, hipStreamCreateWithFlags, out, flags)
#define stream_destroy(queue) EITHER(cuStreamDestroy_v2, hipStreamDestroy, queue)
#define stream_synchronize(queue) EITHER(cuStreamSynchronize, hipStreamSynchronize, queue)
#define stream_query(queue) EITHER(cuStreamQuery, hipStreamQuery, queue)
#define stream_wait(queue, marker) EITHER(cuStreamWaitEvent, hipStreamWaitEvent, queue, marker, 0)
#define call_host(queue, function, user) EITHER(cuLaunchHostFunc, hipLaunchHostFunc, queue, function, user)
#define event_create(out) EITHER(cuEventCreate, hipEventCreateWithFlags, out, 2)
#define event_destroy(marker) EITHER(cuEventDestroy_v2, hipEventDestroy, marker)
#define event_record(marker, queue) EITHER(cuEventRecord, hipEventRecord, marker, queue)
#define event_query(marker) EITHER(cuEventQuery, hipEventQuery, marker)
#define event_synchronize(marker) EITHER(cuEventSynchronize, hipEventSynchronize, marker)
#define begin_capture(queue, mode) EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture, queue, mode)
#define end_capture(queue, graph) EITHER(cuStreamEndCapture, hipStreamEndCapture, queue, graph)
#define capture_status(queue, status) EITHER(cuStreamIsCapturing, hipStreamIsCapturing, queue, status)
#define exchange_mode(mode) EITHER(cuThreadExchangeStreamCaptureMode, hipThreadExchangeStreamCaptureMode, mode)
#define graph_destroy(graph) EITHER(cuGraphDestroy, hipGraphDestroy, graph)
#define device_synchronize() (is_hip() ? hipDeviceSynchronize() : cuCtxSynchronize())

/* CUDA's device addresses are integers. */
int release(char *address);
int upload(char *to, const void *from, size_t size, void *queue);
int download(void *to, char *from, size_t size, void *queue);
int upload_now(char *to, const void *from, size_t size);
int download_now(void *to, char *from, size_t size);
int copy_on_device(char *to, char *from, size_t size, void *queue);
int fill(char *to, unsigned char value, size_t size, void *queue);

#endif
