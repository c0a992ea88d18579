/* Results, against the double-precision reference. */
#include "problem.h"

static const hr_dtype dtypes[] = {HR_DTYPE_F32, HR_DTYPE_F16, HR_DTYPE_BF16};

/* It goes on after a wrong result, so that one run on a GPU shows them all. */
static size_t count_wrong(recipe wanted) {
    const problem *task = new_problem(wanted);
    const hr_product *p = &task->product;
    bool queued = solve(task, stream) == HR_OK && hr_stream_synchronize(stream) == HR_OK;
    bool right = queued && is_solved(task);

    if (!right) {
        print_error("%s m %zu n %zu k %zu transposes %d%d leading %zu %zu %zu batch %zu strides %zu %zu %zu alpha %g "
                    "beta %g bias %d offsets %zu %zu %zu %zu: %s\n",
                    hr_dtype_name(p->dtype), p->m, p->n, p->k, p->transpose_a, p->transpose_b, p->leading_a,
                    p->leading_b, p->leading_out, p->batch, p->stride_a, p->stride_b, p->stride_out, p->alpha, p->beta,
                    wanted.with_bias, wanted.offsets[OUT], wanted.offsets[A], wanted.offsets[B], wanted.offsets[BIAS],
                    queued ? "wrong" : hr_last_error());
    }
    free_problems();
    return !right;
}

static void check_every_dtype(recipe wanted) {
    size_t wrong = 0;

    for (size_t i = 0; i < COUNT(dtypes); i++) {
        wanted.product.dtype = dtypes[i];
        wrong += count_wrong(wanted);
    }
    assert_int_equal(wrong, 0);
}

#define PICK(seed, ...) ((const size_t[]){__VA_ARGS__}[next_random(seed) % COUNT(((const size_t[]){__VA_ARGS__}))])

static size_t pad(uint64_t *seed, size_t length) { return next_random(seed) % 2 ? 0 : length + PICK(seed, 0, 1, 8); }

static size_t stride_past(uint64_t *seed, size_t rows, size_t length, size_t leading) {
    return rows * (leading ? leading : length) + PICK(seed, 0, 0, 3, 16);
}

static recipe random_recipe(uint64_t seed) {
    recipe made = {.seed = seed};
    hr_product *p = &made.product;

    p->dtype = dtypes[next_random(&seed) % COUNT(dtypes)];
    p->m = PICK(&seed, 1, 1, 2, 7, 16, 33);
    p->n = PICK(&seed, 1, 3, 8, 17, 40);
    p->k = PICK(&seed, 0, 1, 5, 16, 64, 67, 256);
    p->transpose_a = PICK(&seed, 0, 1);
    p->transpose_b = PICK(&seed, 0, 1);
    size_t length_a = p->transpose_a ? p->m : p->k, length_b = p->transpose_b ? p->k : p->n;
    p->leading_a = pad(&seed, length_a);
    p->leading_b = pad(&seed, length_b);
    p->leading_out = pad(&seed, p->n);
    p->batch = PICK(&seed, 0, 1, 3);
    if (PICK(&seed, 0, 1, 1)) p->stride_a = stride_past(&seed, p->transpose_a ? p->k : p->m, length_a, p->leading_a);
    if (PICK(&seed, 0, 1, 1)) p->stride_b = stride_past(&seed, p->transpose_b ? p->n : p->k, length_b, p->leading_b);
    p->stride_out = stride_past(&seed, p->m, p->n, p->leading_out);
    p->alpha = (const float[]){0, 1, -0.375F}[PICK(&seed, 0, 1, 2)];
    p->beta = (const float[]){0, 1, -1.5F}[PICK(&seed, 0, 0, 1, 2)];
    made.with_bias = PICK(&seed, 0, 1);
    for (size_t i = 0; i < OPERANDS; i++) made.offsets[i] = PICK(&seed, 0, 0, 0, 1, 2, 8);
    return made;
}

TEST(random_products_match_the_reference) {
    size_t wrong = 0;

    for (uint64_t seed = 1; seed <= 200 && wrong < 12; seed++) wrong += count_wrong(random_recipe(seed));
    assert_int_equal(wrong, 0);
}

TEST(a_linear_layer_adds_into_its_residual) {
    check_every_dtype((recipe){.product = {.m = 1, .n = 128, .k = 256, .transpose_b = true, .beta = 1}});
    check_every_dtype((recipe){.product = {.m = 16, .n = 64, .k = 128, .transpose_b = true}, .with_bias = true});
}

TEST(sums_keep_the_precision_of_f32) {
    size_t side = on_real_gpu() ? 256 : 16;

    check_every_dtype((recipe){.product = {.m = side, .n = side, .k = 256}});
    check_every_dtype((recipe){.product = {.m = 16, .n = 16, .k = on_real_gpu() ? 8192 : 512, .transpose_b = true}});
}

TEST(heads_may_lie_side_by_side_in_the_rows) {
    check_every_dtype((recipe){.product = {.m = 5,
                                           .n = 8,
                                           .k = 5,
                                           .batch = 4,
                                           .stride_a = 25,
                                           .leading_b = 32,
                                           .stride_b = 8,
                                           .leading_out = 32,
                                           .stride_out = 8}});
}

TEST(a_batch_may_be_longer_than_a_grid) {
    hr_product many = {.dtype = HR_DTYPE_F16, .m = 1, .n = 1, .k = 2, .batch = 66000};

    many.stride_a = 2, many.stride_b = 3, many.stride_out = 1;
    assert_int_equal(count_wrong((recipe){.product = many}), 0);
}

TEST(one_shape_serves_every_alignment_and_bias) {
    hr_product shape = {.dtype = HR_DTYPE_BF16, .m = 16, .n = 32, .k = 64};
    size_t wrong = 0;

    for (size_t i = 0; i < 4 * (size_t)OPERANDS; i++) {
        recipe wanted = {.product = shape, .with_bias = true, .seed = i};

        wanted.offsets[i % OPERANDS] = (const size_t[]){0, 128, 8, 1}[i / OPERANDS];
        wrong += count_wrong(wanted);
    }
    assert_int_equal(wrong, 0);
}

TEST(products_larger_than_the_workspace_are_right) {
    hr_product tiled = {.dtype = HR_DTYPE_BF16, .m = 70, .n = 131, .k = 66, .beta = 0.5F};

    reopen_with((hr_settings){.workspace_size = 64 * KIB});
    for (size_t i = 0; i < 4; i++) {
        tiled.transpose_a = i & 1, tiled.transpose_b = i & 2;
        assert_int_equal(count_wrong((recipe){.product = tiled, .with_bias = true}), 0);
    }
    check_every_dtype((recipe){.product = {.m = 2, .n = 5000, .beta = 2}, .with_bias = true});
    check_every_dtype((recipe){.product = {.m = 5000, .n = 2, .beta = 2}, .with_bias = true});
}

TEST(an_empty_output_needs_no_memory_and_no_workspace) {
    const hr_span none = {0};
    hr_product no_rows = {.struct_size = sizeof no_rows, .dtype = HR_DTYPE_F32, .n = 4, .k = 4};
    hr_product no_columns = {.struct_size = sizeof no_columns, .dtype = HR_DTYPE_F16, .m = 4, .k = 4, .batch = 3};

    assert_ok(hr_matmul(none, none, none, &no_rows, stream));
    assert_ok(hr_matmul(none, none, none, &no_columns, stream));
    assert_int_equal(workspace_bytes(), 0);
}

TEST(a_product_of_no_depth_needs_no_inputs) {
    const problem *task = new_problem((recipe){.product = {.dtype = HR_DTYPE_F32, .m = 3, .n = 4}});

    assert_ok(hr_matmul(task->spans[OUT], (hr_span){0}, (hr_span){0}, &task->product, stream));
    assert_ok(hr_stream_synchronize(stream));
    assert_true(is_solved(task));
}

int run_product_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_linear_layer_adds_into_its_residual),  CASE(sums_keep_the_precision_of_f32),
        CASE(heads_may_lie_side_by_side_in_the_rows), CASE(an_empty_output_needs_no_memory_and_no_workspace),
        CASE(a_product_of_no_depth_needs_no_inputs),  CASE(products_larger_than_the_workspace_are_right),
        CASE(a_batch_may_be_longer_than_a_grid),      CASE(one_shape_serves_every_alignment_and_bias),
        CASE(random_products_match_the_reference),
    };

    return cmocka_run_group_tests_name("products", tests, NULL, NULL);
}
