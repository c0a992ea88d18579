/* A test library that looks like HIP and forwards to the CUDA driver, so that our HIP driver can run on an NVIDIA
 * GPU. It shows that the driver's calls move the right bytes, and nothing of how AMD's runtime behaves. */
#ifndef HR_TESTS_FORWARD_H
#define HR_TESTS_FORWARD_H

#include <stdint.h>

#include "driver/library.h"
#include "driver/vendor/cuda.h"
#include "driver/vendor/hip.h"

#define FORWARD_EXPORT(need, result, name, parameters) __attribute__((visibility("default"))) result name parameters;
HR_HIP_FUNCTIONS(FORWARD_EXPORT)
HR_HIP_HOST_FUNCTIONS(FORWARD_EXPORT)

typedef struct cuda_functions {
    HR_CUDA_FUNCTIONS(HR_FUNCTION_MEMBER)
    HR_CUDA_HOST_FUNCTIONS(HR_FUNCTION_MEMBER)
} cuda_functions;

/* Usable once forward_bind() has succeeded. */
extern cuda_functions cu;

/* Starts CUDA if need be, and makes the primary context of the thread's HIP device current. */
int forward_bind(void);

/* Gives `code`, and keeps a failure as the thread's last error as ROCm 7 does. The vendors number alike the errors,
 * flags and modes that pass through unchanged. */
int forward_result(int code);

/* The body of a HIP function: `call` runs in the right context. */
#define FORWARD(call)                                                                                                  \
    int bound_ = forward_bind();                                                                                       \
    return forward_result(bound_ == 0 ? (call) : bound_)

#endif
