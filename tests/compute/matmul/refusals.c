/* Calls that are refused, and leave everything as it was. */
#include "problem.h"

static const problem *sound;

static problem start(void) {
    sound = new_problem((recipe){.product = {.dtype = HR_DTYPE_F32, .m = 2, .n = 3, .k = 4}, .with_bias = true});
    return *sound;
}

static void expect(problem *task, hr_status status, const char *words) {
    assert_fails(solve(task, stream), status, words);
    assert_ok(hr_stream_synchronize(stream));
    assert_true(is_untouched(sound));
    assert_int_equal(workspace_bytes(), 0);
    *task = *sound;
}

#define REFUSED(change, words) ((change), expect(&task, HR_INVALID_ARGUMENT, words))

TEST(every_size_is_checked_against_its_span) {
    problem task = start();

    REFUSED(task.spans[OUT].size--, "out: 24 bytes do not fit in a span of 23");
    REFUSED(task.spans[A].size--, "a: 32 bytes do not fit");
    REFUSED(task.spans[B].size--, "b: 48 bytes do not fit");
    REFUSED(task.product.bias.size--, "bias: 12 bytes do not fit");
    REFUSED(task.product.bias.size = 0, "bias: 12 bytes do not fit");
    REFUSED(task.product.leading_a = 5, "a: 36 bytes do not fit");
    REFUSED(task.product.leading_b = 2, "b: its leading dimension, 2, is less than its stored rows of 3");
    REFUSED((task.product.transpose_b = true, task.product.leading_b = 3), "stored rows of 4");
    REFUSED((task.product.batch = 2, task.product.stride_out = 6), "out: 48 bytes do not fit");
    REFUSED(task.spans[A].address = NULL, "a: the span's address is NULL");
    REFUSED(task.spans[A].device = NULL, "a: the span's device is NULL");
    REFUSED(task.spans[B].address = (char *)task.spans[B].address + 2, "is no multiple of 4");
}

TEST(sizes_that_overflow_are_refused) {
    problem task = start();

    REFUSED(task.product.m = (size_t)1 << 31, "m is 2147483648, but must be at most 2147483647");
    REFUSED(task.product.leading_out = SIZE_MAX, "leading_out is");
    REFUSED((task.product.batch = 3, task.product.stride_a = (size_t)1 << 63), "a: its size overflows");
    REFUSED((task.product.batch = 2, task.product.stride_b = SIZE_MAX), "b: its size overflows");
    REFUSED((task.product.batch = 2, task.product.stride_out = (size_t)1 << 62), "out: its size overflows");
}

TEST(an_output_may_overlap_nothing) {
    problem task = start();

    REFUSED(task.spans[OUT] = task.spans[A], "out overlaps a");
    REFUSED(task.spans[OUT].address = (char *)task.spans[B].address + 44, "out overlaps b");
    REFUSED(task.spans[OUT].address = (char *)task.spans[BIAS].address - 20, "out overlaps bias");
    REFUSED(task.product.batch = 2, "stride_out is 0, so the outputs of the batch run into each other");
    REFUSED((task.product.batch = 2, task.product.stride_out = 5, task.spans[OUT].size = 64), "run into each other");
    REFUSED(
        (task.product.batch = 2, task.product.stride_out = 3, task.product.leading_out = 5, task.spans[OUT].size = 64),
        "run into each other");
}

TEST(memory_that_the_device_cannot_use_is_refused) {
    static float host[12];
    problem task = start();
    hr_device *cpu = NULL;

    if (traits()->host_addressable) skip_because("the CPU device may compute on any memory");
    assert_ok(hr_device_open("cpu", NULL, &cpu));
    REFUSED(task.spans[B] = ((hr_span){host, sizeof host, cpu}), "b: the span belongs to cpu");
    hr_device_close(cpu);
    task.spans[B].address = host;
    expect(&task, HR_UNSUPPORTED, "b: ");
}

TEST(null_and_unknown_arguments_are_refused) {
    problem task = start();
    hr_workspace_hold *hold = NULL;
    hr_span span;

    REFUSED(task.product.dtype = HR_DTYPE_F64, "must be F32, F16 or BF16");
    REFUSED(task.product.struct_size = 0, "hr_product");
    assert_fails(solve(&task, NULL), HR_INVALID_ARGUMENT, "stream is NULL");
    assert_fails(hr_matmul(task.spans[OUT], task.spans[A], task.spans[B], NULL, stream), HR_INVALID_ARGUMENT,
                 "product");
    assert_fails(hr_matmul_prepare(NULL), HR_INVALID_ARGUMENT, "stream is NULL");
    assert_fails(hr_workspace_get(stream, NULL, (hr_workspace_kind)2, &span), HR_INVALID_ARGUMENT, "no kind");
    assert_fails(hr_workspace_get(stream, NULL, HR_WORKSPACE_BLAS, NULL), HR_INVALID_ARGUMENT, "out is NULL");
    assert_fails(hr_workspace_bind(stream, NULL), HR_INVALID_ARGUMENT, "handle is NULL");
    assert_fails(hr_workspace_release(NULL, NULL), HR_INVALID_ARGUMENT, "stream is NULL");
    assert_fails(hr_workspace_hold_create(NULL, &hold), HR_INVALID_ARGUMENT, "stream is NULL");
    assert_fails(hr_workspace_enter(NULL, stream), HR_INVALID_ARGUMENT, "hold is NULL");
    assert_fails(hr_workspace_leave(NULL, stream), HR_INVALID_ARGUMENT, "hold is NULL");
    hr_workspace_hold_destroy(NULL);
}

TEST(what_cannot_be_captured_leaves_the_capture_good) {
    problem task = start();
    hr_workspace_hold *hold = NULL, *late = NULL;
    hr_graph *graph = NULL;

    assert_ok(hr_matmul_prepare(stream));
    assert_ok(hr_workspace_hold_create(stream, &hold));
    assert_ok(hr_capture_begin(stream));
    assert_fails(hr_workspace_release(stream, NULL), HR_UNSUPPORTED, "after the capture has ended");
    assert_fails(hr_workspace_hold_create(stream, &late), HR_UNSUPPORTED, "before the capture begins");
    assert_fails(hr_workspace_enter(hold, stream), HR_UNSUPPORTED, "round the graph's launch");
    assert_ok(solve(&task, stream));
    assert_ok(hr_capture_end(stream, &graph));
    assert_ok(hr_graph_launch(graph, stream));
    hr_graph_destroy(graph);
    hr_workspace_hold_destroy(hold);
    assert_true(is_solved(&task));
}

static hr_workspace_hold *entered;
static hr_status leave_entered(void) { return hr_workspace_leave(entered, stream); }
static hr_status prepare(void) { return hr_matmul_prepare(stream); }

TEST(entering_and_leaving_must_pair_up_on_one_thread) {
    assert_ok(hr_workspace_hold_create(stream, &entered));
    assert_fails(leave_entered(), HR_INVALID_ARGUMENT, "has not entered");
    assert_ok(hr_workspace_enter(entered, stream));
    assert_fails(hr_workspace_enter(entered, stream), HR_INVALID_ARGUMENT, "already");
    assert_int_equal(on_another_thread(leave_entered), HR_INVALID_ARGUMENT);
    assert_ok(prepare());
    assert_fails(hr_workspace_leave(entered, NULL), HR_INVALID_ARGUMENT, "stream is NULL");
    assert_int_equal(on_another_thread(prepare), HR_OK);
    assert_ok(hr_workspace_enter(entered, stream));
    hr_workspace_hold_destroy(entered);
    assert_int_equal(on_another_thread(prepare), HR_OK);
}

int run_refusal_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_size_is_checked_against_its_span),
        CASE(sizes_that_overflow_are_refused),
        CASE(an_output_may_overlap_nothing),
        CASE(memory_that_the_device_cannot_use_is_refused),
        CASE(null_and_unknown_arguments_are_refused),
        CASE(what_cannot_be_captured_leaves_the_capture_good),
        CASE(entering_and_leaving_must_pair_up_on_one_thread),
    };

    return cmocka_run_group_tests_name("refusals", tests, NULL, NULL);
}
