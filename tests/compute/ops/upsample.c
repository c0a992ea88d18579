/* Upsampling at every width of access, against a loop over the elements. test_ops_against_torch.py compares the rule
 * itself with PyTorch's. */
#include <math.h>

#include "arena.h"

typedef struct trial {
    hr_upsampling how;
    size_t out_height, out_width;
    hr_span out, in;
} trial;

static const hr_dtype dtypes[] = {HR_DTYPE_U8, HR_DTYPE_F16, HR_DTYPE_BF16, HR_DTYPE_F32, HR_DTYPE_F64};

static size_t source_of(size_t index, size_t in, size_t out, double scale, hr_upsample_mode mode) {
    float step = scale > 0 ? (float)(1 / scale) : (float)in / (float)out;
    size_t source = (size_t)floorf(((float)index + (mode == HR_UPSAMPLE_NEAREST_EXACT ? 0.5F : 0)) * step);
    return in == out ? index : source < in ? source : in - 1;
}

static size_t index_of(const hr_upsampling *how, size_t height, size_t width, size_t plane, size_t y, size_t x) {
    if (how->layout == HR_IMAGE_NCHW) return (plane * height + y) * width + x;
    return ((plane / how->channels * height + y) * width + x) * how->channels + plane % how->channels;
}

static void expect(const arena *memory, const trial *t) {
    const hr_upsampling *how = &t->how;
    unsigned char *out = arena_expected(memory, t->out), *in = arena_expected(memory, t->in);
    size_t size = size_of(how->dtype);

    for (size_t y = 0; y < t->out_height; y++) {
        for (size_t x = 0; x < t->out_width; x++) {
            size_t from_y = source_of(y, how->height, t->out_height, how->scale_height, how->mode);
            size_t from_x = source_of(x, how->width, t->out_width, how->scale_width, how->mode);
            for (size_t plane = 0; plane < how->batch * how->channels; plane++) {
                memcpy(out + size * index_of(how, t->out_height, t->out_width, plane, y, x),
                       in + size * index_of(how, how->height, how->width, plane, from_y, from_x), size);
            }
        }
    }
}

static trial prepare(arena *memory, hr_upsampling how, size_t out_offset, size_t in_offset) {
    size_t size = size_of(how.dtype), bytes;
    trial t = {.how = how};

    t.how.struct_size = sizeof how;
    assert_ok(hr_op_upsample_size(&t.how, &t.out_height, &t.out_width, &bytes));
    assert_int_equal(bytes, how.batch * how.channels * t.out_height * t.out_width * size);
    arena_clear(memory);
    t.out = arena_take(memory, out_offset * size, bytes);
    t.in = arena_take(memory, in_offset * size, how.batch * how.channels * how.height * how.width * size);
    arena_upload(memory);
    return t;
}

static void try_one(arena *memory, hr_upsampling how, size_t out_offset, size_t in_offset) {
    trial t = prepare(memory, how, out_offset, in_offset);

    assert_ok(hr_op_upsample(t.out, t.in, &t.how, memory->stream));
    expect(memory, &t);
    if (arena_matches(memory)) return;
    fail_msg("%s, layout %d, mode %d, %zux%zux%zux%zu to %zux%zu, at offsets %zu and %zu", hr_dtype_name(how.dtype),
             how.layout, how.mode, how.batch, how.channels, how.height, how.width, t.out_height, t.out_width,
             out_offset, in_offset);
}

#define PICK(array, seed) ((array)[next_random(seed) % COUNT(array)])

static void every_element_is_written_and_nothing_else(void **state) {
    static const size_t channels[] = {1, 2, 3, 4, 6, 8, 16, 17}, widths[] = {1, 2, 5, 8, 16, 19, 24, 33};
    static const size_t offsets[] = {0, 0, 0, 0, 1, 2, 4, 8};
    static const double scales[] = {2, 2, 2, 1, 1.1, 1.5, 2.02, 3};
    uint64_t seed = 3;

    for (unsigned round = 0; round < 800; round++) {
        hr_upsampling how = {.layout = round % 2, .mode = round / 2 % 2, .batch = 1 + round % 3};

        how.dtype = PICK(dtypes, &seed);
        how.channels = PICK(channels, &seed);
        how.height = 1 + next_random(&seed) % 7;
        how.width = PICK(widths, &seed);
        if (next_random(&seed) % 2 == 0) {
            how.scale_height = PICK(scales, &seed);
            how.scale_width = PICK(scales, &seed);
        } else {
            how.out_height = 1 + next_random(&seed) % 12;
            how.out_width = PICK(widths, &seed);
        }
        size_t out_offset = PICK(offsets, &seed);
        try_one(*state, how, out_offset, PICK(offsets, &seed));
    }
}

static void bands_of_several_rows_stop_at_the_end_of_each_image(void **state) {
    static const struct {
        hr_dtype dtype;
        hr_image_layout layout;
        size_t channels, width;
        double scale;
    } cases[] = {
        {HR_DTYPE_BF16, HR_IMAGE_NCHW, 9, 128, 2},   {HR_DTYPE_F32, HR_IMAGE_NHWC, 8, 64, 2},
        {HR_DTYPE_F16, HR_IMAGE_NCHW, 13, 128, 1.5}, {HR_DTYPE_U8, HR_IMAGE_NHWC, 3, 301, 3},
        {HR_DTYPE_F32, HR_IMAGE_NHWC, 3, 700, 0.7},  {HR_DTYPE_F64, HR_IMAGE_NCHW, 3, 47, 3},
    };

    for (size_t i = 0; i < COUNT(cases); i++) {
        hr_upsampling how = {.dtype = cases[i].dtype,
                             .layout = cases[i].layout,
                             .batch = 2,
                             .channels = cases[i].channels,
                             .height = 31,
                             .width = cases[i].width,
                             .scale_height = cases[i].scale,
                             .scale_width = cases[i].scale};
        try_one(*state, how, 0, 0);
    }
}

static void a_first_use_inside_a_capture_runs_at_the_replay_and_not_before(void **state) {
    hr_upsampling how = {
        .dtype = HR_DTYPE_F32, .batch = 2, .channels = 3, .height = 9, .width = 11, .out_height = 20, .out_width = 17};
    arena *memory = arena_open();
    trial t = prepare(memory, how, 0, 0);
    hr_graph *graph;

    (void)state;
    assert_ok(hr_capture_begin(memory->stream));
    assert_ok(hr_op_upsample(t.out, t.in, &t.how, memory->stream));
    assert_ok(hr_capture_end(memory->stream, &graph));
    assert_true(arena_matches(memory));
    assert_ok(hr_graph_launch(graph, memory->stream));
    expect(memory, &t);
    assert_true(arena_matches(memory));
    hr_graph_destroy(graph);
    arena_close(memory);
}

int run_upsample_tests(void) {
    const struct CMUnitTest upsample[] = {
        cmocka_unit_test(a_first_use_inside_a_capture_runs_at_the_replay_and_not_before),
        cmocka_unit_test(every_element_is_written_and_nothing_else),
        cmocka_unit_test(bands_of_several_rows_stop_at_the_end_of_each_image),
    };
    return cmocka_run_group_tests(upsample, arena_set_up, arena_tear_down);
}
