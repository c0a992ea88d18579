/* The engine's own pinned memory, under an integrated device's policy. */
#include "device/conformance/trial.h"

enum { SIZE = 4096, SEED = 90 };

static rig open_integrated(host_kind host) {
    hr_settings settings = small_settings();

    settings.integrated = HR_ON;
    return rig_open(settings, host, 0);
}

static hr_route download(const rig *self, hr_stream *stream, size_t offset) {
    hr_route taken = HR_ROUTE_AUTO;

    fill_pattern(self->mirror, SIZE, SEED + offset, 0);
    engine_write_late(self->span.address, self->mirror, SIZE, hr_stream_native(stream));
    assert_ok(copy_bytes(HR_DOWNLOAD, self->span, self->host + offset, SIZE,
                         (hr_copy_options){.stream = stream, .asynchronous = true, .route_taken = &taken}));
    assert_ok(hr_stream_synchronize(stream));
    assert_true(holds_pattern(self->host + offset, SIZE, SEED + offset, 0));
    return taken;
}

static void a_download_goes_direct_into_the_adopted_range_alone(void **state) {
    rig self = open_integrated(HOST_ENGINE_PINNED);
    hr_stream *stream = new_stream(self.device);
    hr_pinned *adopted = NULL;

    (void)state;
    assert_ok(hr_pinned_adopt(self.device, self.host + 1, SIZE + 1, &adopted));
    assert_ptr_equal(hr_pinned_data(adopted), self.host + 1);
    assert_int_equal(download(&self, stream, 1), HR_ROUTE_DIRECT);
    assert_int_equal(usage_of(self.device).pinned_peak, 0);
    assert_int_equal(download(&self, stream, 0), HR_ROUTE_BOUNCE);
    assert_int_equal(download(&self, stream, 3), HR_ROUTE_BOUNCE);
    hr_pinned_destroy(adopted);
    assert_int_equal(download(&self, stream, 2), HR_ROUTE_BOUNCE);
    hr_stream_destroy(stream);
    rig_close(&self);
}

static void a_download_into_adopted_memory_can_be_captured(void **state) {
    rig self = open_integrated(HOST_ENGINE_PINNED);
    hr_stream *stream = new_stream(self.device);
    hr_pinned *adopted = NULL;
    hr_graph *graph = NULL;

    (void)state;
    assert_ok(hr_capture_begin(stream));
    assert_fails(hr_download_async(self.host, self.span, SIZE, stream), HR_UNSUPPORTED, "hr_pinned_adopt()");
    assert_ok(hr_pinned_adopt(self.device, self.host, self.size, &adopted));
    assert_ok(hr_download_async(self.host, self.span, SIZE, stream));
    assert_ok(hr_capture_end(stream, &graph));
    for (uint64_t seed = SEED; seed < SEED + 2; seed++) {
        fill_pattern(self.mirror, SIZE, seed, 0);
        engine_write(self.span.address, self.mirror, SIZE);
        assert_ok(hr_graph_launch(graph, stream));
        assert_ok(hr_stream_synchronize(stream));
        assert_true(holds_pattern(self.host, SIZE, seed, 0));
    }
    hr_pinned_destroy(adopted);
    assert_fails(hr_graph_launch(graph, stream), HR_INVALID_ARGUMENT, "destroyed");
    hr_graph_destroy(graph);
    hr_stream_destroy(stream);
    rig_close(&self);
}

static void only_pinned_memory_is_adopted_and_only_once(void **state) {
    rig self = open_integrated(HOST_ENGINE_PINNED);
    hr_pinned *ours = new_pinned(self.device, SIZE);
    hr_pinned *adopted = NULL;
    hr_pinned *refused = ours;

    (void)state;
    assert_fails(hr_pinned_adopt(self.device, NULL, 1, &refused), HR_INVALID_ARGUMENT, "host");
    assert_null(refused);
    assert_fails(hr_pinned_adopt(self.device, self.host, 0, &refused), HR_INVALID_ARGUMENT, "no range");
    assert_fails(hr_pinned_adopt(self.device, self.host, SIZE_MAX, &refused), HR_INVALID_ARGUMENT, "no range");
    if (engine_has_gpu()) {
        assert_fails(hr_pinned_adopt(self.device, self.mirror, 1, &refused), HR_INVALID_ARGUMENT, "not within");
        assert_fails(hr_pinned_adopt(self.device, self.span.address, 1, &refused), HR_INVALID_ARGUMENT, "not within");
        assert_fails(hr_pinned_adopt(self.device, self.host, GIB, &refused), HR_INVALID_ARGUMENT, "not within");
    }
    assert_fails(hr_pinned_adopt(self.device, hr_pinned_data(ours), 1, &refused), HR_INVALID_ARGUMENT, "already");
    assert_ok(hr_pinned_adopt(self.device, self.host + 1, SIZE, &adopted));
    assert_fails(hr_pinned_adopt(self.device, self.host, 2, &refused), HR_INVALID_ARGUMENT, "already");
    hr_pinned_destroy(adopted);
    hr_pinned_destroy(ours);
    rig_close(&self);
}

static void a_cuda_device_that_misses_pages_adopts_allocated_memory_but_not_registered(void **state) {
    (void)state;
    if (strncmp(engine_device_name(), "cuda", 4) != 0) skip_because("only CUDA devices miss pages");
    for (host_kind kind = HOST_ENGINE_PINNED; kind <= HOST_REGISTERED; kind++) {
        rig self = rig_open((hr_settings){.misses_pages = HR_ON}, kind, MIB);

        for (size_t offset = 0; offset < MIB; offset += MIB / 2 + 1) {
            hr_pinned *adopted = NULL;
            hr_status status = hr_pinned_adopt(self.device, self.host + offset, SIZE, &adopted);

            assert_int_equal(status, kind == HOST_REGISTERED ? HR_UNSUPPORTED : HR_OK);
            hr_pinned_destroy(adopted);
        }
        rig_close(&self);
    }
}

int run_adoption_tests(void) {
    const struct CMUnitTest adoption[] = {
        cmocka_unit_test(a_download_goes_direct_into_the_adopted_range_alone),
        cmocka_unit_test(a_download_into_adopted_memory_can_be_captured),
        cmocka_unit_test(only_pinned_memory_is_adopted_and_only_once),
        cmocka_unit_test(a_cuda_device_that_misses_pages_adopts_allocated_memory_but_not_registered),
    };

    return cmocka_run_group_tests(adoption, NULL, NULL);
}
