/* What a call waits for though it is not told to, and when it has finished with the host's memory. */
#include "device/conformance/trial.h"

enum { SMALL = 4096, SEED = 70, NEXT_SEED = 71 };

static void copies_with_no_stream_follow_the_default_stream_and_the_blocking_ones(void **state) {
    void *natives[] = {NULL, ENGINE_PER_THREAD_STREAM, engine_stream_create(true)};

    (void)state;
    for (host_kind host = HOST_PAGEABLE; host <= HOST_PINNED; host++) {
        rig self = rig_open(small_settings(), host, MIB);

        for (size_t i = 0; i < COUNT(natives); i++) {
            run_on_every_route(&self, (trial){.size = SMALL, .behind = &natives[i]});
            run_on_every_route(&self, (trial){.shape = {100, 3, 101, 128}, .strided = true, .behind = &natives[i]});
        }
        rig_close(&self);
    }
    engine_stream_destroy(natives[2]);
}

static void copies_on_a_blocking_stream_and_on_the_default_one_follow_each_other(void **state) {
    void *natives[] = {NULL, engine_stream_create(true)};
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);

    (void)state;
    for (size_t i = 0; i < COUNT(natives); i++) {
        trial what = {.size = SMALL, .behind = &natives[1 - i]};

        assert_ok(hr_stream_wrap(self.device, natives[i], &what.stream));
        run_on_every_route(&self, what);
        hr_stream_destroy(what.stream);
    }
    rig_close(&self);
    engine_stream_destroy(natives[1]);
}

static void write_late(const rig *self, size_t size, uint64_t seed, void *native) {
    fill_pattern(self->mirror, size, seed, 0);
    engine_write_late(self->span.address, self->mirror, size, native);
}

/* While a blocking stream captures, the default stream may not be touched, though earlier work is still on it. */
static void a_copy_with_no_stream_keeps_its_order_and_spoils_no_capture(void **state) {
    (void)state;
    if (!engine_has_gpu()) skip_because("the CPU device has no default stream");
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);

    for (uint64_t round = 0; round < 4; round++) {
        void *captured = engine_stream_create(round % 2);
        size_t size = round < 2 ? SMALL : MIB;

        write_late(&self, size, SEED + round, NULL);
        engine_begin_capture(captured);
        hr_status status = hr_download(self.host, self.span, size);
        assert_int_equal(engine_end_capture(captured), 0);
        assert_ok(status);
        assert_true(holds_pattern(self.host, size, SEED + round, 0));
        engine_stream_destroy(captured);
    }
    rig_close(&self);
}

static void a_save_with_no_stream_follows_the_default_stream(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);
    const uint64_t shape[] = {SMALL};
    const hr_named_tensor tensor = {
        .name = {"bytes", 5}, .dtype = HR_DTYPE_U8, .rank = 1, .shape = shape, .span = slice_of(self.span, 0, SMALL)};
    uint64_t size = 0;

    (void)state;
    assert_ok(hr_save_size(&tensor, 1, NULL, &size));
    for (uint64_t seed = SEED; seed <= NEXT_SEED; seed++) { /* the second finds its slots pinned, and is quick */
        write_late(&self, SMALL, seed, NULL);
        assert_ok(hr_save_to_memory(self.host, size, &tensor, 1, NULL));
        assert_true(holds_pattern(self.host + size - SMALL, SMALL, seed, 0));
    }
    rig_close(&self);
}

static void check_source_is_taken(const rig *self, hr_stream *stream, hr_rows shape) {
    size_t extent = shape.rows * shape.host_pitch;

    write_late(self, extent, NEXT_SEED, hr_stream_native(stream));
    fill_pattern(self->host, extent, SEED, 0);
    assert_ok(
        copy_rows(HR_UPLOAD, self->span, self->host, shape, (hr_copy_options){.stream = stream, .asynchronous = true}));
    fill_pattern(self->host, extent, NEXT_SEED, 0);
    assert_ok(hr_stream_synchronize(stream));
    engine_read(self->mirror, self->span.address, extent);
    for (size_t at = 0; at < extent; at += shape.host_pitch) {
        assert_true(holds_pattern(self->mirror + at, shape.width, SEED, at));
    }
}

static void an_asynchronous_upload_takes_a_pageable_source_before_it_returns(void **state) {
    const host_kind hosts[] = {HOST_PAGEABLE, HOST_REGISTERED_HEAD, HOST_REGISTERED_TAIL};
    const size_t past_the_part = REGISTERED_PART + SMALL;

    (void)state;
    for (size_t i = 0; i < COUNT(hosts); i++) {
        rig self = rig_open(small_settings(), hosts[i], MIB);
        hr_stream *stream = new_stream(self.device);

        if (hosts[i] == HOST_PAGEABLE) check_source_is_taken(&self, stream, (hr_rows){SMALL, 1, SMALL, SMALL});
        check_source_is_taken(&self, stream, (hr_rows){past_the_part, 1, past_the_part, past_the_part});
        check_source_is_taken(&self, stream, (hr_rows){100, 3, past_the_part, past_the_part});
        check_source_is_taken(&self, stream, (hr_rows){MIB, 1, MIB, MIB});
        hr_stream_destroy(stream);
        rig_close(&self);
    }
}

int run_ordering_tests(void) {
    const struct CMUnitTest ordering[] = {
        cmocka_unit_test(copies_with_no_stream_follow_the_default_stream_and_the_blocking_ones),
        cmocka_unit_test(copies_on_a_blocking_stream_and_on_the_default_one_follow_each_other),
        cmocka_unit_test(a_copy_with_no_stream_keeps_its_order_and_spoils_no_capture),
        cmocka_unit_test(a_save_with_no_stream_follows_the_default_stream),
        cmocka_unit_test(an_asynchronous_upload_takes_a_pageable_source_before_it_returns),
    };

    return cmocka_run_group_tests(ordering, NULL, NULL);
}
