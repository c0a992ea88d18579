/* Blocking copies, plain and strided: sizes, offsets, routes and kinds of memory. */
#include "device/conformance/trial.h"

static void sweep_around(const rig *self, size_t boundary) {
    for (size_t size = boundary - 1; size <= boundary + 1; size++) run_on_every_route(self, (trial){.size = size});
}

/* A bounce has two halves, and a thread two slots, so each is used a second time past these sizes. */
static void sweep_boundaries(hr_settings settings, host_kind host) {
    rig self = rig_open(settings, host, MIB);
    size_t boundaries[] = {1, 4 * KIB, self.chunk / 2, self.chunk, self.threshold, 2 * self.chunk};

    for (size_t i = 0; i < COUNT(boundaries); i++) sweep_around(&self, boundaries[i]);
    rig_close(&self);
}

static void pageable_copies_are_exact_around_every_boundary(void **state) {
    (void)state;
    sweep_boundaries(small_settings(), HOST_PAGEABLE);
}

static void pinned_copies_are_exact_around_every_boundary(void **state) {
    (void)state;
    sweep_boundaries(small_settings(), HOST_PINNED);
}

static void copies_are_exact_in_unified_memory(void **state) {
    hr_settings settings = small_settings();

    (void)state;
    settings.unified_memory = HR_ON;
    sweep_boundaries(settings, HOST_PAGEABLE);
}

static void copies_are_exact_or_refused_without_pinned_memory(void **state) {
    hr_settings settings = small_settings();

    (void)state;
    settings.no_pinned = HR_ON;
    sweep_boundaries(settings, HOST_PAGEABLE);
}

/* Pieces start at 256 KiB and grow from 1 MiB. */
static void copies_are_exact_around_the_default_boundaries(void **state) {
    hr_device *device = open_device((hr_settings){0});
    size_t chunk = setting_of(device, "HEADRACE_CHUNK_SIZE");
    size_t threshold = setting_of(device, "HEADRACE_STAGING_THRESHOLD");
    size_t boundaries[] = {256 * KIB, MIB, threshold, chunk};
    rig self = rig_open((hr_settings){0}, HOST_PAGEABLE, MIB + (threshold > 2 * chunk ? threshold : 2 * chunk));

    (void)state;
    hr_device_close(device);
    for (size_t i = 0; i < COUNT(boundaries); i++) {
        for (size_t size = boundaries[i] - 1; size <= boundaries[i] + 1; size++) {
            run_trial(&self, (trial){HR_UPLOAD, HR_ROUTE_AUTO, .size = size});
            run_trial(&self, (trial){HR_DOWNLOAD, HR_ROUTE_AUTO, .size = size});
            run_trial(&self, (trial){HR_DOWNLOAD, HR_ROUTE_BOUNCE, .size = size});
        }
    }
    run_trial(&self, (trial){HR_DOWNLOAD, HR_ROUTE_BOUNCE, .size = 2 * chunk + 1});
    rig_close(&self);
}

static void copies_are_exact_around_a_window(void **state) {
    rig self = rig_open((hr_settings){0}, HOST_PAGEABLE, HR_WINDOW + 1);
    hr_rows two_windows = {.width = 5, .rows = 3, .host_pitch = HR_WINDOW / 2 - 2, .device_pitch = 7};

    (void)state;
    for (size_t size = HR_WINDOW - 1; size <= HR_WINDOW + 1; size++) {
        run_trial(&self, (trial){HR_UPLOAD, HR_ROUTE_WINDOWED, .size = size, .host_offset = 1});
    }
    run_trial(&self, (trial){HR_UPLOAD, HR_ROUTE_DIRECT, .size = HR_WINDOW + 1});
    run_trial(&self, (trial){HR_UPLOAD, HR_ROUTE_AUTO, .size = HR_WINDOW + 1});
    run_trial(&self, (trial){HR_UPLOAD, HR_ROUTE_AUTO, .shape = two_windows, .strided = true});
    run_trial(&self, (trial){HR_DOWNLOAD, HR_ROUTE_WINDOWED, .size = HR_WINDOW + 1});
    run_trial(&self, (trial){HR_DOWNLOAD, HR_ROUTE_AUTO, .size = HR_WINDOW + 1});
    rig_close(&self);
}

static void sweep_offsets(const rig *self) {
    static const size_t offsets[][2] = {{1, 0}, {0, 1}, {3, 255}, {63, 17}};

    for (size_t i = 0; i < COUNT(offsets); i++) {
        trial what = {.size = 7 + i, .host_offset = offsets[i][0], .device_offset = offsets[i][1]};

        run_on_every_route(self, what);
        what.size += 2 * self->chunk;
        run_on_every_route(self, what);
    }
}

static void odd_offsets_and_tails_are_exact(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 4 * MIB);

    (void)state;
    sweep_offsets(&self);
    run_on_every_route(&self, (trial){.size = 3 * MIB + 4099, .host_offset = 5, .device_offset = 11});
    rig_close(&self);
}

static void memory_from_the_engines_allocator_can_be_borrowed(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);

    (void)state;
    self.span.address = engine_allocate(self.size);
    sweep_offsets(&self);
    engine_free(self.span.address);
    rig_close(&self);
}

static void a_copy_may_fill_its_allocation_to_the_last_byte(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 300 * KIB + 1);

    (void)state;
    for (int route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        uint64_t seed = (uint64_t)route;

        fill_pattern(self.host, self.size, seed, 0);
        if (route == HR_ROUTE_BOUNCE) continue;
        assert_ok(copy_bytes(HR_UPLOAD, self.span, self.host, self.size, (hr_copy_options){.route = (hr_route)route}));
        assert_ok(hr_download(self.mirror, self.span, self.size));
        assert_true(holds_pattern(self.mirror, self.size, seed, 0));
    }
    rig_close(&self);
}

static void sweep_host(host_kind host) {
    rig self = rig_open(small_settings(), host, MIB);

    sweep_around(&self, REGISTERED_PART - GUARD);
    run_on_every_route(&self, (trial){.size = 3 * self.chunk + 5, .host_offset = 3});
    run_on_every_route(&self, (trial){.shape = {1000, 100, 1500, 1024}, .strided = true});
    rig_close(&self);
}

static void memory_that_the_engine_pinned_can_be_the_host_side(void **state) {
    (void)state;
    sweep_host(HOST_ENGINE_PINNED);
    sweep_host(HOST_REGISTERED);
}

static void partly_registered_memory_can_be_the_host_side(void **state) {
    (void)state;
    sweep_host(HOST_REGISTERED_TAIL);
    sweep_host(HOST_REGISTERED_HEAD);
}

static void sweep_shapes(hr_settings settings, host_kind host) {
    rig self = rig_open(settings, host, 2 * MIB);
    size_t chunk = self.chunk;
    const hr_rows shapes[] = {
        {0, 5, 8, 8},
        {5, 0, 8, 8},
        {1, 1, 1, 1},
        {1, 300, 3, 2},
        {33, 7, 33, 33},
        {33, 7, 33, 64},
        {33, 7, 65, 33},
        {1000, 300, 1001, 1024},
        {chunk / 4, 9, chunk / 4 + 1, chunk / 4},
        {chunk / 2 + 1, 3, chunk / 2 + 1, chunk / 2 + 2},
        {chunk - 1, 2, chunk, chunk + 1},
        {chunk, 2, chunk + 3, chunk + 256},
        {chunk + 1, 2, chunk + 9, chunk + 2},
        {2 * chunk + 5, 5, 2 * chunk + 6, 2 * chunk + 512},
    };

    for (size_t i = 0; i < COUNT(shapes); i++) {
        run_on_every_route(&self,
                           (trial){.shape = shapes[i], .strided = true, .host_offset = i, .device_offset = i % 3});
    }
    rig_close(&self);
}

static void strided_pageable_copies_leave_the_gaps_alone(void **state) {
    (void)state;
    sweep_shapes(small_settings(), HOST_PAGEABLE);
}

static void strided_pinned_copies_leave_the_gaps_alone(void **state) {
    (void)state;
    sweep_shapes(small_settings(), HOST_PINNED);
}

static void strided_copies_work_in_unified_memory(void **state) {
    hr_settings settings = small_settings();

    (void)state;
    settings.unified_memory = HR_ON;
    rig self = rig_open(settings, HOST_PAGEABLE, MIB);
    run_on_every_route(&self, (trial){.shape = {1000, 300, 1001, 1024}, .strided = true, .device_offset = 1});
    rig_close(&self);
}

static hr_route chosen(const rig *self, hr_direction direction, size_t size, bool pinned) {
    hr_route route = HR_ROUTE_AUTO;

    assert_ok(hr_route_for(self->device, direction, size, pinned, &route, NULL));
    return route;
}

static void the_policy_chooses_the_documented_routes(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_route small_download = self.traits->integrated ? HR_ROUTE_BOUNCE : HR_ROUTE_DIRECT;
    bool stages = engine_has_gpu();

    (void)state;
    assert_int_equal(chosen(&self, HR_UPLOAD, GIB, true), HR_ROUTE_DIRECT);
    assert_int_equal(chosen(&self, HR_DOWNLOAD, GIB, true), HR_ROUTE_DIRECT);
    assert_int_equal(chosen(&self, HR_UPLOAD, self.threshold - 1, false), HR_ROUTE_DIRECT);
    assert_int_equal(chosen(&self, HR_DOWNLOAD, self.threshold - 1, false), small_download);
    assert_int_equal(chosen(&self, HR_UPLOAD, self.threshold, false), stages ? HR_ROUTE_STAGED : HR_ROUTE_DIRECT);
    assert_int_equal(chosen(&self, HR_DOWNLOAD, self.threshold, false), stages ? HR_ROUTE_STAGED : small_download);
    rig_close(&self);

    self = rig_open((hr_settings){.no_pinned = HR_ON}, HOST_PAGEABLE, 0);
    assert_int_equal(chosen(&self, HR_UPLOAD, HR_WINDOW, false), HR_ROUTE_DIRECT);
    assert_int_equal(chosen(&self, HR_UPLOAD, HR_WINDOW + 1, false), HR_ROUTE_WINDOWED);
    rig_close(&self);
}

static void buffers_are_aligned_and_counted(void **state) {
    static const size_t sizes[] = {0, 1, 255, 257, 2 * MIB + 1};
    hr_device *device = open_device((hr_settings){0});

    (void)state;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        hr_buffer *buffer = new_buffer(device, sizes[i]);
        hr_pinned *pinned = new_pinned(device, sizes[i]);

        assert_int_equal(hr_buffer_span(buffer).size, sizes[i]);
        assert_int_equal((uintptr_t)hr_buffer_span(buffer).address % HR_ALIGNMENT, 0);
        assert_int_equal(usage_of(device).device, sizes[i]);
        assert_int_equal(usage_of(device).pinned, sizes[i]);
        assert_ok(hr_upload(hr_buffer_span(buffer), hr_pinned_data(pinned), sizes[i]));
        hr_pinned_destroy(pinned);
        hr_buffer_destroy(buffer);
    }
    assert_int_equal(usage_of(device).device_peak, 2 * MIB + 1);
    hr_device_close(device);
}

int run_copy_tests(void) {
    const struct CMUnitTest copies[] = {
        cmocka_unit_test(buffers_are_aligned_and_counted),
        cmocka_unit_test(the_policy_chooses_the_documented_routes),
        cmocka_unit_test(pageable_copies_are_exact_around_every_boundary),
        cmocka_unit_test(pinned_copies_are_exact_around_every_boundary),
        cmocka_unit_test(copies_are_exact_in_unified_memory),
        cmocka_unit_test(copies_are_exact_or_refused_without_pinned_memory),
        cmocka_unit_test(copies_are_exact_around_the_default_boundaries),
        cmocka_unit_test(copies_are_exact_around_a_window),
        cmocka_unit_test(odd_offsets_and_tails_are_exact),
        cmocka_unit_test(memory_from_the_engines_allocator_can_be_borrowed),
        cmocka_unit_test(a_copy_may_fill_its_allocation_to_the_last_byte),
        cmocka_unit_test(memory_that_the_engine_pinned_can_be_the_host_side),
        cmocka_unit_test(partly_registered_memory_can_be_the_host_side),
        cmocka_unit_test(strided_pageable_copies_leave_the_gaps_alone),
        cmocka_unit_test(strided_pinned_copies_leave_the_gaps_alone),
        cmocka_unit_test(strided_copies_work_in_unified_memory),
    };

    return cmocka_run_group_tests(copies, NULL, NULL);
}
