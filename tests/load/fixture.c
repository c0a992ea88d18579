#include "fixture.h"

#include "control.h"

#include <stdlib.h>

const char *device_name;
hr_device *device;
hr_span arena;

static hr_buffer *buffer;
static unsigned char mirror[ARENA];
static size_t files_before;

static void close_device(void) {
    hr_buffer_destroy(buffer);
    hr_device_close(device);
    buffer = NULL;
    device = NULL;
}

void reopen_with(hr_settings settings) {
    close_device();
    settings.struct_size = sizeof settings;
    settings.threads = 3;
    if (settings.chunk_size == 0) settings.chunk_size = CHUNK;
    settings.staging_threshold = GIB; /* so that only loads use workers and staging slots */
    assert_ok(hr_device_open(device_name, &settings, &device));
    assert_ok(hr_buffer_create(device, ARENA, &buffer));
    arena = hr_buffer_span(buffer);
    memset(mirror, GUARD, sizeof mirror);
    assert_ok(hr_upload(arena, mirror, sizeof mirror));
}

int open_fixture(void **state) {
    (void)state;
    memset(&faults, 0, sizeof faults);
    reopen_with((hr_settings){0});
    files_before = open_file_count();
    return 0;
}

int close_fixture(void **state) {
    (void)state;
    assert_int_equal(usage_now().device, ARENA);
    assert_int_equal(open_file_count(), files_before);
    close_device();
    return 0;
}

bool on_cpu(void) { return hr_device_describe(device)->kind == HR_DEVICE_CPU; }

bool is_simulated(void) { return sim_live().device_allocations > 0; }

hr_span arena_at(size_t offset, size_t size) {
    hr_span span;

    assert_ok(hr_span_slice(arena, offset, size, &span));
    return span;
}

const unsigned char *arena_bytes(void) {
    assert_ok(hr_download(mirror, arena, sizeof mirror));
    return mirror;
}

void assert_guards(const unsigned char *bytes, size_t size) {
    assert_true(size == 0 || (bytes[0] == GUARD && memcmp(bytes, bytes + 1, size - 1) == 0));
}

void assert_span_holds(hr_span span, uint64_t seed, uint64_t offset) {
    assert_in_range(span.size, 0, sizeof mirror);
    assert_ok(hr_download(mirror, span, span.size));
    assert_true(holds_pattern(mirror, span.size, seed, offset));
}

test_path pattern_file(const char *name, size_t size, uint64_t seed) {
    char *data = new_pattern(size, seed);
    test_path path = write_scratch(name, data, size);

    free(data);
    return path;
}

void finish_safetensors(FILE *file, size_t size) {
    uint64_t header = (uint64_t)ftell(file) - sizeof header;
    char *data = new_pattern(size, 0);

    assert_int_equal(fwrite(data, size, 1, file), 1);
    assert_int_equal(fseek(file, 0, SEEK_SET), 0);
    assert_int_equal(fwrite(&header, sizeof header, 1, file), 1);
    assert_int_equal(fclose(file), 0);
    free(data);
}

hr_memory_usage usage_now(void) {
    hr_memory_usage usage = {.struct_size = sizeof usage};

    assert_ok(hr_device_usage(device, &usage));
    return usage;
}
