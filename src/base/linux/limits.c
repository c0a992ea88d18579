#include "base/os_limits.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/os_memory.h"

enum { TEXT_SIZE = 8192, MOST_CPUS = 8192 };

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
    if (*at < '0' || *at > '9') return false;
    *out = strtoull(at, NULL, 10);
    return true;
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

static uint64_t memory_room(const char *group) {
    uint64_t limit = 0;
    uint64_t used = 0;

    if (read_number(group, "memory.max", "", &limit)) {
        read_number(group, "memory.stat", "anon ", &used);
    } else if (read_number(group, "memory.limit_in_bytes", "", &limit)) {
        read_number(group, "memory.stat", "total_rss ", &used);
    } else {
        return UINT64_MAX;
    }
    return limit - hr_min(used, limit);
}

static bool lists(const char *names, const char *name) {
    for (const char *at = names; *at; at += strspn(at, ",")) {
        size_t length = strcspn(at, ",");

        if (length == strlen(name) && memcmp(at, name, length) == 0) return true;
        at += length;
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
    cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
    long allowed =
        sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : sysconf(_SC_NPROCESSORS_ONLN);

    return allowed < 1 ? 1 : hr_clamp(tightest(root, "cpu", cpu_limit), 1, (size_t)allowed);
}

uint64_t hr_available_ram(const char *root) {
    uint64_t kibibytes = 0;
    uint64_t available = 0;

    if (!read_number(root, "proc/meminfo", "MemAvailable:", &kibibytes) ||
        !hr_multiply(kibibytes, HR_KIB, &available)) {
        available = hr_total_ram();
    }
    return hr_min(available, tightest(root, "memory", memory_room));
}

uint64_t hr_total_ram(void) {
    long pages = sysconf(_SC_PHYS_PAGES);

    return pages > 0 ? (uint64_t)pages * hr_page_size() : 0;
}
