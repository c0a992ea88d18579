#include "measure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

double now(void) {
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

void add_sample(samples *set, double seconds) {
    require(set->count < MOST_SAMPLES, "too many samples");
    set->seconds[set->count++] = seconds;
}

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left;
    double b = *(const double *)right;

    return (a > b) - (a < b);
}

double median(samples *set) {
    qsort(set->seconds, set->count, sizeof *set->seconds, ascending);
    return (set->seconds[(set->count - 1) / 2] + set->seconds[set->count / 2]) / 2;
}

void print_samples(const char *label, samples *set, size_t bytes) {
    double middle = median(set);
    double unit = middle < 1e-2 ? 1e6 : 1e3;

    printf("  %-44s %8.2f %s (%.2f to %.2f, n=%zu)", label, middle * unit, middle < 1e-2 ? "us" : "ms",
           set->seconds[set->count / 10] * unit, set->seconds[set->count - 1 - set->count / 10] * unit, set->count);
    if (bytes > 0) printf(" %6.2f GB/s", (double)bytes / middle / 1e9);
    printf("\n");
    (void)fflush(stdout);
}

size_t whose_turn(size_t step, size_t count) { return step / count % 2 == 0 ? step % count : count - 1 - step % count; }

void require(bool condition, const char *what) {
    if (condition) return;
    (void)fprintf(stderr, "benchmark failed: %s\n", what);
    exit(1);
}

void require_ok(hr_status status) { require(status == HR_OK, hr_last_error()); }

void fill_bytes(void *to, size_t size, uint64_t seed, uint64_t offset) {
    for (size_t at = 0; at < size;) {
        size_t skip = (offset + at) % 8;
        uint64_t word = ((offset + at) / 8 + 1 + (seed << 40)) * 0x9E3779B97F4A7C15U;

        word ^= word >> 29;
        if (skip == 0 && size - at >= 8) {
            memcpy((char *)to + at, &word, 8);
            at += 8;
        } else {
            ((char *)to)[at++] = ((const char *)&word)[skip];
        }
    }
}

void require_bytes(const void *data, size_t size, uint64_t seed, uint64_t offset) {
    char expected[16 * KIB];

    for (size_t at = 0; at < size; at += sizeof expected) {
        size_t length = size - at < sizeof expected ? size - at : sizeof expected;

        fill_bytes(expected, length, seed, offset + at);
        require(memcmp((const char *)data + at, expected, length) == 0, "wrong bytes arrived");
    }
}

void write_bytes(int descriptor, uint64_t size) {
    static char block[4 * MIB];

    for (uint64_t at = 0; at < size; at += sizeof block) {
        size_t length = size - at < sizeof block ? size - at : sizeof block;

        fill_bytes(block, length, 0, at);
        require(write(descriptor, block, length) == (ssize_t)length, "cannot write the file");
    }
}

void print_hardware(hr_device *device) {
    const char *product = hr_device_describe(device)->product;
    char line[256] = "";
    FILE *cpus = fopen("/proc/cpuinfo", "r");

    require(!strstr(product, "simulated") || getenv("BENCH_DRY_RUN"), "a simulated device has no speed");
    while (cpus && fgets(line, sizeof line, cpus) && strncmp(line, "model name", 10) != 0) line[0] = '\0';
    if (cpus) (void)fclose(cpus);
    printf("%s; %ld CPUs%s", product, sysconf(_SC_NPROCESSORS_ONLN), strchr(line, ':') ? strchr(line, ':') : "\n");
    (void)fflush(stdout);
}

double measure_link(hr_device *device, hr_direction direction) {
    hr_pinned *pinned = NULL;
    hr_buffer *buffer = NULL;
    samples times = {0};

    require_ok(hr_pinned_create(device, GIB, &pinned));
    require_ok(hr_buffer_create(device, GIB, &buffer));
    void *host = hr_pinned_data(pinned);
    hr_span span = hr_buffer_span(buffer);
    fill_bytes(host, GIB, 1, 0);
    require_ok(hr_upload(span, host, GIB));
    for (int i = 0; i < 6; i++) {
        double start = now();

        require_ok(direction == HR_UPLOAD ? hr_upload(span, host, GIB) : hr_download(host, span, GIB));
        add_sample(&times, now() - start);
    }
    memset(host, 0, GIB);
    require_ok(hr_download(host, span, GIB));
    require_bytes(host, GIB, 1, 0);
    print_samples(direction == HR_UPLOAD ? "the link: 1 GiB pinned, up" : "the link: 1 GiB pinned, down", &times, GIB);
    hr_buffer_destroy(buffer);
    hr_pinned_destroy(pinned);
    return (double)GIB / median(&times);
}
