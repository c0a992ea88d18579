/* Ranges on a profiler's timeline: NVTX's and ROCTx's. With no profiler in the process they cost nothing. */
#ifndef HR_DRIVER_TRACE_H
#define HR_DRIVER_TRACE_H

#include "headrace/status.h"

typedef struct hr_trace {
    uint64_t id;
    void (*stop)(uint64_t id); /* NULL if nobody listens */
} hr_trace;

/* Thread-safe, and a range may end on another thread. */
hr_trace hr_trace_load(const char *source, const char *device);
void hr_trace_end(hr_trace range);

#endif
