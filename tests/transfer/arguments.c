/* Calls that must be refused before any byte moves, and devices that are absent or full. */
#include "transfer/stand.h"

#define assert_invalid(call, words) assert_fails(call, HR_INVALID_ARGUMENT, words)

static void assert_refused_on_every_route(hr_span span, void *host, hr_rows shape, const char *words) {
    reset_counts();
    for (int route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        assert_invalid(copy_rows(HR_UPLOAD, span, host, shape, (hr_copy_options){.route = (hr_route)route}), words);
        assert_invalid(copy_rows(HR_DOWNLOAD, span, host, shape, (hr_copy_options){.route = (hr_route)route}), words);
    }
    assert_int_equal(sim_count(SIM_COPY), 0);
}

static hr_rows plain(size_t size) { return (hr_rows){size, 1, size, size}; }

static void a_copy_that_leaves_its_span_moves_nothing(void **state) {
    stand self = stand_open(stand_settings());
    hr_span slice;

    (void)state;
    assert_refused_on_every_route(self.span, self.pageable, plain(STAND_SIZE + 1), "do not fit");
    assert_refused_on_every_route(self.span, self.pageable, plain(SIZE_MAX), "do not fit");
    assert_refused_on_every_route(slice_of(self.span, 0, 0), self.pageable, plain(1), "do not fit");
    assert_refused_on_every_route(slice_of(self.span, 0, 27), self.pageable, (hr_rows){8, 3, 8, 10}, "do not fit");
    assert_ok(hr_upload_2d(slice_of(self.span, 0, 28), self.pageable, (hr_rows){8, 3, 8, 10}, NULL));
    assert_invalid(hr_span_slice(self.span, STAND_SIZE, 1, &slice), "leave");
    assert_invalid(hr_span_slice(self.span, 2, SIZE_MAX, &slice), "leave");
    assert_invalid(hr_span_slice(self.span, SIZE_MAX, 2, &slice), "leave");
    stand_close(&self);
}

static void shapes_that_overlap_or_overflow_are_refused(void **state) {
    stand self = stand_open(stand_settings());
    hr_span endless = {.address = self.span.address, .size = SIZE_MAX, .device = self.device};
    void *top = (void *)(UINTPTR_MAX - 3); /* NOLINT(*-int-to-ptr) */

    (void)state;
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){8, 2, 7, 8}, "host pitch");
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){8, 2, 8, 0}, "device pitch");
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){8, 3, SIZE_MAX / 2 + 1, 8}, "overflow");
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){8, 2, 8, SIZE_MAX - 7}, "overflow");
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){2, SIZE_MAX / 2 + 2, 2, 2}, "overflow");
    assert_refused_on_every_route(self.span, self.pageable, (hr_rows){8, 2, SIZE_MAX - 8, 8}, "address space");
    assert_refused_on_every_route(self.span, top, plain(8), "address space");
    assert_refused_on_every_route(endless, self.pageable, plain(8), "address space");
    stand_close(&self);
}

static void a_borrowed_span_that_runs_past_its_memory_moves_nothing(void **state) {
    stand self = stand_open(stand_settings());
    hr_span lent = {.address = engine_allocate(MIB), .size = MIB + 1, .device = self.device};
    const hr_rows shapes[] = {plain(MIB + 1), {1, 3, 2, MIB / 2}};
    bool checkable = !hr_device_describe(self.device)->traits->host_page_tables;
    size_t changed = 0;

    (void)state;
    /* With the host's page tables any address may be valid, so only the driver can tell. */
    for (size_t i = 0; i < COUNT(shapes); i++) {
        for (int route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
            char first = 0;

            if (route == HR_ROUTE_BOUNCE) continue;
            self.pageable[0] = 1;
            assert_true(sim_poke(lent.address, &first, 1));
            assert_invalid(
                copy_rows(HR_UPLOAD, lent, self.pageable, shapes[i], (hr_copy_options){.route = (hr_route)route}), "");
            assert_int_equal(sim_live().pending_operations, 0);
            assert_true(sim_peek(lent.address, &first, 1));
            changed += first != 0;
        }
    }
    engine_free(lent.address);
    stand_close(&self);
    if (checkable) assert_int_equal(changed, 0);
}

static void swapped_host_and_device_addresses_are_refused(void **state) {
    stand self = stand_open(stand_settings());
    hr_span on_host = {.address = self.pageable, .size = STAND_SIZE, .device = self.device};

    (void)state;
    for (size_t size = 1; size <= MIB; size *= MIB) {
        assert_invalid(hr_upload(on_host, self.span.address, size), "");
        assert_invalid(hr_download(self.span.address, on_host, size), "");
        assert_invalid(hr_upload(self.span, self.span.address, size), "");
        assert_invalid(hr_download(self.span.address, self.span, size), "");
    }
    stand_close(&self);
}

static void missing_arguments_and_unknown_options_are_named(void **state) {
    stand self = stand_open(stand_settings());
    hr_route route = HR_ROUTE_AUTO;
    hr_buffer *buffer = self.buffer;
    hr_pinned *pinned = self.pinned;
    hr_stream *stream = self.stream;

    (void)state;
    assert_refused_on_every_route(self.span, NULL, plain(1), "host address");
    assert_refused_on_every_route((hr_span){.size = 1, .device = self.device}, self.pageable, plain(1), "address");
    assert_refused_on_every_route((hr_span){.address = self.span.address, .size = 1}, self.pageable, plain(1),
                                  "device");
    assert_refused_on_every_route((hr_span){0}, NULL, plain(0), "device");
    assert_ok(hr_upload((hr_span){.device = self.device}, NULL, 0));
    assert_invalid(hr_upload_async(self.span, self.pageable, 1, NULL), "stream");
    assert_invalid(hr_upload_with(self.span, self.pageable, 1, &(hr_copy_options){0}), "struct_size");
    assert_invalid(copy_bytes(HR_UPLOAD, self.span, self.pageable, 1, (hr_copy_options){.route = (hr_route)5}),
                   "route");
    assert_invalid(hr_route_for(self.device, (hr_direction)2, 1, false, &route, NULL), "direction");
    assert_invalid(hr_route_for(NULL, HR_UPLOAD, 1, false, &route, NULL), "device");

    assert_invalid(hr_buffer_create(NULL, 1, &buffer), "device");
    assert_invalid(hr_pinned_create(NULL, 1, &pinned), "device");
    assert_invalid(hr_stream_create(NULL, &stream), "device");
    assert_true(!buffer && !pinned && !stream);
    assert_invalid(hr_event_create(self.device, NULL), "out");
    assert_invalid(hr_event_record(NULL, self.stream), "event");
    assert_invalid(hr_stream_wait(NULL, NULL), "stream");
    assert_invalid(hr_device_usage(self.device, &(hr_memory_usage){0}), "struct_size");
    assert_invalid(hr_device_trim(NULL), "device");
    stand_close(&self);
}

static void an_absent_device_is_an_error_and_never_the_cpu(void **state) {
    static const char *const malformed[] = {"", "gpu", "cuda:", "cuda:-1", "hip:0x", "cuda:99999999999", "CPU "};
    bool cuda = engine_device_name()[0] == 'c';
    hr_device *device = NULL;

    (void)state;
    assert_fails(hr_device_open(cuda ? "cuda:2" : "hip:2", NULL, &device), HR_NO_DEVICE, "has 2 devices");
    assert_fails(hr_device_open(cuda ? "hip" : "cuda", NULL, &device), HR_NO_DEVICE,
                 cuda ? "amdhip64" : BY_SYSTEM("libcuda", "nvcuda"));
    assert_fails(hr_device_open("cpu:1", NULL, &device), HR_NO_DEVICE, "cpu:1");
    for (size_t i = 0; i < COUNT(malformed); i++) assert_invalid(hr_device_open(malformed[i], NULL, &device), "cuda:N");
    assert_null(device);
    assert_ok(hr_device_open(NULL, NULL, &device));
    assert_string_equal(hr_device_describe(device)->name, cuda ? "cuda:0" : "hip:0");
    hr_device_close(device);
}

static hr_status load_zeros(hr_device *device, size_t size) {
    test_path path = write_checkpoint("zeros.safetensors", &size, 1, 0);
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;

    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    hr_status status = hr_load(checkpoint, device, NULL, &weights);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
    return status;
}

static void a_model_is_refused_only_when_its_allocation_fails(void **state) {
    hr_device *device = open_device(stand_settings());
    uint64_t total = hr_device_describe(device)->total_memory;
    /* `gb10` reports a small part of what is free, and `strix-halo` more than it has. */
    hr_buffer *most = new_buffer(device, total - 64 * MIB);
    hr_buffer *too_much = NULL;
    hr_pinned *pinned = NULL;
    uint64_t advice = 0;

    (void)state;
    assert_ok(hr_device_free_memory(device, &advice));
    assert_in_range(advice, 0, total);
    if (strcmp(sim_profile_name(), "gb10") == 0) assert_true(advice < MIB);
    assert_ok(load_zeros(device, MIB));
    assert_fails(load_zeros(device, 256 * GIB), HR_OUT_OF_MEMORY, "zeros.safetensors");
    assert_fails(hr_buffer_create(device, SIZE_MAX, &too_much), HR_OUT_OF_MEMORY, "bytes");
    assert_fails(hr_pinned_create(device, SIZE_MAX, &pinned), HR_OUT_OF_MEMORY, "bytes");
    hr_buffer_destroy(most);
    assert_int_equal(usage_of(device).device, 0);
    hr_device_close(device);
}

int run_argument_tests(void) {
    const struct CMUnitTest arguments[] = {
        simulated_test(a_copy_that_leaves_its_span_moves_nothing),
        simulated_test(shapes_that_overlap_or_overflow_are_refused),
        simulated_test(a_borrowed_span_that_runs_past_its_memory_moves_nothing),
        simulated_test(swapped_host_and_device_addresses_are_refused),
        simulated_test(missing_arguments_and_unknown_options_are_named),
        simulated_test(an_absent_device_is_an_error_and_never_the_cpu),
        simulated_test(a_model_is_refused_only_when_its_allocation_fails),
    };

    return cmocka_run_group_tests(arguments, NULL, NULL);
}
