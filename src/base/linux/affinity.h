/* The CPUs on which the library's threads may run. */
#ifndef HR_BASE_LINUX_AFFINITY_H
#define HR_BASE_LINUX_AFFINITY_H

#include <sched.h>
#include <stdbool.h>

typedef struct hr_cpu_mask {
    cpu_set_t sets[8192 / CPU_SETSIZE];
} hr_cpu_mask;

/* The calling thread's CPUs or, if OpenMP has bound it to one of its places, the CPUs of all of them. OpenMP makes its
 * places from what the process was given, so taskset and cpusets hold. False if the system does not say. */
bool hr_given_cpus(hr_cpu_mask *out);

#endif
