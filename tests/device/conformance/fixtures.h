/* Small things that the suites on devices share. All but the copies are for the main thread. */
#ifndef HR_TESTS_FIXTURES_H
#define HR_TESTS_FIXTURES_H

#include "device/conformance/engine.h"
#include "support/support.h"

/* Opens the engine's device. It sets `struct_size` itself. */
hr_device *open_device(hr_settings settings);

/* The value in force of a setting such as "HEADRACE_THREADS". */
size_t setting_of(const hr_device *device, const char *name);

hr_memory_usage usage_of(hr_device *device);
hr_buffer *new_buffer(hr_device *device, size_t size);
hr_pinned *new_pinned(hr_device *device, size_t size);
hr_stream *new_stream(hr_device *device);
hr_span slice_of(hr_span span, size_t offset, size_t size);

/* A safetensors file whose tensor i has sizes[i] bytes of the pattern `seed + i`. With seed 0 the data is a hole. */
test_path write_checkpoint(const char *name, const size_t *sizes, size_t count, uint64_t seed);

/* An upload or a download. It sets the options' `struct_size` itself. */
hr_status copy_bytes(hr_direction direction, hr_span span, void *host, size_t size, hr_copy_options options);
hr_status copy_rows(hr_direction direction, hr_span span, void *host, hr_rows shape, hr_copy_options options);

#endif
