/* The limits of the machine, and of the job that holds the process, as a container's does. */
#include "base/os_limits.h"

#include "base/checked.h"
#include "win32.h"

#include <psapi.h>

/* A job's share of the machine is in these parts. */
enum { WHOLE_RATE = 10000 };

size_t hr_usable_cpus(const char *root) {
    JOBOBJECT_CPU_RATE_CONTROL_INFORMATION rate = {0};
    size_t all = GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
    size_t allowed = all;
    DWORD_PTR ours = 0;
    DWORD_PTR system = 0;

    (void)root;
    /* The mask covers one group of 64 processors, so it says something only where it has been narrowed. */
    if (GetProcessAffinityMask(GetCurrentProcess(), &ours, &system) && ours != 0 && ours != system)
        allowed = (size_t)__builtin_popcountll(ours);
    if (QueryInformationJobObject(NULL, JobObjectCpuRateControlInformation, &rate, sizeof rate, NULL) &&
        rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP)
        allowed = hr_min(allowed, hr_divide_up(all * rate.CpuRate, WHOLE_RATE));
    return hr_max(allowed, 1);
}

static MEMORYSTATUSEX memory_status(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};

    GlobalMemoryStatusEx(&status);
    return status;
}

static uint64_t room_in_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    PROCESS_MEMORY_COUNTERS used = {0};
    uint64_t limit = UINT64_MAX;

    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL)) return limit;
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_JOB_MEMORY) limit = job.JobMemoryLimit;
    if (job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_PROCESS_MEMORY)
        limit = hr_min(limit, job.ProcessMemoryLimit);
    GetProcessMemoryInfo(GetCurrentProcess(), &used, sizeof used);
    return limit - hr_min(used.PagefileUsage, limit);
}

uint64_t hr_available_ram(const char *root) {
    (void)root;
    return hr_min(memory_status().ullAvailPhys, room_in_job());
}

/* Windows commits memory as it grants it, so the machine's own limit shows as a failed allocation. */
uint64_t hr_memory_ceiling(const char *root) {
    (void)root;
    return room_in_job();
}

uint64_t hr_total_ram(void) { return memory_status().ullTotalPhys; }

/* Windows names a device's node only through its setup library. */
void hr_stay_beside(const char *root, const char *pci_address, size_t least) {
    (void)root, (void)pci_address, (void)least;
}
