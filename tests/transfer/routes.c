/* The driver calls that each route makes. */
#include "transfer/stand.h"

/* Zeros on both sides, which the simulator moves quickly. */
typedef struct large {
    hr_device *device;
    hr_buffer *buffer;
    hr_span span;
    char *host;
} large;

static large open_large(size_t size) {
    large self = {.device = open_device((hr_settings){.threads = 2}), .host = new_pages(size)};

    self.buffer = new_buffer(self.device, size);
    self.span = hr_buffer_span(self.buffer);
    reset_counts();
    return self;
}

static void close_large(large *self) {
    free_pages(self->host, self->span.size);
    hr_buffer_destroy(self->buffer);
    hr_device_close(self->device);
}

static void check_windows(const char *host, size_t size) {
    sim_call calls[4];
    size_t count = sim_record(SIM_COPY, calls, COUNT(calls));

    assert_int_equal(count, (size + HR_WINDOW - 1) / HR_WINDOW);
    for (size_t i = 0; i < count; i++) {
        assert_ptr_equal(calls[i].host, host + i * HR_WINDOW);
        assert_int_equal(calls[i].bytes, i + 1 < count ? HR_WINDOW : size - i * HR_WINDOW);
    }
    reset_counts();
}

static void one_window_is_one_call_and_the_last_window_is_exact(void **state) {
    static const size_t sizes[] = {1, HR_WINDOW, HR_WINDOW + 1};
    large self = open_large(HR_WINDOW + 1);

    (void)state;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        assert_ok(copy_bytes(HR_UPLOAD, self.span, self.host, sizes[i], (hr_copy_options){.route = HR_ROUTE_WINDOWED}));
        check_windows(self.host, sizes[i]);
    }
    close_large(&self);
}

static void a_relayed_upload_sends_each_byte_once_and_reuses_its_slots_safely(void **state) {
    static const hr_settings tried[] = {{.threads = 2},
                                        {.threads = 10, .chunk_size = 192 << 10},
                                        {.threads = 3, .chunk_size = 192 << 10, .no_batches = HR_ON},
                                        {.threads = 3, .chunk_size = 1 << 20, .pinned_limit = 2 << 20},
                                        {.threads = 3, .chunk_size = 40 << 20}};
    const hr_copy_options staged = {.route = HR_ROUTE_STAGED};

    (void)state;
    for (size_t i = 0; i < COUNT(tried); i++) {
        size_t size = 3 * tried[i].chunk_size / 2 + (9 << 20) + 5;
        large self = {.device = open_device(tried[i]), .host = new_pages(size)};
        char *back = new_pages(size);

        self.buffer = new_buffer(self.device, size);
        self.span = hr_buffer_span(self.buffer);
        fill_pattern(self.host, size, 1, 0);
        sim_fail(SIM_COPY, 2, SIM_ONCE);
        assert_int_equal(copy_bytes(HR_UPLOAD, self.span, back, size, staged), HR_DRIVER_ERROR);
        assert_int_equal(sim_live().pending_operations, 0);
        sim_reset();
        assert_ok(copy_bytes(HR_UPLOAD, self.span, self.host, size, staged));
        assert_int_equal(sim_summarize().copying_threads, 1);
        assert_int_equal(sim_summarize().uploaded_bytes, size);
        assert_ok(hr_download(back, self.span, size));
        assert_true(memcmp(back, self.host, size) == 0);
        free_pages(back, size);
        close_large(&self);
    }
}

static void an_upload_that_cannot_pin_goes_on_by_windows(void **state) {
    large self = open_large(HR_WINDOW + 7);
    hr_route taken = HR_ROUTE_AUTO;
    hr_copy_options options = {.stream = new_stream(self.device), .asynchronous = true, .route_taken = &taken};
    char tail[14];

    (void)state;
    fill_pattern(self.host + HR_WINDOW - 7, sizeof tail, 1, 0);
    sim_fail(SIM_PIN, 1, SIM_FROM_THEN_ON);
    assert_ok(copy_bytes(HR_UPLOAD, self.span, self.host, self.span.size, options));
    hr_stream_destroy(options.stream);
    assert_int_equal(taken, HR_ROUTE_WINDOWED);
    assert_true(sim_summarize().injected_failures > 0);
    assert_true(sim_peek((char *)self.span.address + HR_WINDOW - 7, tail, sizeof tail));
    assert_true(holds_pattern(tail, sizeof tail, 1, 0));
    check_windows(self.host, self.span.size);
    close_large(&self);
}

static void a_load_that_cannot_pin_goes_on(void **state) {
    stand self = stand_open(stand_settings());

    (void)state;
    reset_counts();
    sim_fail(SIM_PIN, 1, SIM_FROM_THEN_ON);
    assert_string_equal(attempt(&self, operation_named("load")), "");
    assert_int_equal(sim_summarize().pageable_uploads, sim_summarize().uploads);
    stand_close(&self);
}

static void a_window_covers_the_gaps_of_a_strided_source(void **state) {
    large self = open_large(3 * HR_WINDOW);
    hr_rows shape = {.width = 16, .rows = 9, .host_pitch = HR_WINDOW / 4, .device_pitch = 16};

    (void)state;
    assert_ok(hr_upload_2d(self.span, self.host, shape, NULL));
    assert_int_equal(sim_summarize().uploads, 3);
    assert_int_equal(sim_summarize().largest_pageable_source, 3 * shape.host_pitch + shape.width);
    assert_fails(copy_rows(HR_UPLOAD, self.span, self.host, shape, (hr_copy_options){.route = HR_ROUTE_DIRECT}),
                 HR_UNSUPPORTED, "64 MiB");
    close_large(&self);
}

static void a_window_that_fails_leaves_no_earlier_one_pending(void **state) {
    large self = open_large(2 * HR_WINDOW);
    hr_rows shape = {.width = 16, .rows = 2, .host_pitch = HR_WINDOW, .device_pitch = 16};

    (void)state;
    sim_fail(SIM_COPY, 2, SIM_ONCE);
    assert_fails(hr_upload_2d(self.span, self.host, shape, NULL), HR_DRIVER_ERROR, "16 bytes");
    assert_int_equal(sim_live().pending_operations, 0);
    close_large(&self);
}

static void pinned_memory_takes_one_call_whatever_its_size(void **state) {
    large self = open_large(HR_WINDOW + 1);
    hr_pinned *pinned = new_pinned(self.device, self.span.size);

    (void)state;
    reset_counts();
    assert_ok(hr_upload(self.span, hr_pinned_data(pinned), self.span.size));
    assert_int_equal(sim_count(SIM_COPY), 1);
    assert_int_equal(sim_count(SIM_PIN), 0);
    hr_pinned_destroy(pinned);
    close_large(&self);
}

static void a_small_download_bounces_only_on_an_integrated_device(void **state) {
    stand self = stand_open(stand_settings());
    sim_call call;

    (void)state;
    reset_counts();
    assert_string_equal(attempt(&self, operation_named("small download")), "");
    assert_int_equal(sim_count(SIM_COPY), 1);
    assert_int_equal(sim_record(SIM_COPY, &call, 1), 1);
    assert_int_equal(call.host_side, profile_is_integrated() ? SIM_PINNED : SIM_PAGEABLE);
    assert_int_equal(usage_of(self.device).bounces, profile_is_integrated() ? CHUNK : 0);
    stand_close(&self);
}

static void a_bounce_is_one_slot_whatever_it_carries(void **state) {
    large self = open_large(9 * MIB);

    (void)state;
    assert_ok(copy_bytes(HR_DOWNLOAD, self.span, self.host, 9 * MIB, (hr_copy_options){.route = HR_ROUTE_BOUNCE}));
    assert_int_equal(sim_summarize().downloaded_bytes, 9 * MIB);
    assert_int_equal(sim_summarize().pageable_writes, 0);
    assert_int_equal(usage_of(self.device).pinned_peak, profile_is_integrated() ? 4 * MIB : 2 * MIB);
    close_large(&self);
}

static void a_staged_copy_shows_the_driver_only_pinned_memory(void **state) {
    stand self = stand_open(stand_settings());

    (void)state;
    reset_counts();
    assert_string_equal(attempt(&self, operation_named("staged upload")), "");
    assert_string_equal(attempt(&self, operation_named("staged download")), "");
    sim_summary calls = sim_summarize();
    assert_int_equal(calls.pageable_uploads + calls.pageable_writes, 0);
    assert_int_equal(calls.uploaded_bytes, FOR_TWO);
    assert_int_equal(calls.downloaded_bytes, FOR_TWO);
    stand_close(&self);
}

static void an_asynchronous_pinned_copy_waits_for_nothing(void **state) {
    stand self = stand_open(stand_settings());
    char *host = hr_pinned_data(self.pinned);

    (void)state;
    fill_pattern(host, MIB / 2, 1, 0);
    reset_counts();
    assert_ok(hr_upload_async(self.span, host, MIB / 2, self.stream));
    assert_ok(hr_download_async(host + MIB / 2, self.span, MIB / 2, self.stream));
    assert_int_equal(sim_count(SIM_SYNCHRONIZE), 0);
    assert_int_equal(sim_live().pending_operations, 2);
    assert_ok(hr_stream_synchronize(self.stream));
    assert_true(holds_pattern(host + MIB / 2, MIB / 2, 1, 0));
    stand_close(&self);
}

static void a_pitch_beyond_the_drivers_limit_is_copied_row_by_row(void **state) {
    hr_rows shape = {.width = 8, .rows = 2, .host_pitch = 8, .device_pitch = 2 * GIB + 1};
    large self = open_large(shape.device_pitch + shape.width);

    (void)state;
    fill_pattern(self.host, 16, 1, 0);
    assert_ok(hr_upload_2d(self.span, self.host, shape, NULL));
    assert_true(sim_peek((char *)self.span.address + shape.device_pitch, self.host + 16, 8));
    assert_true(holds_pattern(self.host + 16, 8, 1, 8));
    assert_ok(hr_download_2d(self.host + 32, self.span, shape, NULL));
    assert_true(holds_pattern(self.host + 32, 16, 1, 0));
    close_large(&self);
}

int run_route_tests(void) {
    const struct CMUnitTest routes[] = {
        simulated_test(one_window_is_one_call_and_the_last_window_is_exact),
        simulated_test(a_relayed_upload_sends_each_byte_once_and_reuses_its_slots_safely),
        simulated_test(an_upload_that_cannot_pin_goes_on_by_windows),
        simulated_test(a_load_that_cannot_pin_goes_on),
        simulated_test(a_window_covers_the_gaps_of_a_strided_source),
        simulated_test(a_window_that_fails_leaves_no_earlier_one_pending),
        simulated_test(pinned_memory_takes_one_call_whatever_its_size),
        simulated_test(a_small_download_bounces_only_on_an_integrated_device),
        simulated_test(a_bounce_is_one_slot_whatever_it_carries),
        simulated_test(a_staged_copy_shows_the_driver_only_pinned_memory),
        simulated_test(an_asynchronous_pinned_copy_waits_for_nothing),
        simulated_test(a_pitch_beyond_the_drivers_limit_is_copied_row_by_row),
    };

    return cmocka_run_group_tests(routes, NULL, NULL);
}
