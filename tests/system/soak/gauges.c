/* What the process and the device hold while every thread rests, and whether that is flat. */
#include <dirent.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "soak.h"

enum { KIB = 1024 };

/* Our own accounts may not move at all. The others also count the allocator, the driver and the host program. */
static const struct {
    const char *name;
    int64_t unit;
    int64_t allowed;
} gauges[GAUGES] = {
    [RESIDENT] = {"resident KiB", KIB, 64 << 20},
    [HEAP] = {"heap KiB", KIB, 16 << 20},
    [PINNED] = {"pinned KiB", KIB, 0},
    [DESCRIPTORS] = {"descriptors", 1, 8},
    [THREADS] = {"threads", 1, 64}, /* a device starts up to 64 workers, each when it is first needed */
    [DEVICE] = {"device KiB", KIB, 0},
    [DRIVER] = {"driver KiB", KIB, 64 << 20}, /* all that the driver does not call free */
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
size_t __sanitizer_get_current_allocated_bytes(void);
static const bool sanitized = true;
static size_t heap_in_use(void) { return __sanitizer_get_current_allocated_bytes(); }
#else
static const bool sanitized = false;

/* It also returns the arenas' free pages, which would count as resident. */
static size_t heap_in_use(void) {
    malloc_trim(0);
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
#endif

static int64_t count_entries(const char *path) {
    DIR *folder = opendir(path);
    int64_t count = 0;

    if (!folder) abort();
    for (const struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static int64_t resident_bytes(void) {
    FILE *file = fopen("/proc/self/status", "r");
    char line[256];

    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, "VmRSS:", 6) != 0) continue;
        (void)fclose(file);
        return strtoll(line + 6, NULL, 10) * KIB;
    }
    abort();
}

void print_gauge_names(void) {
    for (size_t i = 0; i < GAUGES; i++) printf(" %12s", gauges[i].name);
    printf("\n");
}

/* A worker may still be freeing an ended thread's bounce. One that stays for seconds is counted. */
static hr_status trim_and_settle(hr_device *device, hr_memory_usage *usage) {
    static uint64_t last_pinned = UINT64_MAX;
    hr_status status = hr_device_trim(device);

    for (int tries = 0; status == HR_OK && tries < 2000; tries++) {
        status = hr_device_usage(device, usage);
        if (usage->pinned <= last_pinned) break;
        usleep(1000);
    }
    last_pinned = usage->pinned;
    return status;
}

hr_status take_sample(hr_device *device, sample *out) {
    hr_memory_usage usage = {.struct_size = sizeof usage};
    uint64_t free_bytes = 0;
    hr_status status = trim_and_settle(device, &usage);

    if (status == HR_OK) status = hr_device_free_memory(device, &free_bytes);
    out->of[HEAP] = (int64_t)heap_in_use();
    out->of[RESIDENT] = resident_bytes();
    out->of[PINNED] = (int64_t)usage.pinned;
    out->of[DESCRIPTORS] = count_entries("/proc/self/fd");
    out->of[THREADS] = count_entries("/proc/self/task");
    out->of[DEVICE] = (int64_t)usage.device;
    out->of[DRIVER] = (int64_t)hr_device_describe(device)->total_memory - (int64_t)free_bytes;
    for (size_t i = 0; i < GAUGES; i++) printf(" %12" PRId64, out->of[i] / gauges[i].unit);
    printf("\n");
    return status;
}

static const char *reason_to_skip(hr_device *device, size_t gauge, bool under_tool) {
    const hr_traits *traits = hr_device_describe(device)->traits;

    if (gauge == DRIVER && (traits->integrated || traits->host_addressable)) return "the device shares the host's RAM";
    if (gauge == RESIDENT && sanitized) return "the sanitizer keeps freed memory";
    return under_tool && gauges[gauge].allowed > 0 ? "it counts the tool too" : NULL;
}

bool judge_samples(hr_device *device, const sample *samples, size_t count, bool under_tool) {
    bool flat = true;

    for (size_t gauge = 0; gauge < GAUGES; gauge++) {
        const char *skipped = reason_to_skip(device, gauge, under_tool);
        int64_t unit = gauges[gauge].unit, growth = 0;

        for (size_t i = 1; i < count; i++) {
            int64_t over = samples[i].of[gauge] - samples[0].of[gauge];

            if (over > growth) growth = over;
        }
        bool grew = !skipped && growth > gauges[gauge].allowed;
        printf("%-14s %s: at most %" PRId64 " over the end of warm-up", gauges[gauge].name,
               skipped ? "not judged"
               : grew  ? "GREW"
                       : "flat",
               growth / unit);
        if (skipped) printf(", but %s\n", skipped);
        if (!skipped) printf(", and %" PRId64 " is allowed\n", gauges[gauge].allowed / unit);
        flat &= !grew;
    }
    return flat;
}
