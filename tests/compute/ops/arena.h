/* One buffer on the device under test, and what it should hold. Every byte outside an output is a guard. */
#ifndef HR_TESTS_OPS_ARENA_H
#define HR_TESTS_OPS_ARENA_H

#include "support/support.h"

typedef struct arena {
    hr_device *device;
    hr_stream *stream;
    hr_buffer *buffer;
    unsigned char *expected;
    size_t size; /* the part in use */
} arena;

extern const char *device_name;

arena *arena_open(void);
void arena_close(arena *memory);

/* For a group of cmocka's, whose state is then the arena. */
int arena_set_up(void **state);
int arena_tear_down(void **state);

/* Starts again with no spans. */
void arena_clear(arena *memory);

/* New random bytes that start `offset` past a round address, between guards. arena_upload() sends them. */
hr_span arena_take(arena *memory, size_t offset, size_t size);
void arena_upload(const arena *memory);

/* The bytes that `span` should hold, for the test to read and change. */
unsigned char *arena_expected(const arena *memory, hr_span span);

/* Whether the device holds the expected bytes, in spans and guards alike. */
bool arena_matches(const arena *memory);

size_t size_of(hr_dtype dtype);

int run_elementwise_tests(void);
int run_upsample_tests(void);
int run_refusal_tests(void);

#endif
