/* What the tests of loading share: a device with small chunks, a buffer full of guard bytes, and files of a pattern. */
#ifndef HR_TESTS_LOAD_FIXTURE_H
#define HR_TESTS_LOAD_FIXTURE_H

#include <stdio.h>

#include "faults.h"
#include "support/support.h"

#define CHUNK (128 * KIB)
#define ARENA (16 * MIB)
#define GUARD 0xA5

extern const char *device_name;
extern hr_device *device;
extern hr_span arena;

/* The teardown checks that no device memory and no descriptor was left behind. */
#define load_test(function) cmocka_unit_test_setup_teardown(function, open_fixture, close_fixture)
int open_fixture(void **state);
int close_fixture(void **state);

/* Opens the device again with these settings, and the fixture's for the threads and any unset chunk size. */
void reopen_with(hr_settings settings);

bool on_cpu(void);
bool is_simulated(void);
hr_span arena_at(size_t offset, size_t size);

/* The arena's bytes now, until the next call. */
const unsigned char *arena_bytes(void);
void assert_guards(const unsigned char *bytes, size_t size);
void assert_span_holds(hr_span span, uint64_t seed, uint64_t offset);

test_path pattern_file(const char *name, size_t size, uint64_t seed);

/* Ends a safetensors file whose header was written after 8 spare bytes, with `size` bytes of pattern 0. */
void finish_safetensors(FILE *file, size_t size);

hr_memory_usage usage_now(void);

#endif
