/* The device header's numbers, against references that work from the formats' definitions. */
#include <math.h>
#include <stdlib.h>

#include "groups.h"
#include "rig.h"

enum { PATTERNS = 65536, SIGN = 0x8000, NARROW_NAN = 0x7fff };

typedef struct format {
    int fraction_bits, bias;
    uint32_t infinity;
} format;

static const format f16 = {10, 15, 0x7c00}, bf16 = {7, 127, 0x7f80};

static uint32_t bits_of(float value) {
    uint32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Infinity's pattern gives the next power of two, towards which the largest numbers round. */
static double magnitude_of(const format *kind, uint32_t pattern) {
    int exponent = (int)(pattern >> kind->fraction_bits);
    uint32_t fraction = pattern & ((1U << kind->fraction_bits) - 1);

    if (exponent > 0) fraction += 1U << kind->fraction_bits;
    return ldexp(fraction, (exponent > 0 ? exponent : 1) - kind->bias - kind->fraction_bits);
}

static uint32_t nearest(const format *kind, float value) {
    double magnitude = fabs((double)value);
    uint32_t below = 0;

    if (isnan(value)) return NARROW_NAN;
    for (uint32_t step = SIGN / 2; step > 0; step /= 2) {
        if (below + step < kind->infinity && magnitude_of(kind, below + step) <= magnitude) below += step;
    }
    double middle = (magnitude_of(kind, below) + magnitude_of(kind, below + 1)) / 2;
    return (below + (magnitude > middle || (magnitude == middle && below % 2))) | (signbit(value) ? SIGN : 0);
}

static uint32_t widened(const format *kind, uint32_t pattern) {
    uint32_t magnitude = pattern % SIGN;

    if (magnitude > kind->infinity) return kind == &f16 ? 0x7fffffff : pattern << 16;
    return bits_of(magnitude == kind->infinity ? INFINITY : (float)magnitude_of(kind, magnitude)) | (pattern & SIGN)
                                                                                                        << 16;
}

/* Each tie, the floats on either side of it, and random bits. */
static size_t add_hard_cases(const format *kind, uint32_t *bits, uint64_t *seed) {
    size_t count = 0;

    for (uint32_t pattern = 0; pattern < kind->infinity; pattern++) {
        uint32_t tie = bits_of((float)((magnitude_of(kind, pattern) + magnitude_of(kind, pattern + 1)) / 2));
        uint32_t random = (uint32_t)next_random(seed);

        for (uint32_t near = tie - 1; near <= tie + 1; near++) bits[count++] = near | random << 31;
        bits[count++] = random;
    }
    return count;
}

static void narrowing_rounds_to_nearest_and_ties_to_even(void **state) {
    const uint32_t specials[] = {0, 0x80000000, 0x7f800000, 0xff800000, 0x7f800001, 0xffc00000, 0x7f7fffff, 1};
    uint32_t *in = malloc((size_t)4 * PATTERNS * sizeof *in);
    uint64_t seed = 4;
    size_t count = COUNT(specials);
    rig on = rig_open(NULL);

    (void)state;
    memcpy(in, specials, sizeof specials);
    count += add_hard_cases(&f16, in + count, &seed);
    count += add_hard_cases(&bf16, in + count, &seed);
    const uint64_t vectors = count / 4;
    hr_span from = rig_memory(&on, in, count * sizeof *in), to = rig_memory(&on, NULL, count * sizeof *in);
    uint16_t *out = malloc(to.size);
    assert_ok(hr_launch(kernel_of(on.probes, "narrow"), vectors,
                        ARGUMENTS(hr_writes(to), hr_reads(from), HR_VALUE(vectors)), on.stream));
    rig_read(&on, to, out);
    for (size_t i = 0; i < count; i++) {
        const uint16_t *got = &out[i / 4 * 8 + i % 4];
        float value;

        memcpy(&value, &in[i], sizeof value);
        if (got[0] != nearest(&f16, value) || got[4] != nearest(&bf16, value))
            fail_msg("%08x became the f16 %04x and the bf16 %04x", in[i], got[0], got[4]);
    }
    free(in);
    free(out);
    rig_close(&on);
}

static void every_half_widens_exactly(void **state) {
    static uint32_t got[PATTERNS];
    rig on = rig_open(NULL);
    const hr_span outputs[] = {rig_memory(&on, NULL, sizeof got), rig_memory(&on, NULL, sizeof got)};

    (void)state;
    assert_ok(hr_launch(kernel_of(on.probes, "widen_all"), PATTERNS,
                        ARGUMENTS(hr_writes(outputs[0]), hr_writes(outputs[1])), on.stream));
    for (size_t i = 0; i < COUNT(outputs); i++) {
        rig_read(&on, outputs[i], got);
        for (uint32_t pattern = 0; pattern < PATTERNS; pattern++)
            assert_int_equal(got[pattern], widened(i == 0 ? &f16 : &bf16, pattern));
    }
    rig_close(&on);
}

static void the_functions_agree_with_the_c_library(void **state) {
    const float x = 0.75F, y = -2.5F;
    const float expected[] = {expf(x), logf(x), powf(x, y), sqrtf(x), 1 / sqrtf(x), sinf(x), cosf(x), tanhf(x), erff(x),
                              2.5F,    -3,      y,          y};
    float got[COUNT(expected)];
    rig on = rig_open(NULL);
    hr_span out = rig_memory(&on, NULL, sizeof got);

    (void)state;
    assert_ok(hr_launch(kernel_of(on.probes, "calculate"), 1, ARGUMENTS(hr_writes(out), HR_VALUE(x), HR_VALUE(y)),
                        on.stream));
    rig_read(&on, out, got);
    for (size_t i = 0; i < COUNT(got); i++) assert_true(fabsf(got[i] - expected[i]) <= 2e-6F);
    rig_close(&on);
}

/* (1 + 2^-12)^2 loses its last bit, 2^-24, unless the product is fused with the sum. */
static void no_fma_rounds_the_product(void **state) {
    static const char source[] =
        "#include <headrace/device_code.h>\n"
        "HR_KERNEL(square_plus, (float *, x)) { HR_FOR_EACH(i, 1) x[0] = x[0] * x[0] + x[1]; }";
    float values[] = {1 + 0x1p-12F, -(1 + 0x1p-11F)};
    rig on = rig_open(NULL);
    hr_span span = rig_memory(&on, values, sizeof values);
    hr_module *module = NULL;

    (void)state;
    assert_ok(hr_module_compile(
        on.device, source, &(hr_compile_options){.struct_size = sizeof(hr_compile_options), .no_fma = true}, &module));
    assert_ok(hr_launch(kernel_of(module, "square_plus"), 1, ARGUMENTS(hr_writes(span)), on.stream));
    rig_read(&on, span, values);
    assert_int_equal(bits_of(values[0]), 0);
    hr_module_destroy(module);
    rig_close(&on);
}

int run_number_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(narrowing_rounds_to_nearest_and_ties_to_even),
        cmocka_unit_test(every_half_widens_exactly),
        cmocka_unit_test(the_functions_agree_with_the_c_library),
        cmocka_unit_test(no_fma_rounds_the_product),
    };

    return cmocka_run_group_tests_name("numbers", tests, NULL, NULL);
}
