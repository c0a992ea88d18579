/* Living beside an engine: its stalled streams, its captures, its current device and its other devices. */
#include "transfer/stand.h"

static hr_settings few_slots(void) {
    hr_settings settings = stand_settings();

    settings.pinned_limit = 2 * (size_t)CHUNK;
    return settings;
}

static void stall_with_work(const stand *self) {
    sim_stall(hr_stream_native(self->stream));
    engine_queue_fill((char *)self->span.address + STAND_SIZE - 1, 0, 1, hr_stream_native(self->stream));
}

static void a_stalled_stream_blocks_no_unrelated_operation(void **state) {
    stand unrelated = stand_open(few_slots());
    stand stalled[OPERATIONS];
    static task tasks[OPERATIONS];
    unsigned count = 0;
    unsigned blocked = 0;

    (void)state;
    sim_reset();
    for (size_t i = 0; i < OPERATIONS; i++) {
        if (!operations[i].on_stream) continue;
        blocked += !operations[i].load;
        stalled[count] = stand_twin(unrelated.device);
        stall_with_work(&stalled[count]);
        task_start(&tasks[count], &stalled[count], operations[i].name);
        count++;
    }
    assert_true(sim_await_blocked(blocked));
    /* A load polls, so that it can be cancelled. */
    while (sim_count_function("cuEventQuery") + sim_count_function("hipEventQuery") == 0) continue;
    assert_int_equal(usage_of(unrelated.device).staging + usage_of(unrelated.device).bounces, 0);
    assert_string_equal(attempt_all(&unrelated), "");

    for (unsigned i = 0; i < count; i++) assert_false(tasks[i].done);
    sim_release_all();
    for (unsigned i = 0; i < count; i++) task_join(&tasks[i]);
    for (unsigned i = 0; i < count; i++) stand_close_twin(&stalled[i]);
    stand_close(&unrelated);
}

static void an_operation_that_stalls_part_way_blocks_no_other(void **state) {
    hr_settings settings = few_slots();

    (void)state;
    /* A forced bounce on a discrete device is the one copy for which no slot is kept. */
    if (!profile_is_integrated()) settings.pinned_limit = 9 * (size_t)CHUNK;
    for (size_t i = 0; i < OPERATIONS; i++) {
        stand unrelated = stand_open(settings);
        stand stalled = stand_twin(unrelated.device);
        static task other;

        sim_stall_at_copy(1);
        task_start(&other, &stalled, operations[i].name);
        assert_true(sim_await_blocked(1));
        /* A small copy with no stream is itself work on the default stream, which others with none follow. */
        bool holds_default_stream = !operations[i].on_stream && operations[i].size < CHUNK;
        for (size_t j = 0; j < OPERATIONS; j++) {
            operation what = operations[j];

            what.on_stream |= holds_default_stream;
            assert_string_equal(attempt(&unrelated, &what), "");
        }
        assert_false(other.done);
        sim_release_all();
        task_join(&other);
        stand_close_twin(&stalled);
        stand_close(&unrelated);
    }
}

static bool cancel(void *user, uint64_t done, uint64_t total) {
    (void)user, (void)done, (void)total;
    if (sim_count(SIM_COPY) == 0) return true;
    sim_release_all();
    return false;
}

static void a_cancelled_load_leaves_nothing_pending(void **state) {
    stand self = stand_open(stand_settings());
    hr_load_options options = {.struct_size = sizeof options, .progress = cancel};

    (void)state;
    reset_counts();
    sim_stall_at_copy(1);
    assert_fails(hr_load_into(self.checkpoint, self.device, &self.span, &options), HR_CANCELLED, "cancelled");
    assert_int_equal(sim_live().pending_operations, 0);
    stand_close(&self);
}

/* From opening a device to closing it. Returns whether all went well. */
static bool use_everything(const char *name, const hr_checkpoint *checkpoint) {
    hr_settings settings = stand_settings();
    stand self = {.checkpoint = (hr_checkpoint *)checkpoint};
    static char pageable[STAND_SIZE];
    hr_event *event = NULL;
    uint64_t free_bytes = 0;
    bool done = false;

    settings.struct_size = sizeof settings;
    bool well = hr_device_open(name, &settings, &self.device) == HR_OK &&
                hr_buffer_create(self.device, STAND_SIZE, &self.buffer) == HR_OK &&
                hr_pinned_create(self.device, STAND_SIZE, &self.pinned) == HR_OK &&
                hr_stream_create(self.device, &self.stream) == HR_OK && hr_event_create(self.device, &event) == HR_OK;
    self.span = hr_buffer_span(self.buffer);
    self.pageable = pageable;
    well = well && !*attempt_all(&self) && hr_device_trim(self.device) == HR_OK && !*attempt_all(&self) &&
           hr_event_record(event, self.stream) == HR_OK && hr_stream_wait(self.stream, event) == HR_OK &&
           hr_event_query(event, &done) == HR_OK && hr_event_synchronize(event) == HR_OK &&
           hr_device_free_memory(self.device, &free_bytes) == HR_OK;
    hr_event_destroy(event);
    hr_stream_destroy(self.stream);
    hr_pinned_destroy(self.pinned);
    hr_buffer_destroy(self.buffer);
    hr_device_close(self.device);
    return well;
}

static void *use_everything_aside(void *checkpoint) {
    return use_everything(engine_device_name(), checkpoint) ? checkpoint : NULL;
}

static void nothing_spoils_a_global_capture(void **state) {
    stand self = stand_open(stand_settings());

    (void)state;
    for (int blocking = 0; blocking < 2; blocking++) {
        void *captured = engine_stream_create(blocking);
        void *result = NULL;
        pthread_t thread;
        static task ending;

        engine_begin_capture(captured);
        assert_int_equal(pthread_create(&thread, NULL, use_everything_aside, self.checkpoint), 0);
        assert_int_equal(pthread_join(thread, &result), 0);
        assert_non_null(result);
        task_start(&ending, &self, "bounced download");
        task_join(&ending);
        assert_true(use_everything(engine_device_name(), self.checkpoint));
        assert_int_equal(engine_end_capture(captured), 0);
        engine_stream_destroy(captured);
    }
    stand_close(&self);
}

static void what_cannot_be_captured_is_refused_with_the_capture_intact(void **state) {
    stand self = stand_open(stand_settings());
    char *pinned = hr_pinned_data(self.pinned);
    hr_copy_options staged = {.stream = self.stream, .asynchronous = true, .route = HR_ROUTE_STAGED};

    (void)state;
    engine_begin_capture(hr_stream_native(self.stream));
    reset_counts();
    for (size_t i = 0; i < OPERATIONS; i++) {
        operation what = operations[i];

        what.on_stream = true;
        if (!what.pinned || !what.asynchronous) assert_fails(perform(&self, &what), HR_UNSUPPORTED, "capture");
    }
    assert_fails(hr_upload_async(self.span, self.pageable, 1, self.stream), HR_UNSUPPORTED, "hr_pinned_create()");
    assert_fails(copy_bytes(HR_UPLOAD, self.span, pinned, 1, staged), HR_UNSUPPORTED, "capture");
    assert_fails(hr_stream_synchronize(self.stream), HR_UNSUPPORTED, "capture");
    assert_int_equal(sim_count(SIM_COPY), 0);
    assert_int_equal(engine_end_capture(hr_stream_native(self.stream)), 0);
    stand_close(&self);
}

static void asynchronous_pinned_copies_are_captured_and_not_run(void **state) {
    stand self = stand_open(stand_settings());
    char *pinned = hr_pinned_data(self.pinned);
    hr_copy_options options = {.stream = self.stream, .asynchronous = true};

    (void)state;
    fill_pattern(pinned, MIB, 1, 0);
    engine_begin_capture(hr_stream_native(self.stream));
    reset_counts();
    assert_ok(hr_download_async(pinned, self.span, MIB, self.stream));
    assert_ok(hr_upload_async(self.span, pinned, 1, self.stream));
    assert_ok(copy_rows(HR_DOWNLOAD, self.span, pinned, (hr_rows){3, 4, 5, 6}, options));
    assert_int_equal(sim_count(SIM_COPY), 3);
    assert_int_equal(engine_end_capture(hr_stream_native(self.stream)), 0);
    assert_ok(hr_stream_synchronize(self.stream));
    assert_true(holds_pattern(pinned, MIB, 1, 0));
    stand_close(&self);
}

/* Any use of the legacy stream would spoil the capture of a blocking stream. */
static void the_legacy_stream_is_refused_while_a_blocking_stream_captures(void **state) {
    stand self = stand_open(stand_settings());
    void *captured = engine_stream_create(true);
    hr_stream *legacy = NULL;
    hr_event *event = NULL;

    (void)state;
    assert_ok(hr_stream_wrap(self.device, NULL, &legacy));
    assert_ok(hr_event_create(self.device, &event));
    assert_ok(hr_event_record(event, self.stream));
    engine_begin_capture(captured);
    hr_status statuses[] = {
        hr_stream_synchronize(legacy),
        hr_upload_async(self.span, self.pageable, 1, legacy),
        hr_upload_async(self.span, hr_pinned_data(self.pinned), 1, legacy),
        hr_event_record(event, legacy),
        hr_stream_wait(legacy, event),
    };
    int ended = engine_end_capture(captured);
    hr_event_destroy(event);
    hr_stream_destroy(legacy);
    engine_stream_destroy(captured);
    stand_close(&self);
    for (size_t i = 0; i < COUNT(statuses); i++) assert_int_equal(statuses[i], HR_UNSUPPORTED);
    assert_int_equal(ended, 0);
}

static void check_state_is_kept(const char *name, const hr_checkpoint *checkpoint) {
    engine_thread_state before = engine_this_thread();

    assert_true(use_everything(name, checkpoint));
    engine_thread_state after = engine_this_thread();
    assert_memory_equal(&before, &after, sizeof after);
}

/* The engine has device 1. */
static const char *other_device(void) { return engine_device_name()[0] == 'c' ? "cuda:0" : "hip:0"; }

static void the_threads_context_device_and_capture_mode_are_restored(void **state) {
    stand self = stand_open(stand_settings());

    (void)state;
    check_state_is_kept(engine_device_name(), self.checkpoint);
    engine_bind();
    check_state_is_kept(engine_device_name(), self.checkpoint);
    check_state_is_kept(other_device(), self.checkpoint);
    engine_unbind();
    stand_close(&self);
}

static bool note_thread_state(void *user, uint64_t done, uint64_t total) {
    (void)done, (void)total;
    *(engine_thread_state *)user = engine_this_thread();
    return true;
}

static void a_callback_sees_the_callers_own_context(void **state) {
    stand self = stand_open(stand_settings());
    engine_thread_state before = engine_this_thread();
    engine_thread_state during = {.current = -1};
    hr_load_options options = {.struct_size = sizeof options, .progress = note_thread_state, .user = &during};

    (void)state;
    assert_ok(hr_load_into(self.checkpoint, self.device, &self.span, &options));
    assert_memory_equal(&before, &during, sizeof during);
    stand_close(&self);
}

static stand open_other_stand(void) {
    hr_settings settings = stand_settings();
    hr_device *device = NULL;

    settings.struct_size = sizeof settings;
    assert_ok(hr_device_open(other_device(), &settings, &device));
    return stand_twin(device);
}

static void two_devices_work_at_once_with_accounts_of_their_own(void **state) {
    stand first = stand_open(stand_settings());
    stand second = open_other_stand();
    static task other;

    (void)state;
    assert_int_equal(hr_device_describe(first.device)->index, 1);
    assert_int_equal(hr_device_describe(second.device)->index, 0);
    sim_stall_at_copy(1);
    task_start(&other, &first, "bounced download");
    assert_true(sim_await_blocked(1));
    assert_string_equal(attempt_all(&second), "");
    assert_int_equal(usage_of(first.device).pinned, STAND_SIZE + CHUNK);
    stand_close(&second); /* which would wait for the stall, were its memory on the same device */
    sim_release_all();
    task_join(&other);
    stand_close(&first);
}

static void a_stream_serves_every_handle_on_its_device_and_no_other(void **state) {
    stand self = stand_open(stand_settings());
    stand same = stand_open(stand_settings());
    stand other = open_other_stand();
    hr_load_options options = {.struct_size = sizeof options, .stream = other.stream};
    hr_event *event = NULL;

    (void)state;
    assert_ok(hr_event_create(self.device, &event));
    assert_ok(copy_bytes(HR_UPLOAD, self.span, self.pageable, 1, (hr_copy_options){.stream = same.stream}));
    assert_fails(hr_upload_async(self.span, self.pageable, 1, other.stream), HR_INVALID_ARGUMENT, other_device());
    assert_fails(hr_load_into(self.checkpoint, self.device, &self.span, &options), HR_INVALID_ARGUMENT, other_device());
    assert_fails(hr_event_record(event, other.stream), HR_INVALID_ARGUMENT, other_device());
    assert_ok(hr_event_record(event, same.stream));
    assert_ok(hr_stream_wait(other.stream, event));
    hr_event_destroy(event);
    stand_close(&other);
    stand_close(&same);
    stand_close(&self);
}

int run_guest_tests(void) {
    const struct CMUnitTest guest[] = {
        simulated_test(a_stalled_stream_blocks_no_unrelated_operation),
        simulated_test(an_operation_that_stalls_part_way_blocks_no_other),
        simulated_test(a_cancelled_load_leaves_nothing_pending),
        simulated_test(nothing_spoils_a_global_capture),
        simulated_test(what_cannot_be_captured_is_refused_with_the_capture_intact),
        simulated_test(asynchronous_pinned_copies_are_captured_and_not_run),
        simulated_test(the_legacy_stream_is_refused_while_a_blocking_stream_captures),
        simulated_test(the_threads_context_device_and_capture_mode_are_restored),
        simulated_test(a_callback_sees_the_callers_own_context),
        simulated_test(two_devices_work_at_once_with_accounts_of_their_own),
        simulated_test(a_stream_serves_every_handle_on_its_device_and_no_other),
    };

    return cmocka_run_group_tests(guest, NULL, NULL);
}
