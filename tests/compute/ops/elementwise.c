/* Elementwise operations at every alignment and tail, and in graphs. Their rounding is compared with PyTorch's in
 * test_ops_against_torch.py. */
#include <math.h>

#include "arena.h"
#include "headrace/device_code.h"

typedef enum operation { FILL, SCALE, ADD, MULTIPLY, CAST } operation;

typedef struct trial {
    operation op;
    hr_dtype out_dtype, in_dtype;
    size_t count;
    hr_span out, a, b;
} trial;

static const hr_dtype dtypes[] = {HR_DTYPE_F32, HR_DTYPE_F16, HR_DTYPE_BF16};
static const float scalar = -2.625F;

static float get(const unsigned char *data, hr_dtype dtype, size_t index) {
    float wide;
    hr_u16 narrow;

    memcpy(dtype == HR_DTYPE_F32 ? (void *)&wide : &narrow, data + index * size_of(dtype), size_of(dtype));
    return dtype == HR_DTYPE_F32 ? wide : dtype == HR_DTYPE_F16 ? hr_f16_to_f32(narrow) : hr_bf16_to_f32(narrow);
}

static void put(unsigned char *data, hr_dtype dtype, size_t index, float value) {
    hr_u16 narrow = dtype == HR_DTYPE_F16 ? hr_f32_to_f16(value) : hr_f32_to_bf16(value);
    memcpy(data + index * size_of(dtype), dtype == HR_DTYPE_F32 ? (void *)&value : &narrow, size_of(dtype));
}

static hr_span take_numbers(arena *memory, hr_dtype dtype, size_t offset, size_t count, uint64_t *seed) {
    hr_span span = arena_take(memory, offset * size_of(dtype), count * size_of(dtype));

    for (size_t i = 0; i < count; i++) {
        put(arena_expected(memory, span), dtype, i, (float)(next_random(seed) % 200001) / 1000 - 100);
    }
    return span;
}

static void expect(const arena *memory, const trial *t) {
    for (size_t i = 0; i < t->count; i++) {
        float a = get(arena_expected(memory, t->a), t->in_dtype, i),
              b = get(arena_expected(memory, t->b), t->in_dtype, i);
        float results[] = {[FILL] = scalar, [SCALE] = a * scalar, [ADD] = a + b, [MULTIPLY] = a * b, [CAST] = a};
        put(arena_expected(memory, t->out), t->out_dtype, i, results[t->op]);
    }
}

static hr_status launch(const trial *t, hr_stream *stream) {
    switch (t->op) {
    case FILL: return hr_op_fill(t->out, scalar, t->out_dtype, t->count, stream);
    case SCALE: return hr_op_scale(t->out, t->a, scalar, t->out_dtype, t->count, stream);
    case ADD: return hr_op_add(t->out, t->a, t->b, t->out_dtype, t->count, stream);
    case MULTIPLY: return hr_op_multiply(t->out, t->a, t->b, t->out_dtype, t->count, stream);
    default: return hr_op_cast(t->out, t->out_dtype, t->a, t->in_dtype, t->count, stream);
    }
}

static void try_alignments(arena *memory, trial t, bool in_place) {
    static const size_t counts[] = {1, 2, 7, 31, 33, 255, 256, 257, 511, 512, 513, 1024, 1600, 5003};
    uint64_t seed = 1;

    for (size_t round = 0; round < 3 * COUNT(counts); round++) {
        size_t offsets[3] = {0};

        /* A third are aligned, a third share a misalignment, and a third have one each. */
        for (size_t i = 0; i < 3 && round % 3 > 0; i++) {
            offsets[i] = i > 0 && round % 3 == 1 ? offsets[0] % 8 + 8 * i : next_random(&seed) % 64;
        }
        t.count = counts[round / 3];
        arena_clear(memory);
        t.out = arena_take(memory, offsets[0] * size_of(t.out_dtype), t.count * size_of(t.out_dtype));
        t.a = take_numbers(memory, t.in_dtype, offsets[1], t.count, &seed);
        t.b = take_numbers(memory, t.in_dtype, offsets[2], t.count, &seed);
        if (in_place) t.out = round % 2 == 0 ? t.a : t.b;
        arena_upload(memory);
        assert_ok(launch(&t, memory->stream));
        expect(memory, &t);
        if (!arena_matches(memory)) {
            fail_msg("operation %d, %s to %s, %zu elements at offsets %zu, %zu, %zu", t.op, hr_dtype_name(t.in_dtype),
                     hr_dtype_name(t.out_dtype), t.count, offsets[0], offsets[1], offsets[2]);
        }
    }
}

static void try_operations(arena *memory, bool in_place) {
    for (size_t i = 0; i < COUNT(dtypes); i++) {
        for (operation op = FILL; op < CAST; op++) {
            try_alignments(memory, (trial){.op = op, .out_dtype = dtypes[i], .in_dtype = dtypes[i]}, in_place);
        }
        for (size_t j = 0; j < COUNT(dtypes); j++) {
            if (in_place && size_of(dtypes[i]) != size_of(dtypes[j])) continue;
            try_alignments(memory, (trial){.op = CAST, .out_dtype = dtypes[i], .in_dtype = dtypes[j]}, in_place);
        }
    }
}

static void every_element_is_written_and_nothing_else(void **state) { try_operations(*state, false); }

static void in_place_each_element_changes_once(void **state) { try_operations(*state, true); }

static void fill_rounds_its_value_once(void **state) {
    static const struct {
        double value;
        hr_dtype dtype;
        uint16_t bits;
    } cases[] = {
        {1 + 0x1p-11, HR_DTYPE_F16, 0x3c00},
        {1 + 0x1p-11 + 0x1p-40, HR_DTYPE_F16, 0x3c01},
        {1 + 0x3p-11 - 0x1p-40, HR_DTYPE_F16, 0x3c01},
        {-1 - 0x1p-8 - 0x1p-40, HR_DTYPE_BF16, 0xbf81},
        {-0x1p-200, HR_DTYPE_BF16, 0x8000},
        {65504, HR_DTYPE_F16, 0x7bff},
        {-INFINITY, HR_DTYPE_F16, 0xfc00},
    };
    arena *memory = *state;

    for (size_t i = 0; i < COUNT(cases); i++) {
        arena_clear(memory);
        hr_span out = arena_take(memory, 0, 2);
        arena_upload(memory);
        assert_ok(hr_op_fill(out, cases[i].value, cases[i].dtype, 1, memory->stream));
        memcpy(arena_expected(memory, out), &cases[i].bits, 2);
        if (!arena_matches(memory)) fail_msg("%a", cases[i].value);
    }
}

static void a_first_use_inside_a_capture_runs_at_each_replay_and_not_before(void **state) {
    arena *memory = arena_open();
    trial t = {.op = ADD, .out_dtype = HR_DTYPE_BF16, .in_dtype = HR_DTYPE_BF16, .count = 3001};
    uint64_t seed = 2;
    hr_graph *graph;

    (void)state;
    t.out = t.a = take_numbers(memory, t.in_dtype, 0, t.count, &seed);
    t.b = take_numbers(memory, t.in_dtype, 0, t.count, &seed);
    arena_upload(memory);
    assert_ok(hr_capture_begin(memory->stream));
    assert_ok(launch(&t, memory->stream));
    assert_ok(hr_capture_end(memory->stream, &graph));
    assert_true(arena_matches(memory));
    for (int replay = 0; replay < 3; replay++) {
        assert_ok(hr_graph_launch(graph, memory->stream));
        expect(memory, &t);
        assert_true(arena_matches(memory));
    }
    hr_graph_destroy(graph);
    arena_close(memory);
}

int run_elementwise_tests(void) {
    const struct CMUnitTest elementwise[] = {
        cmocka_unit_test(a_first_use_inside_a_capture_runs_at_each_replay_and_not_before),
        cmocka_unit_test(every_element_is_written_and_nothing_else),
        cmocka_unit_test(in_place_each_element_changes_once),
        cmocka_unit_test(fill_rounds_its_value_once),
    };
    return cmocka_run_group_tests(elementwise, arena_set_up, arena_tear_down);
}
