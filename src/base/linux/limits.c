#include "base/os_limits.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/linux/affinity.h"
#include "base/os_memory.h"
#include "base/text.h"

enum { TEXT_SIZE = 8192 };

static bool read_text(const char *folder, const char *name, char text[TEXT_SIZE]) {
    char path[PATH_MAX];
    int length = snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = length > 0 && (size_t)length < sizeof path ? fopen(path, "re") : NULL;

    if (!file) return false;
    text[fread(text, 1, TEXT_SIZE - 1, file)] = '\0';
    (void)fclose(file);
    return true;
}

/* The number after `label` at the start of a line. False for "max" and "-1", which mean no limit. */
static bool number_after(const char *text, const char *label, uint64_t *out) {
    const char *at = strstr(text, label);

    while (at && at != text && at[-1] != '\n') at = strstr(at + 1, label);
    if (!at) return false;
    at += strlen(label);
    at += strspn(at, " ");
    return hr_take_number(&at, out);
}

static bool read_number(const char *folder, const char *name, const char *label, uint64_t *out) {
    char text[TEXT_SIZE];

    return read_text(folder, name, text) && number_after(text, label, out);
}

static uint64_t cpu_limit(const char *group) {
    char text[TEXT_SIZE];
    uint64_t quota = 0;
    uint64_t period = 0;
    bool limited;

    if (read_text(group, "cpu.max", text)) {
        limited = number_after(text, "", &quota) && number_after(text + strcspn(text, " "), "", &period);
    } else {
        limited =
            read_number(group, "cpu.cfs_quota_us", "", &quota) && read_number(group, "cpu.cfs_period_us", "", &period);
    }
    return limited && period > 0 ? hr_divide_up(quota, period) : UINT64_MAX;
}

static uint64_t number_or(const char *folder, const char *name, const char *label, uint64_t otherwise) {
    uint64_t number = 0;

    return read_number(folder, name, label, &number) ? number : otherwise;
}

static uint64_t less(uint64_t limit, uint64_t used) { return limit - hr_min(used, limit); }

/* What the kernel cannot drop: private and shared memory, tmpfs included. Version 1 has only the "total_" lines. */
static uint64_t less_held(uint64_t limit, const char *group, bool version_1) {
    if (limit == UINT64_MAX) return limit;
    return less(less(limit, number_or(group, "memory.stat", version_1 ? "total_rss " : "anon ", 0)),
                number_or(group, "memory.stat", version_1 ? "total_shmem " : "shmem ", 0));
}

/* Above memory.high a process is not killed, but is throttled until it all but stops. */
static uint64_t ram_room(const char *group) {
    uint64_t limit = 0;

    if (read_number(group, "memory.limit_in_bytes", "", &limit)) return less_held(limit, group, true);
    limit = hr_min(number_or(group, "memory.max", "", UINT64_MAX), number_or(group, "memory.high", "", UINT64_MAX));
    return less_held(limit, group, false);
}

/* Version 2 limits swap alone, and version 1 the sum of RAM and swap. */
static uint64_t swap_room(const char *group) {
    return less(number_or(group, "memory.swap.max", "", UINT64_MAX), number_or(group, "memory.swap.current", "", 0));
}

static uint64_t joint_room(const char *group) {
    return less(less_held(number_or(group, "memory.memsw.limit_in_bytes", "", UINT64_MAX), group, true),
                number_or(group, "memory.stat", "total_swap ", 0));
}

static bool lists(const char *names, const char *name) {
    for (const char *at = names; *at; at += strspn(at, ",")) {
        hr_text each = {at, strcspn(at, ",")};

        if (hr_text_is(each, name)) return true;
        at += each.size;
    }
    return false;
}

/* The least that `measure` gives for the process's control groups and their ancestors, in versions 1 and 2. */
static uint64_t tightest(const char *root, const char *controller, uint64_t (*measure)(const char *group)) {
    char text[TEXT_SIZE];
    char *rest = NULL;
    uint64_t least = UINT64_MAX;

    if (!read_text(root, "proc/self/cgroup", text)) return least;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;

        if (!group) continue;
        *group++ = '\0';
        if (*controllers && !lists(controllers, controller)) continue;
        for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
            char folder[PATH_MAX];

            *end = '\0';
            int length = snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
            if (length > 0 && (size_t)length < sizeof folder) least = hr_min(least, measure(folder));
        }
    }
    return least;
}

size_t hr_usable_cpus(const char *root) {
    hr_cpu_mask mask;
    long allowed = hr_given_cpus(&mask) ? CPU_COUNT_S(sizeof mask, mask.sets) : sysconf(_SC_NPROCESSORS_ONLN);

    return allowed < 1 ? 1 : hr_clamp(tightest(root, "cpu", cpu_limit), 1, (size_t)allowed);
}

void hr_stay_beside(const char *root, const char *pci_address, size_t least) {
    char name[128];
    char text[TEXT_SIZE];
    hr_cpu_mask beside = {0};
    hr_cpu_mask own;

    (void)snprintf(name, sizeof name, "sys/bus/pci/devices/%s/local_cpulist", pci_address);
    if (!read_text(root, name, text) || sched_getaffinity(0, sizeof own, own.sets) != 0) return;
    /* Such as "0-15,32-47". */
    for (char *at = text; *at >= '0' && *at <= '9'; at += *at == ',') {
        size_t cpu = strtoul(at, &at, 10);
        size_t last = *at == '-' ? strtoul(at + 1, &at, 10) : cpu;

        for (; cpu <= last && cpu < sizeof beside * CHAR_BIT; cpu++) CPU_SET_S(cpu, sizeof beside, beside.sets);
    }
    CPU_AND_S(sizeof own, beside.sets, beside.sets, own.sets);
    if ((size_t)CPU_COUNT_S(sizeof beside, beside.sets) >= least)
        (void)sched_setaffinity(0, sizeof beside, beside.sets);
}

static uint64_t meminfo(const char *root, const char *label, uint64_t otherwise) {
    uint64_t bytes = 0;

    return read_number(root, "proc/meminfo", label, &bytes) && hr_multiply(bytes, HR_KIB, &bytes) ? bytes : otherwise;
}

uint64_t hr_available_ram(const char *root) {
    return hr_min(meminfo(root, "MemAvailable:", hr_total_ram()), tightest(root, "memory", ram_room));
}

/* MemAvailable would refuse loads that fit: it leaves out caches that shrink on demand, such as that of ZFS. */
uint64_t hr_memory_ceiling(const char *root) {
    uint64_t ram = less(less(meminfo(root, "MemTotal:", hr_total_ram()), meminfo(root, "AnonPages:", 0)),
                        meminfo(root, "Shmem:", 0));
    uint64_t swap = meminfo(root, "SwapFree:", 0);

    ram = hr_min(ram, tightest(root, "memory", ram_room));
    if (swap == 0) return ram;
    return hr_min(ram + hr_min(swap, tightest(root, "memory", swap_room)), tightest(root, "memory", joint_room));
}

uint64_t hr_total_ram(void) {
    long pages = sysconf(_SC_PHYS_PAGES);

    return pages > 0 ? (uint64_t)pages * hr_page_size() : 0;
}
