/* Loads of a small checkpoint, by each call and under each setting that changes their path. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "device/conformance/trial.h"

enum { SEED = 9000, BACKGROUND = 8999, TENSORS = 14, MODES = 3 };

/* A rig, a checkpoint with tensors around its chunk size, and places for them in its span. */
typedef struct scene {
    rig rig;
    test_path path;
    hr_checkpoint *checkpoint;
    size_t sizes[TENSORS];
    hr_span spans[TENSORS];
    hr_load_report report;
    hr_load_options options;
} scene;

static void open_scene(scene *self, int mode) {
    hr_settings settings = small_settings();

    settings.no_pinned = mode == 1 ? HR_ON : HR_OFF;
    settings.unified_memory = mode == 2 ? HR_ON : HR_OFF;
    rig made = rig_open(settings, HOST_PAGEABLE, 2 * MIB);
    size_t chunk = made.chunk;
    *self = (scene){
        .rig = made,
        .sizes = {1, 0, 255, 256, 257, 4095, chunk - 1, chunk, chunk + 1, 3, 7 * chunk + 11, 4097, chunk / 2, 2},
        .report = {.struct_size = sizeof self->report},
        .options = {.struct_size = sizeof self->options, .report = &self->report}};
    self->path = write_checkpoint("model.safetensors", self->sizes, TENSORS, SEED);
    assert_ok(hr_checkpoint_open(self->path.text, NULL, &self->checkpoint));

    /* Neighbours touch, or lie a byte apart, or more. */
    for (size_t i = 0, at = GUARD + 1; i < TENSORS; at += self->sizes[i] + i % 3 * (i % 2 ? 1 : 100), i++) {
        self->spans[i] = slice_of(made.span, at, self->sizes[i]);
    }
    fill_pattern(made.mirror, made.size, BACKGROUND, 0);
}

static void close_scene(scene *self) {
    hr_route through_slots = self->rig.traits->can_pin ? HR_ROUTE_STAGED : HR_ROUTE_WINDOWED;
    size_t total = 0;

    for (size_t i = 0; i < TENSORS; i++) total += self->sizes[i];
    assert_int_equal(self->report.bytes, total);
    assert_int_equal(self->report.route, engine_has_gpu() ? through_slots : HR_ROUTE_DIRECT);
    hr_checkpoint_close(self->checkpoint);
    rig_close(&self->rig);
}

static void write_background(const scene *self) {
    engine_write(self->rig.span.address, self->rig.mirror, self->rig.size);
}

/* The rig's span must hold the background, with the tensors in their places. */
static void check_spans(const scene *self) {
    const rig *on = &self->rig;

    for (size_t i = 0; i < TENSORS; i++) {
        fill_pattern(on->mirror + ((char *)self->spans[i].address - (char *)on->span.address), self->sizes[i], SEED + i,
                     0);
    }
    engine_read(on->host, on->span.address, on->size);
    assert_true(memcmp(on->host, on->mirror, on->size) == 0);
}

static void a_load_puts_each_tensor_in_aligned_memory_of_ours(void **state) {
    (void)state;
    for (int mode = 0; mode < MODES; mode++) {
        hr_weights *weights = NULL;
        scene self;

        open_scene(&self, mode);
        assert_ok(hr_load(self.checkpoint, self.rig.device, &self.options, &weights));
        for (size_t i = 0; i < TENSORS; i++) {
            hr_span span;

            assert_ok(hr_weights_span(weights, i, &span));
            assert_int_equal(span.size, self.sizes[i]);
            assert_int_equal((uintptr_t)span.address % HR_ALIGNMENT, 0);
            engine_read(self.rig.host, span.address, span.size);
            assert_true(holds_pattern(self.rig.host, span.size, SEED + i, 0));
        }
        hr_weights_destroy(weights);
        close_scene(&self);
    }
}

static void a_load_into_spans_leaves_the_bytes_between_them(void **state) {
    (void)state;
    for (int mode = 0; mode < MODES; mode++) {
        scene self;

        open_scene(&self, mode);
        write_background(&self);
        assert_ok(hr_load_into(self.checkpoint, self.rig.device, self.spans, &self.options));
        check_spans(&self);
        close_scene(&self);
    }
}

static void ranges_load_in_any_order_by_path_or_descriptor(void **state) {
    (void)state;
    for (int mode = 0; mode < MODES; mode++) {
        hr_range ranges[TENSORS];
        scene self;

        open_scene(&self, mode);
        int descriptor = open_file(self.path.text, O_RDONLY);
        for (size_t i = 0; i < TENSORS; i++) {
            ranges[i * 5 % TENSORS] = (hr_range){.path = i / 3 % 2 ? self.path.text : NULL,
                                                 .descriptor = descriptor,
                                                 .offset = hr_checkpoint_tensor(self.checkpoint, i)->offset,
                                                 .size = self.sizes[i],
                                                 .span = self.spans[i]};
        }
        write_background(&self);
        assert_ok(hr_load_ranges(self.rig.device, ranges, TENSORS, &self.options));
        check_spans(&self);
        assert_int_equal(close(descriptor), 0);
        close_scene(&self);
    }
}

static void loads_follow_the_work_on_the_engines_streams(void **state) {
    void *natives[] = {engine_stream_create(false), NULL, ENGINE_PER_THREAD_STREAM};

    (void)state;
    /* The last two are default streams, which a load that is given no stream follows too. */
    for (size_t round = 0; round < COUNT(natives) + 2; round++) {
        size_t i = round < COUNT(natives) ? round : round - 2;
        scene self;

        open_scene(&self, 0);
        if (i == round) assert_ok(hr_stream_wrap(self.rig.device, natives[i], &self.options.stream));
        engine_write_late(self.rig.span.address, self.rig.mirror, self.rig.size, natives[i]);
        assert_ok(hr_load_into(self.checkpoint, self.rig.device, self.spans, &self.options));
        engine_synchronize(natives[i]);
        check_spans(&self);
        hr_stream_destroy(self.options.stream);
        close_scene(&self);
    }
    engine_stream_destroy(natives[0]);
}

/* Like a stream-ordered allocator, it hands out memory that work on the stream is still to write. */
static bool place_in_new_memory(void *user, size_t tensor, hr_span *out) {
    scene *self = user;

    *out = (hr_span){.size = self->sizes[tensor], .device = self->rig.device};
    if (out->size > 0) {
        out->address = engine_allocate(out->size);
        engine_queue_fill(out->address, 0xEE, out->size, hr_stream_native(self->options.stream));
    }
    self->spans[tensor] = *out;
    return true;
}

static void a_placed_load_fills_allocations_of_the_engine(void **state) {
    scene self;

    (void)state;
    open_scene(&self, 0);
    self.options.stream = new_stream(self.rig.device);
    assert_ok(hr_load_placed(self.checkpoint, self.rig.device, place_in_new_memory, &self, &self.options));
    hr_stream_destroy(self.options.stream);
    for (size_t i = 0; i < TENSORS; i++) {
        engine_read(self.rig.host, self.spans[i].address, self.sizes[i]);
        assert_true(holds_pattern(self.rig.host, self.sizes[i], SEED + i, 0));
        if (self.sizes[i] > 0) engine_free(self.spans[i].address);
    }
    close_scene(&self);
}

int run_load_tests(void) {
    const struct CMUnitTest loads[] = {
        cmocka_unit_test(a_load_puts_each_tensor_in_aligned_memory_of_ours),
        cmocka_unit_test(a_load_into_spans_leaves_the_bytes_between_them),
        cmocka_unit_test(ranges_load_in_any_order_by_path_or_descriptor),
        cmocka_unit_test(loads_follow_the_work_on_the_engines_streams),
        cmocka_unit_test(a_placed_load_fills_allocations_of_the_engine),
    };

    return cmocka_run_group_tests(loads, NULL, NULL);
}
