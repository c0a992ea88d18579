/* Copies and fills between spans, each judged against the same done on the host. */
#include <stdio.h>

#include "device/conformance/trial.h"

enum { SIZE = 8192, HALF = SIZE / 2, SEED = 80, OTHER_SEED = 81, ROUNDS = 300 };

/* The rig's host memory is the model of what the span should hold. */
static void set_background(const rig *self) {
    fill_pattern(self->host, SIZE, SEED, 0);
    engine_write(self->span.address, self->host, SIZE);
}

static void check_model(const rig *self, hr_stream *stream) {
    assert_ok(hr_stream_synchronize(stream));
    engine_read(self->mirror, self->span.address, SIZE);
    assert_memory_equal(self->mirror, self->host, SIZE);
}

static hr_span from_offset(const rig *self, size_t offset) { return slice_of(self->span, offset, SIZE - offset); }

/* False, and nothing changes, if a byte would be both read and written. */
static bool copy_in_model(char *model, size_t to, size_t from, hr_device_rows shape) {
    bool read[SIZE] = {0};

    for (size_t row = 0; row < shape.rows; row++) memset(read + from + row * shape.from_pitch, true, shape.width);
    for (size_t row = 0; row < shape.rows; row++) {
        if (memchr(read + to + row * shape.to_pitch, true, shape.width)) return false;
    }
    for (size_t row = 0; row < shape.rows; row++) {
        memcpy(model + to + row * shape.to_pitch, model + from + row * shape.from_pitch, shape.width);
    }
    return true;
}

static size_t draw(uint64_t *seed, size_t below) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(*seed >> 33) % below;
}

static void rows_are_copied_unless_a_byte_is_both_read_and_written(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_stream *stream = new_stream(self.device);
    uint64_t seed = SEED;
    size_t refused = 0;

    (void)state;
    for (size_t round = 0; round < ROUNDS; round++) {
        hr_device_rows shape = {.width = draw(&seed, 9), .rows = draw(&seed, 7)};
        shape.to_pitch = shape.width + draw(&seed, 24);
        shape.from_pitch = round % 2 ? shape.to_pitch : shape.width + draw(&seed, 24);
        size_t to = draw(&seed, 40);
        size_t from = draw(&seed, 40);

        set_background(&self);
        bool allowed = copy_in_model(self.host, to, from, shape);
        assert_int_equal(hr_copy_on_device_2d(from_offset(&self, to), from_offset(&self, from), shape, stream),
                         allowed ? HR_OK : HR_INVALID_ARGUMENT);
        check_model(&self, stream);
        refused += !allowed;
    }
    assert_in_range(refused, ROUNDS / 10, ROUNDS / 2);
    hr_stream_destroy(stream);
    rig_close(&self);
}

static void fills_and_rows_follow_their_stream_and_can_be_captured(void **state) {
    const hr_device_rows shape = {.width = 101, .rows = 9, .to_pitch = 131, .from_pitch = 257};
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_stream *stream = new_stream(self.device);

    (void)state;
    for (int captured = 0; captured < 2; captured++) {
        hr_graph *graph = NULL;

        set_background(&self);
        if (captured) {
            assert_ok(hr_capture_begin(stream));
        } else {
            engine_write_late(self.span.address, self.host, SIZE, hr_stream_native(stream));
        }
        assert_ok(hr_fill_bytes(from_offset(&self, 3), 0xA5, 1001, stream));
        assert_ok(hr_fill_bytes(self.span, 0, 0, stream));
        assert_ok(hr_copy_on_device_2d(from_offset(&self, HALF + 1), self.span, shape, stream));
        if (captured) {
            assert_ok(hr_capture_end(stream, &graph));
            check_model(&self, stream);
            assert_ok(hr_graph_launch(graph, stream));
        }
        memset(self.host + 3, 0xA5, 1001);
        assert_true(copy_in_model(self.host, HALF + 1, 0, shape));
        check_model(&self, stream);
        hr_graph_destroy(graph);
    }
    hr_stream_destroy(stream);
    rig_close(&self);
}

static void bad_ranges_are_refused_and_change_nothing(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_stream *stream = new_stream(self.device);
    hr_span low = slice_of(self.span, 0, HALF);
    hr_span high = slice_of(self.span, HALF, HALF);

    (void)state;
    set_background(&self);
    assert_fails(hr_fill_bytes(low, 1, HALF + 1, stream), HR_INVALID_ARGUMENT, "do not fit");
    assert_fails(hr_fill_bytes(low, 1, 1, NULL), HR_INVALID_ARGUMENT, "stream");
    assert_fails(hr_copy_between_devices(low, high, HALF + 1, stream), HR_INVALID_ARGUMENT, "do not fit");
    assert_fails(hr_copy_between_devices(low, high, 1, NULL), HR_INVALID_ARGUMENT, "stream");
    assert_fails(hr_copy_on_device_2d(low, high, (hr_device_rows){8, 2, 7, 8}, stream), HR_INVALID_ARGUMENT,
                 "destination pitch");
    assert_fails(hr_copy_on_device_2d(low, high, (hr_device_rows){8, 2, 8, HALF - 7}, stream), HR_INVALID_ARGUMENT,
                 "do not fit");
    assert_fails(hr_copy_on_device_2d(low, high, (hr_device_rows){8, 3, 8, SIZE_MAX / 2}, stream), HR_INVALID_ARGUMENT,
                 "overflow");
    check_model(&self, stream);
    hr_stream_destroy(stream);
    rig_close(&self);
}

/* Bytes go to `other` behind late work, and come back to another place on `back`, which waits for them. */
static void check_round_trip(const rig *self, hr_device *other, hr_stream *there, hr_stream *back) {
    hr_buffer *far = new_buffer(other, HALF);
    hr_event *arrived = NULL;

    set_background(self);
    fill_pattern(self->host, HALF, OTHER_SEED, 0);
    fill_pattern(self->host + HALF, HALF, OTHER_SEED, 0);
    assert_ok(hr_event_create(self->device, &arrived));
    engine_write_late(self->span.address, self->host, HALF, hr_stream_native(there));
    assert_ok(hr_copy_between_devices(hr_buffer_span(far), self->span, HALF, there));
    assert_ok(hr_event_record(arrived, there));
    assert_ok(hr_stream_wait(back, arrived));
    if (hr_device_describe(other)->kind == HR_DEVICE_CPU) assert_ok(hr_event_synchronize(arrived));
    assert_ok(hr_copy_between_devices(from_offset(self, HALF), hr_buffer_span(far), HALF, back));
    check_model(self, back);
    hr_event_destroy(arrived);
    hr_buffer_destroy(far);
}

static void a_span_of_the_cpu_device_is_copied_both_ways(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_stream *stream = new_stream(self.device);
    hr_device *cpu = NULL;

    (void)state;
    assert_ok(hr_device_open("cpu", NULL, &cpu));
    check_round_trip(&self, cpu, stream, stream);
    hr_device_close(cpu);
    hr_stream_destroy(stream);
    rig_close(&self);
}

static hr_device *open_another_gpu(void) {
    const hr_driver_info *driver = NULL;
    hr_device *device = open_device((hr_settings){0});
    int index = hr_device_describe(device)->index;
    char name[32];

    assert_ok(hr_driver_probe(hr_device_describe(device)->kind, &driver));
    hr_device_close(device);
    if (driver->device_count < 2) skip_because("it needs two GPUs");
    (void)snprintf(name, sizeof name, "%s:%d", driver->name, index == 0);
    assert_ok(hr_device_open(name, NULL, &device));
    return device;
}

static void two_gpus_copy_on_a_stream_of_either_but_not_in_a_capture(void **state) {
    hr_device *other = open_another_gpu();
    rig self = rig_open(small_settings(), HOST_PAGEABLE, 0);
    hr_stream *near = new_stream(self.device);
    hr_stream *far = new_stream(other);
    hr_buffer *buffer = new_buffer(other, 1);

    (void)state;
    check_round_trip(&self, other, near, near);
    check_round_trip(&self, other, near, far);
    assert_fails(hr_fill_bytes(self.span, 0, 1, far), HR_INVALID_ARGUMENT, "belongs to");
    engine_begin_capture(hr_stream_native(near));
    hr_status status = hr_copy_between_devices(hr_buffer_span(buffer), self.span, 1, near);
    assert_int_equal(engine_end_capture(hr_stream_native(near)), 0);
    assert_fails(status, HR_UNSUPPORTED, "cannot be captured");
    hr_buffer_destroy(buffer);
    hr_stream_destroy(far);
    hr_stream_destroy(near);
    hr_device_close(other);
    rig_close(&self);
}

int run_on_device_tests(void) {
    const struct CMUnitTest on_device[] = {
        cmocka_unit_test(rows_are_copied_unless_a_byte_is_both_read_and_written),
        cmocka_unit_test(fills_and_rows_follow_their_stream_and_can_be_captured),
        cmocka_unit_test(bad_ranges_are_refused_and_change_nothing),
        cmocka_unit_test(a_span_of_the_cpu_device_is_copied_both_ways),
        cmocka_unit_test(two_gpus_copy_on_a_stream_of_either_but_not_in_a_capture),
    };

    return cmocka_run_group_tests(on_device, NULL, NULL);
}
