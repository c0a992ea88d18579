#include "problem.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_PROBLEMS = 32, GUARD = 256 };

static problem problems[MOST_PROBLEMS];
static size_t problem_count;

static size_t size_of(hr_dtype dtype) { return dtype == HR_DTYPE_F32 ? 4 : 2; }
static int fraction_bits(hr_dtype dtype) { return dtype == HR_DTYPE_F32 ? 23 : dtype == HR_DTYPE_F16 ? 10 : 7; }
static uint32_t exponent_bias(hr_dtype dtype) { return dtype == HR_DTYPE_F16 ? 15 : 127; }

static double decode(hr_dtype dtype, const char *elements, size_t index) {
    uint32_t bits = 0, bias = exponent_bias(dtype), unit = 1U << fraction_bits(dtype);

    memcpy(&bits, elements + index * size_of(dtype), size_of(dtype));
    uint32_t exponent = bits / unit % (2 * bias + 2), fraction = bits % unit;
    if (exponent == 2 * bias + 1) return NAN;
    double size = ldexp(exponent ? unit + fraction : 2 * fraction, (int)exponent - (int)bias - fraction_bits(dtype));
    return bits >> (8 * size_of(dtype) - 1) ? -size : size;
}

/* Every fraction bit is random, and the size is from 1/8 to 2. */
static void fill_random(hr_dtype dtype, char *to, size_t count, uint64_t *seed) {
    uint32_t unit = 1U << fraction_bits(dtype);

    for (size_t i = 0; i < count; i++) {
        uint64_t random = next_random(seed);
        uint32_t bits = (uint32_t)(random >> 63 << (8 * size_of(dtype) - 1) |
                                   (exponent_bias(dtype) - (random >> 32) % 4) * unit | random % unit);

        memcpy(to + i * size_of(dtype), &bits, size_of(dtype));
    }
}

/* Where an element of the product's matrices is stored. */
static size_t place(const hr_product *p, int operand, size_t member, size_t row, size_t column) {
    const size_t strides[] = {p->stride_out, p->stride_a, p->stride_b, 0};
    const size_t leadings[] = {p->leading_out, p->leading_a, p->leading_b, 0};
    const size_t lengths[] = {p->n, p->transpose_a ? p->m : p->k, p->transpose_b ? p->k : p->n, p->n};
    bool transposed = (operand == A && p->transpose_a) || (operand == B && p->transpose_b);
    size_t leading = leadings[operand] ? leadings[operand] : lengths[operand];

    return member * strides[operand] + (transposed ? column * leading + row : row * leading + column);
}

static size_t members(const hr_product *p) { return p->batch ? p->batch : 1; }

static size_t elements_of(const hr_product *p, int operand) {
    const size_t rows[] = {p->m, p->m, p->k, 1}, columns[] = {p->n, p->k, p->n, p->n};

    if (rows[operand] == 0 || columns[operand] == 0) return 0;
    return place(p, operand, members(p) - 1, rows[operand] - 1, columns[operand] - 1) + 1;
}

problem *new_problem(recipe wanted) {
    assert_true(problem_count < MOST_PROBLEMS);
    problem *task = &problems[problem_count++];
    size_t element = size_of(wanted.product.dtype);

    *task = (problem){.product = wanted.product, .size = GUARD};
    task->product.struct_size = sizeof task->product;
    for (int i = 0; i < OPERANDS; i++) {
        task->starts[i] = task->size + wanted.offsets[i] * element;
        task->spans[i].size = elements_of(&task->product, i) * element;
        task->size = ((task->starts[i] + task->spans[i].size) / GUARD + 2) * GUARD;
    }
    task->before = malloc(task->size);
    fill_random(wanted.product.dtype, task->before, task->size / element, &wanted.seed);
    if (wanted.product.beta == 0) memset(task->before + task->starts[OUT], 0xff, task->spans[OUT].size);
    assert_ok(hr_buffer_create(device, task->size, &task->buffer));
    for (int i = 0; i < OPERANDS; i++)
        assert_ok(hr_span_slice(hr_buffer_span(task->buffer), task->starts[i], task->spans[i].size, &task->spans[i]));
    if (wanted.with_bias) task->product.bias = task->spans[BIAS];
    reset(task);
    return task;
}

static const hr_product deep_shapes[] = {
    {.dtype = HR_DTYPE_BF16, .m = 16, .n = 16, .k = 32768, .transpose_b = true},
    {.dtype = HR_DTYPE_F32, .m = 16, .n = 16, .k = 32768, .transpose_b = true},
    {.dtype = HR_DTYPE_BF16, .m = 64, .n = 64, .k = 16384, .transpose_b = true},
    {.dtype = HR_DTYPE_F32, .m = 64, .n = 64, .k = 8192, .transpose_b = true},
};
static size_t deep_shape;

problem *new_deep_problem(uint64_t seed) {
    const hr_product small = {.dtype = HR_DTYPE_BF16, .m = 4, .n = 6, .k = 128, .transpose_b = true};

    return new_problem((recipe){.product = on_real_gpu() ? deep_shapes[deep_shape] : small, .seed = seed});
}

bool try_another_deep_shape(void) {
    deep_shape = (deep_shape + 1) % COUNT(deep_shapes);
    return deep_shape != 0;
}

void free_problems(void) {
    while (problem_count > 0) {
        hr_buffer_destroy(problems[--problem_count].buffer);
        free(problems[problem_count].before);
    }
}

int problem_tear_down(void **state) {
    hr_capture_abandon(stream);
    free_problems();
    return rig_tear_down(state);
}

hr_status solve(const problem *task, hr_stream *on) {
    return hr_matmul(task->spans[OUT], task->spans[A], task->spans[B], &task->product, on);
}

hr_graph *capture_solving(const problem *task, size_t times, hr_stream *on) {
    hr_graph *graph = NULL;

    assert_ok(hr_capture_begin(on));
    for (size_t i = 0; i < times; i++) assert_ok(solve(task, on));
    assert_ok(hr_capture_end(on, &graph));
    return graph;
}

hr_graph *capture_on_both(const problem *first, const problem *second) {
    hr_graph *graph = NULL;

    assert_ok(hr_matmul_prepare(stream));
    assert_ok(hr_matmul_prepare(other_stream));
    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_stream_wait(other_stream, event));
    assert_ok(solve(first, stream));
    assert_ok(solve(second, other_stream));
    assert_ok(hr_event_record(event, other_stream));
    assert_ok(hr_stream_wait(stream, event));
    assert_ok(hr_capture_end(stream, &graph));
    return graph;
}

void reset(const problem *task) { assert_ok(hr_upload(hr_buffer_span(task->buffer), task->before, task->size)); }

char *snapshot(const problem *task) {
    char *now = malloc(task->size);

    assert_ok(hr_download(now, hr_buffer_span(task->buffer), task->size));
    return now;
}

static bool matches(const problem *task, const char *earlier) {
    char *now = snapshot(task);
    bool same = memcmp(now, earlier, task->size) == 0;

    free(now);
    return same;
}

void assert_matches(const problem *task, const char *earlier) { assert_true(matches(task, earlier)); }
bool is_untouched(const problem *task) { return matches(task, task->before); }

/* One rounding to the output's type, a few more if beta or the bias take part, and sums in f32. That is too little
 * for TF32, or for partial sums in a narrow type. */
static bool is_near(const problem *task, double *const values[], size_t member, size_t row, size_t column, double got) {
    const hr_product *p = &task->product;
    double alpha = p->alpha == 0 ? 1 : p->alpha, sum = 0, magnitude = 0;
    const double *a = values[A] + place(p, A, member, row, 0), *b = values[B] + place(p, B, member, 0, column);
    size_t step_a = place(p, A, 0, 0, 1), step_b = place(p, B, 0, 1, 0);

    for (size_t i = 0; i < p->k; i++) {
        sum += alpha * a[i * step_a] * b[i * step_b];
        magnitude += fabs(alpha * a[i * step_a] * b[i * step_b]);
    }
    double kept = p->beta == 0 ? 0 : p->beta * values[OUT][place(p, OUT, member, row, column)];
    double bias = p->bias.device ? values[BIAS][column] : 0, expected = sum + kept + bias;
    double rounded = fabs(expected) + (kept != 0 || bias != 0 ? fabs(sum) + fabs(kept) + fabs(bias) : 0);
    double allowed =
        ldexp(rounded, -fraction_bits(p->dtype) - 1) + ldexp((8 + sqrt((double)p->k)) * magnitude + 1, -23);

    if (fabs(got - expected) <= allowed) return true;
    print_error("output %zu, %zu, %zu is %.9g, not %.9g within %.3g\n", member, row, column, got, expected, allowed);
    return false;
}

static double *decode_all(const problem *task, int operand) {
    size_t count = elements_of(&task->product, operand);
    double *values = calloc(count + 1, sizeof *values);

    for (size_t i = 0; i < count; i++) values[i] = decode(task->product.dtype, task->before + task->starts[operand], i);
    return values;
}

bool is_solved(const problem *task) {
    const hr_product *p = &task->product;
    double *const values[] = {decode_all(task, OUT), decode_all(task, A), decode_all(task, B), decode_all(task, BIAS)};
    char *now = snapshot(task), *out = now + task->starts[OUT];
    size_t element = size_of(p->dtype);
    bool right = true;

    for (size_t i = 0; right && i < members(p) * p->m * p->n; i++) {
        size_t member = i / p->n / p->m, row = i / p->n % p->m, column = i % p->n;
        size_t at = place(p, OUT, member, row, column);

        right = is_near(task, values, member, row, column, decode(p->dtype, out, at));
        memcpy(out + at * element, task->before + task->starts[OUT] + at * element, element);
    }
    if (right && memcmp(now, task->before, task->size) != 0) {
        print_error("memory outside the output changed\n");
        right = false;
    }
    for (size_t i = 0; i < COUNT(values); i++) free(values[i]);
    free(now);
    return right;
}

bool on_real_gpu(void) { return !traits()->host_addressable && !getenv("HEADRACE_SIM_PROFILE"); }

uint64_t workspace_bytes(void) {
    hr_memory_usage usage = {.struct_size = sizeof usage};

    assert_ok(hr_device_usage(device, &usage));
    assert_true(usage.workspaces <= usage.device);
    return usage.workspaces;
}

size_t workspace_size(void) {
    size_t at = 0;

    while (strcmp(hr_device_setting(device, at)->name, "HEADRACE_WORKSPACE_SIZE") != 0) at++;
    return hr_device_setting(device, at)->value;
}

hr_span workspace_of(hr_stream *on, void *handle, hr_workspace_kind kind) {
    hr_span span;

    assert_ok(hr_workspace_get(on, handle, kind, &span));
    return span;
}
