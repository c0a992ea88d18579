/* The little of a driver that the programs need, on CUDA or, with ON_HIP, on HIP. A failed call ends the process. */
#ifndef HR_TESTS_CHECK_GPU_H
#define HR_TESTS_CHECK_GPU_H

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "vendor/blas.h"
#include "vendor/cuda_program.h"
#include "vendor/hip_program.h"
#include "vendor/rtc.h"

#define DECLARE(need, result, name, parameters) result name parameters;

/* NOLINTBEGIN(readability-redundant-declaration): the lists may overlap */
#ifdef ON_HIP
HR_HIP_FUNCTIONS(DECLARE)
HR_HIP_HOST_FUNCTIONS(DECLARE)
HR_HIP_LAUNCH_FUNCTIONS(DECLARE)
HR_HIP_PROGRAM_FUNCTIONS(DECLARE)
HR_HIPRTC_FUNCTIONS(DECLARE)
HR_BLASLT_FUNCTIONS(DECLARE, hipblasLt)
#define EITHER(cuda, hip) hip
#define DEVICE(pointer) (pointer)
#else
HR_CUDA_FUNCTIONS(DECLARE)
HR_CUDA_HOST_FUNCTIONS(DECLARE)
HR_CUDA_LAUNCH_FUNCTIONS(DECLARE)
HR_CUDA_PROGRAM_FUNCTIONS(DECLARE)
HR_NVRTC_FUNCTIONS(DECLARE)
HR_BLASLT_FUNCTIONS(DECLARE, cublasLt)
#define EITHER(cuda, hip) cuda
#define DEVICE(pointer) ((hr_cu_address)(uintptr_t)(pointer))
#endif
/* NOLINTEND(readability-redundant-declaration) */

static inline void must(int code, const char *call) {
    if (code == 0) return;
    fprintf(stderr, "%s gave %d\n", call, code);
    exit(3);
}

/* Macros, so that each driver call has its own place in the program. */
#define MUST(call) must(call, #call)
#define TRY_UPLOAD_NOW(to, from, size) EITHER(cuMemcpyHtoD_v2, hipMemcpyHtoD)(DEVICE(to), from, size)
#define TRY_UPLOAD(to, from, size, on) EITHER(cuMemcpyHtoDAsync_v2, hipMemcpyHtoDAsync)(DEVICE(to), from, size, on)
#define UPLOAD(to, from, size, on) MUST(TRY_UPLOAD(to, from, size, on))
#define DOWNLOAD(to, from, size, on) MUST(EITHER(cuMemcpyDtoHAsync_v2, hipMemcpyDtoHAsync)(to, DEVICE(from), size, on))
#define FILL(to, value, size, on) MUST(EITHER(cuMemsetD8Async, hipMemsetD8Async)(DEVICE(to), value, size, on))
#define REGISTER(host, size) MUST(EITHER(cuMemHostRegister_v2, hipHostRegister)(host, size, 0))
#define UNREGISTER(host) MUST(EITHER(cuMemHostUnregister, hipHostUnregister)(host))
#define SYNCHRONIZE(on) MUST(EITHER(cuStreamSynchronize, hipStreamSynchronize)(on))
#define RECORD(event, on) MUST(EITHER(cuEventRecord, hipEventRecord)(event, on))
#define AWAIT(event) MUST(EITHER(cuEventSynchronize, hipEventSynchronize)(event))
#define IS_DONE(event) (EITHER(cuEventQuery, hipEventQuery)(event) == 0)
#define FOLLOW(on, event) MUST(EITHER(cuStreamWaitEvent, hipStreamWaitEvent)(on, event, 0))
#define CALL_HOST(on, function, user) MUST(EITHER(cuLaunchHostFunc, hipLaunchHostFunc)(on, function, user))
#define TRY_LAUNCH(kernel, blocks, threads, on, ...)                                                                   \
    EITHER(cuLaunchKernel, hipModuleLaunchKernel)                                                                      \
    (kernel, blocks, 1, 1, threads, 1, 1, 0, on, (void *[]){__VA_ARGS__}, NULL)
#define BEGIN_CAPTURE(on)                                                                                              \
    MUST(EITHER(cuStreamBeginCapture_v2, hipStreamBeginCapture)(on, HR_CU_STREAM_CAPTURE_MODE_GLOBAL))
#define LAUNCH_GRAPH(graph, on) MUST(EITHER(cuGraphLaunch, hipGraphLaunch)(graph, on))
#define DESTROY_GRAPH(graph) MUST(EITHER(cuGraphExecDestroy, hipGraphExecDestroy)(graph))
#define LT(name) EITHER(cublasLt##name, hipblasLt##name)

void start_gpu(void);
char *new_device(size_t size);
char *new_pinned(size_t size);
void *new_stream(void);
void *new_event(void);

/* Gives an executable graph. */
void *end_capture(void *stream);

/* copy_bytes(to, from, count), compiled with the headers in `include_folder`. */
void *copy_kernel(const char *include_folder);

/* Adds a small product to the stream's work. */
void multiply(void *workspace, size_t size, void *stream);

#endif
