/* What the files of the stand-in for libcuda.so.1 share. */
#ifndef SIM_CUDA_FRONT_H
#define SIM_CUDA_FRONT_H

#include "front.h"
#include "vendor/cuda_program.h"

#define SIM_CUDA_FUNCTIONS(X)                                                                                          \
    HR_CUDA_FUNCTIONS(X)                                                                                               \
    HR_CUDA_HOST_FUNCTIONS(X) HR_CUDA_LAUNCH_FUNCTIONS(X) HR_CUDA_PROGRAM_FUNCTIONS(X) HR_CUDA_EARLIER_FUNCTIONS(X)

/* NOLINTNEXTLINE(readability-redundant-declaration): the lists may overlap */
SIM_CUDA_FUNCTIONS(SIM_EXPORT)

#define CALL(kind, work) SIM_CALL(SIM_CUDA, SIM_NEEDS_DRIVER, kind, work)

enum { CUDA_VERSION = 13000 };

/* NOLINTNEXTLINE(performance-no-int-to-ptr): CUDA's addresses are integers */
static inline char *pointer(hr_cu_address address) { return (char *)(uintptr_t)address; }

#endif
