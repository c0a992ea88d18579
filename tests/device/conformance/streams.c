/* Copies on streams, ours and the engine's, behind work that has not finished. */
#include "device/conformance/trial.h"

static void sweep_stream(const rig *self, hr_stream *stream) {
    for (int asynchronous = 0; asynchronous < 2; asynchronous++) {
        trial what = {.size = self->chunk + 3, .host_offset = 1, .stream = stream, .asynchronous = asynchronous};

        run_on_every_route(self, what);
    }
    run_trial(self, (trial){HR_DOWNLOAD, .size = 0, .stream = stream});
}

static void sweep_native(void *native) {
    for (host_kind host = HOST_PAGEABLE; host <= HOST_PINNED; host++) {
        rig self = rig_open(small_settings(), host, MIB);
        hr_stream *stream = NULL;

        assert_ok(hr_stream_wrap(self.device, native, &stream));
        assert_ptr_equal(hr_stream_native(stream), native);
        sweep_stream(&self, stream);
        hr_stream_destroy(stream);
        rig_close(&self);
    }
}

static void copies_follow_the_work_on_the_engines_streams(void **state) {
    (void)state;
    for (int blocking = 0; blocking < 2; blocking++) {
        void *native = engine_stream_create(blocking);

        sweep_native(native);
        engine_stream_destroy(native);
    }
}

static void copies_follow_the_work_on_the_legacy_stream(void **state) {
    (void)state;
    sweep_native(NULL);
    sweep_native(ENGINE_LEGACY_STREAM);
}

static void copies_follow_the_work_on_the_per_thread_stream(void **state) {
    (void)state;
    sweep_native(ENGINE_PER_THREAD_STREAM);
}

static void strided_copies_follow_the_work_on_a_stream_of_ours(void **state) {
    (void)state;
    for (host_kind host = HOST_PAGEABLE; host <= HOST_PINNED; host++) {
        rig self = rig_open(small_settings(), host, MIB);
        trial what = {.shape = {1000, 300, 1001, 1024}, .strided = true, .stream = new_stream(self.device)};

        run_on_every_route(&self, what);
        what.asynchronous = true;
        run_on_every_route(&self, what);
        hr_stream_destroy(what.stream);
        rig_close(&self);
    }
}

static void asynchronous_copies_run_in_order(void **state) {
    (void)state;
    for (host_kind host = HOST_PAGEABLE; host <= HOST_PINNED; host++) {
        rig self = rig_open(small_settings(), host, 2 * MIB);
        hr_stream *stream = new_stream(self.device);
        size_t sizes[] = {100, 3 * self.chunk, self.chunk};

        fill_pattern(self.host, MIB, 1, 0);
        for (size_t i = 0, at = 0; i < COUNT(sizes); at += sizes[i++]) {
            assert_ok(hr_upload_async(self.span, self.host + at, sizes[i], stream));
            assert_ok(hr_download_async(self.host + MIB + at, self.span, sizes[i], stream));
        }
        assert_ok(hr_stream_synchronize(stream));
        assert_true(holds_pattern(self.host + MIB, sizes[0] + sizes[1] + sizes[2], 1, 0));
        hr_stream_destroy(stream);
        rig_close(&self);
    }
}

/* Queues on `stream` a late write of the pattern `seed`. */
static void write_late(const rig *self, hr_stream *stream, uint64_t seed) {
    fill_pattern(self->mirror, self->size, seed, 0);
    engine_write_late(self->span.address, self->mirror, self->size, hr_stream_native(stream));
}

static void an_event_says_when_the_host_memory_is_ready(void **state) {
    rig self = rig_open(small_settings(), HOST_PINNED, MIB);
    hr_stream *stream = new_stream(self.device);
    hr_event *event = NULL;
    bool done = false;

    (void)state;
    assert_ok(hr_event_create(self.device, &event));
    assert_ok(hr_event_query(event, &done));
    assert_true(done);
    for (uint64_t polls = 0; polls < 2; polls++) {
        write_late(&self, stream, 1 + polls);
        assert_ok(hr_download_async(self.host, self.span, self.size, stream));
        assert_ok(hr_event_record(event, stream));
        if (!polls) assert_ok(hr_event_synchronize(event));
        for (done = !polls; !done;) assert_ok(hr_event_query(event, &done));
        assert_true(holds_pattern(self.host, self.size, 1 + polls, 0));
    }
    hr_event_destroy(event);
    hr_stream_destroy(stream);
    rig_close(&self);
}

static void an_event_orders_two_streams_even_once_destroyed(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);
    hr_stream *first = new_stream(self.device);
    hr_stream *second = new_stream(self.device);
    hr_event *event = NULL;

    (void)state;
    assert_ok(hr_event_create(self.device, &event));
    write_late(&self, first, 3);
    assert_ok(hr_event_record(event, first));
    assert_ok(hr_stream_wait(second, event));
    hr_event_destroy(event);
    assert_ok(copy_bytes(HR_DOWNLOAD, self.span, self.host, self.size, (hr_copy_options){.stream = second}));
    assert_true(holds_pattern(self.host, self.size, 3, 0));
    hr_stream_destroy(first);
    hr_stream_destroy(second);
    rig_close(&self);
}

static void destroying_a_stream_finishes_its_work(void **state) {
    rig self = rig_open(small_settings(), HOST_PINNED, MIB);
    hr_stream *stream = new_stream(self.device);

    (void)state;
    write_late(&self, stream, 4);
    assert_ok(hr_download_async(self.host, self.span, self.size, stream));
    hr_stream_destroy(stream);
    assert_true(holds_pattern(self.host, self.size, 4, 0));
    rig_close(&self);
}

int run_stream_tests(void) {
    const struct CMUnitTest streams[] = {
        cmocka_unit_test(copies_follow_the_work_on_the_engines_streams),
        cmocka_unit_test(copies_follow_the_work_on_the_legacy_stream),
        cmocka_unit_test(copies_follow_the_work_on_the_per_thread_stream),
        cmocka_unit_test(strided_copies_follow_the_work_on_a_stream_of_ours),
        cmocka_unit_test(asynchronous_copies_run_in_order),
        cmocka_unit_test(an_event_says_when_the_host_memory_is_ready),
        cmocka_unit_test(an_event_orders_two_streams_even_once_destroyed),
        cmocka_unit_test(destroying_a_stream_finishes_its_work),
    };

    return cmocka_run_group_tests(streams, NULL, NULL);
}
