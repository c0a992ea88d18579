/* What the C benchmarks share: a clock, medians, seeded bytes, and stopping on any failure. */
#ifndef HR_BENCH_MEASURE_H
#define HR_BENCH_MEASURE_H

#include "headrace/headrace.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

enum { MOST_SAMPLES = 4096 };

typedef struct samples {
    size_t count;
    double seconds[MOST_SAMPLES];
} samples;

double now(void);
void add_sample(samples *set, double seconds);
double median(samples *set);

/* Prints the median, and as the spread the 10th and 90th percentiles, as times and as a rate. */
void print_samples(const char *label, samples *set, size_t bytes);

/* Which of `count` contenders runs at `step`: A B C C B A A B C and so on. */
size_t whose_turn(size_t step, size_t count);

void require(bool condition, const char *what);
void require_ok(hr_status status);

/* Bytes `offset` to `offset + size` of an endless stream that `seed` picks. */
void fill_bytes(void *to, size_t size, uint64_t seed, uint64_t offset);
void require_bytes(const void *data, size_t size, uint64_t seed, uint64_t offset);

/* Appends `size` bytes of seed 0's stream to a file. */
void write_bytes(int descriptor, uint64_t size);

/* Refuses a simulated device, whose timings mean nothing, unless BENCH_DRY_RUN is set. */
void print_hardware(hr_device *device);

/* Pinned copies of 1 GiB, in bytes a second. */
double measure_link(hr_device *device, hr_direction direction);

#endif
