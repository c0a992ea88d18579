/* Hazard 1, on `strix-halo`: a pageable source of 20 GiB cannot be pinned for one copy.
 * The bytes are zeros, which the simulator keeps as holes, but for a mark across the edge of each window. */
#include <fcntl.h>
#include <unistd.h>

#include "control.h"
#include "device/conformance/fixtures.h"

enum { OUT_OF_MEMORY = 2, MARK = 64, SEED = 1, SKIPPED = 77 };

static const size_t size = 20 * GIB + 4097;
static const size_t marks = 20 * GIB / HR_WINDOW + 2;
static char *source;

static size_t mark_offset(size_t mark) {
    if (mark == marks - 1) return size - MARK;
    return mark == 0 ? 0 : mark * HR_WINDOW - MARK / 2;
}

static void check_arrival(hr_span span) {
    assert_int_equal(sim_summarize().uploaded_bytes, size);
    assert_in_range(sim_summarize().largest_pageable_source, 0, HR_WINDOW);
    for (size_t i = 0; i < marks; i++) {
        char mark[MARK];

        assert_true(sim_peek((char *)span.address + mark_offset(i), mark, MARK));
        assert_true(holds_pattern(mark, MARK, SEED, mark_offset(i)));
    }
    assert_in_range(peak_resident_bytes(), 1, GIB);
}

static void a_naive_upload_fails_to_pin(void **state) {
    void *address = engine_allocate(size);

    (void)state;
    assert_int_equal(engine_naive_upload(address, source, HR_WINDOW), 0);
    assert_int_equal(engine_naive_upload(address, source, size), OUT_OF_MEMORY);
    engine_free(address);
}

static void upload_with(hr_settings settings, hr_route expected) {
    hr_device *device = open_device(settings);
    hr_buffer *buffer = new_buffer(device, size);
    hr_route taken = HR_ROUTE_AUTO;

    sim_reset();
    assert_ok(copy_bytes(HR_UPLOAD, hr_buffer_span(buffer), source, size, (hr_copy_options){.route_taken = &taken}));
    assert_int_equal(taken, expected);
    check_arrival(hr_buffer_span(buffer));
    hr_buffer_destroy(buffer);
    hr_device_close(device);
}

static void headrace_uploads_it_by_windows(void **state) {
    (void)state;
    upload_with((hr_settings){.no_pinned = HR_ON}, HR_ROUTE_WINDOWED);
}

static void headrace_uploads_it_by_staging(void **state) {
    (void)state;
    upload_with((hr_settings){.threads = 2}, HR_ROUTE_STAGED);
}

static test_path write_marked_checkpoint(void) {
    test_path path = write_checkpoint("model.safetensors", &size, 1, 0);
    int file = open_file(path.text, O_WRONLY);
    size_t data = (size_t)lseek(file, 0, SEEK_END) - size;

    for (size_t i = 0; i < marks; i++) {
        assert_int_equal(pwrite(file, source + mark_offset(i), MARK, (off_t)(data + mark_offset(i))), MARK);
    }
    assert_int_equal(close(file), 0);
    return path;
}

static void headrace_loads_it_from_a_checkpoint(void **state) {
    test_path path = write_marked_checkpoint();
    hr_device *device = open_device((hr_settings){0});
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;
    hr_load_report report = {.struct_size = sizeof report};
    hr_load_options options = {.struct_size = sizeof options, .report = &report};
    hr_span span;

    (void)state;
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    sim_reset();
    assert_ok(hr_load(checkpoint, device, &options, &weights));
    /* Here the page cache is the same RAM as the weights. Only chunks with a mark may have been found in it. */
    if (!is_in_memory(path.text)) assert_in_range(report.bytes_past_cache, size / 4 * 3, size);
    assert_ok(hr_weights_span(weights, 0, &span));
    check_arrival(span);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
    hr_device_close(device);
}

static int make_source(void **state) {
    (void)state;
    source = new_pages(size);
    /* Small pages for the marks; the rest can then be read through the kernel's one huge page of zeros. */
    prefer_huge_pages(source, size, false);
    for (size_t i = 0; i < marks; i++) fill_pattern(source + mark_offset(i), MARK, SEED, mark_offset(i));
    prefer_huge_pages(source, size, true);
    return 0;
}

int main(void) {
    const struct CMUnitTest hazard_1[] = {
        cmocka_unit_test(a_naive_upload_fails_to_pin),
        cmocka_unit_test(headrace_uploads_it_by_windows),
        cmocka_unit_test(headrace_uploads_it_by_staging),
        cmocka_unit_test(headrace_loads_it_from_a_checkpoint),
    };

    if (SANITIZED) {
        print_message("skipped: a sanitizer needs minutes and many GiB of shadow memory to move 20 GiB\n");
        return SKIPPED;
    }
    if (!engine_start("hip:0")) return 1;
    int failed = cmocka_run_group_tests(hazard_1, make_source, NULL);
    engine_stop();
    return failed > 0;
}
