#include "device/conformance/fixtures.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

hr_device *open_device(hr_settings settings) {
    hr_device *device = NULL;

    settings.struct_size = sizeof settings;
    assert_ok(hr_device_open(engine_device_name(), &settings, &device));
    return device;
}

size_t setting_of(const hr_device *device, const char *name) {
    const hr_setting_info *setting;

    for (size_t i = 0; (setting = hr_device_setting(device, i)); i++) {
        if (strcmp(setting->name, name) == 0) return setting->value;
    }
    fail_msg("there is no setting %s", name);
    return 0;
}

hr_memory_usage usage_of(hr_device *device) {
    hr_memory_usage usage = {.struct_size = sizeof usage};

    assert_ok(hr_device_usage(device, &usage));
    return usage;
}

hr_buffer *new_buffer(hr_device *device, size_t size) {
    hr_buffer *buffer = NULL;

    assert_ok(hr_buffer_create(device, size, &buffer));
    return buffer;
}

hr_pinned *new_pinned(hr_device *device, size_t size) {
    hr_pinned *pinned = NULL;

    assert_ok(hr_pinned_create(device, size, &pinned));
    return pinned;
}

hr_stream *new_stream(hr_device *device) {
    hr_stream *stream = NULL;

    assert_ok(hr_stream_create(device, &stream));
    return stream;
}

hr_span slice_of(hr_span span, size_t offset, size_t size) {
    hr_span slice;

    assert_ok(hr_span_slice(span, offset, size, &slice));
    return slice;
}

/* Returns the size of the data. */
static size_t write_header(FILE *file, const size_t *sizes, size_t count) {
    uint64_t length = 0;
    size_t end = 0;

    assert_int_equal(fwrite(&length, sizeof length, 1, file), 1);
    for (size_t i = 0; i < count; end += sizes[i++]) {
        (void)fprintf(file, "%c\"t%05zu\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[%zu,%zu]}",
                      i == 0 ? '{' : ',', i, sizes[i], end, end + sizes[i]);
    }
    (void)fputc('}', file);
    length = (uint64_t)ftell(file) - sizeof length;
    assert_int_equal(fflush(file), 0);
    assert_int_equal(pwrite(fileno(file), &length, sizeof length, 0), sizeof length);
    return end;
}

test_path write_checkpoint(const char *name, const size_t *sizes, size_t count, uint64_t seed) {
    test_path path = scratch_path(name);
    FILE *file = fopen(path.text, "wb");

    assert_non_null(file);
    size_t total = write_header(file, sizes, count);
    assert_int_equal(ftruncate(fileno(file), ftell(file) + (off_t)total), 0);
    for (size_t i = 0; i < count && seed != 0; i++) {
        char *data = new_pattern(sizes[i], seed + i);

        assert_int_equal(fwrite(data, 1, sizes[i], file), sizes[i]);
        free(data);
    }
    assert_int_equal(fclose(file), 0);
    return path;
}

hr_status copy_bytes(hr_direction direction, hr_span span, void *host, size_t size, hr_copy_options options) {
    options.struct_size = sizeof options;
    if (direction == HR_UPLOAD) return hr_upload_with(span, host, size, &options);
    return hr_download_with(host, span, size, &options);
}

hr_status copy_rows(hr_direction direction, hr_span span, void *host, hr_rows shape, hr_copy_options options) {
    options.struct_size = sizeof options;
    if (direction == HR_UPLOAD) return hr_upload_2d(span, host, shape, &options);
    return hr_download_2d(host, span, shape, &options);
}
