/* One buffer on the device under test, and what it should hold. */
#include "arena.h"

#include <stdlib.h>

enum { CAPACITY = 4 << 20, GUARD = 2 * HR_ALIGNMENT };

const char *device_name;

arena *arena_open(void) {
    /* With one multiprocessor to fill, small images get the tall bands that large ones do. */
    hr_settings settings = {.struct_size = sizeof settings, .multiprocessors = 1};
    arena *memory = calloc(1, sizeof *memory);

    assert_non_null(memory);
    memory->expected = malloc(CAPACITY);
    assert_non_null(memory->expected);
    assert_ok(hr_device_open(device_name, &settings, &memory->device));
    assert_ok(hr_stream_create(memory->device, &memory->stream));
    assert_ok(hr_buffer_create(memory->device, CAPACITY, &memory->buffer));
    return memory;
}

void arena_close(arena *memory) {
    if (!memory) return;
    hr_stream_destroy(memory->stream);
    hr_buffer_destroy(memory->buffer);
    hr_device_close(memory->device);
    free(memory->expected);
    free(memory);
}

int arena_set_up(void **state) {
    *state = arena_open();
    return 0;
}

int arena_tear_down(void **state) {
    arena_close(*state);
    return 0;
}

void arena_clear(arena *memory) { memory->size = 0; }

hr_span arena_take(arena *memory, size_t offset, size_t size) {
    static uint64_t seed;
    size_t start = memory->size + GUARD + offset, end = (start + size + GUARD) / HR_ALIGNMENT * HR_ALIGNMENT;
    hr_span span;

    assert_true(end <= CAPACITY);
    assert_ok(hr_span_slice(hr_buffer_span(memory->buffer), start, size, &span));
    fill_pattern(memory->expected + memory->size, end - memory->size, ++seed, 0);
    memory->size = end;
    return span;
}

void arena_upload(const arena *memory) {
    assert_ok(hr_upload(hr_buffer_span(memory->buffer), memory->expected, memory->size));
}

unsigned char *arena_expected(const arena *memory, hr_span span) {
    return memory->expected + ((char *)span.address - (char *)hr_buffer_span(memory->buffer).address);
}

bool arena_matches(const arena *memory) {
    static unsigned char got[CAPACITY];

    assert_ok(hr_stream_synchronize(memory->stream));
    assert_ok(hr_download(got, hr_buffer_span(memory->buffer), memory->size));
    return memcmp(got, memory->expected, memory->size) == 0;
}

size_t size_of(hr_dtype dtype) {
    return dtype == HR_DTYPE_U8 ? 1 : dtype == HR_DTYPE_F32 ? 4 : dtype == HR_DTYPE_F64 ? 8 : 2;
}
