/* What only the simulator can show: the calls that are made, their failures, and graphs that the caller owns. */

#include "base/os_library.h"
#include "device/device.h"
#include "driver/blas_library.h"
#include "driver/library_names.h"
#include "problem.h"
#include "sim/control.h"

static bool on_hip(void) { return hr_device_describe(device)->kind == HR_DEVICE_HIP; }
#define EITHER(cuda, hip) (on_hip() ? (hip) : (cuda))
#define LT_CALLS(name) sim_count_function(EITHER("cublasLt" name, "hipblasLt" name))

/* The driver's table stands in for the caller's own use of the vendor's library. */
#define BY_CALLER(call)                                                                                                \
    do {                                                                                                               \
        hr_status called;                                                                                              \
        HR_ON_DEVICE(called, device, device->driver->call);                                                            \
        assert_ok(called);                                                                                             \
    } while (0)

static void *callers_graph(const problem *task) {
    void *graph = NULL;

    BY_CALLER(capture_begin(hr_stream_native(stream)));
    assert_ok(solve(task, stream));
    BY_CALLER(capture_end(hr_stream_native(stream), &graph));
    return graph;
}

static void destroy_native(void (*destroy)(void *), void *object) {
    hr_entry entry;

    assert_ok(hr_device_enter(device, &entry));
    destroy(object);
    hr_device_leave(device, &entry);
}

static void finish(void) {
    assert_ok(hr_stream_synchronize(other_stream));
    assert_ok(hr_stream_synchronize(stream));
}

static uint64_t event_calls(void) {
    return sim_count_function(EITHER("cuEventRecord", "hipEventRecord")) +
           sim_count_function(EITHER("cuStreamWaitEvent", "hipStreamWaitEvent"));
}

TEST(a_product_runs_only_when_it_is_waited_for) {
    const problem *task = new_deep_problem(1);

    assert_ok(solve(task, stream));
    assert_true(is_untouched(task));
    finish();
    assert_true(is_solved(task));
}

TEST(a_repeated_product_costs_one_blas_call_and_no_event) {
    const problem *task = new_deep_problem(1);

    assert_ok(solve(task, stream));
    hr_graph_destroy(capture_solving(task, 1, stream));
    sim_reset();
    for (size_t i = 0; i < 10; i++) assert_ok(solve(task, stream));
    assert_int_equal(LT_CALLS("Matmul"), 10);
    assert_int_equal(LT_CALLS("MatmulAlgoGetHeuristic") + LT_CALLS("MatmulDescSetAttribute") + event_calls(), 0);
    assert_int_equal(sim_count(SIM_ALLOCATE) + sim_count(SIM_CREATE) + sim_count(SIM_SYNCHRONIZE), 0);
}

TEST(the_cache_of_algorithms_is_bounded_and_keeps_what_is_in_use) {
    problem task = *new_problem((recipe){.product = {.dtype = HR_DTYPE_F32, .m = 1, .n = 1, .k = 1}});

    sim_reset();
    for (size_t i = 0; i < 2000; i++) {
        task.product.leading_a = i % 2 ? i + 1 : 0;
        assert_ok(solve(&task, stream));
    }
    assert_int_equal(LT_CALLS("MatmulAlgoGetHeuristic"), 1001);
    assert_in_range(LT_CALLS("MatmulDescCreate") - LT_CALLS("MatmulDescDestroy"), 400, 512);
}

static uint64_t rocblas_products(void) { return sim_count_function("rocblas_gemm_strided_batched_ex"); }

TEST(a_product_that_blaslt_turns_down_goes_to_rocblas_and_is_not_offered_again) {
    const char *heuristic = EITHER("cublasLtMatmulAlgoGetHeuristic", "hipblasLtMatmulAlgoGetHeuristic");

    for (size_t i = 0; i < 3; i++) {
        const hr_dtype types[] = {HR_DTYPE_F32, HR_DTYPE_F16, HR_DTYPE_BF16};
        const problem *task =
            new_problem((recipe){.product = {.dtype = types[i], .m = 9000, .n = 2, .k = 3}, .with_bias = true});

        sim_reset();
        sim_fail_function(heuristic, 1, SIM_ONCE, 1); /* an invalid value */
        for (size_t again = 0; again < 2; again++) assert_int_equal(solve(task, stream), EITHER(HR_UNSUPPORTED, HR_OK));
        finish();
        assert_true(on_hip() ? is_solved(task) && rocblas_products() > 0 : is_untouched(task));
        assert_int_equal(LT_CALLS("MatmulAlgoGetHeuristic"), 1);
        assert_int_equal(LT_CALLS("Matmul"), 0);
    }
}

TEST(a_new_stream_takes_over_a_destroyed_ones_handle) {
    sim_reset();
    for (size_t i = 0; i < 5; i++) {
        hr_stream *brief = NULL;

        assert_ok(hr_stream_create(device, &brief));
        assert_ok(hr_matmul_prepare(brief));
        hr_stream_destroy(brief);
        assert_int_equal(workspace_bytes(), 0);
    }
    assert_int_equal(LT_CALLS("Create"), 1);
}

/* The simulator never reuses a handle, so this checks the wait that such a stream would need. */
TEST(a_stream_that_is_wrapped_anew_waits_for_the_earlier_work) {
    const problem *task = new_deep_problem(1);
    hr_stream *wrapped = NULL;
    void *native = NULL;

    BY_CALLER(stream_create(&native));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(hr_stream_wrap(device, native, &wrapped));
        sim_reset();
        assert_ok(solve(task, wrapped));
        assert_int_equal(event_calls(), i);
        hr_stream_destroy(wrapped);
    }
    destroy_native(device->driver->stream_destroy, native);
}

TEST(a_graph_outlives_the_callers_stream_and_follows_its_work) {
    const problem *eager = new_deep_problem(1), *captured = new_deep_problem(2);
    hr_stream *wrapped = NULL;
    void *native = NULL;

    BY_CALLER(stream_create(&native));
    assert_ok(hr_stream_wrap(device, native, &wrapped));
    assert_ok(hr_matmul_prepare(wrapped));
    hr_graph *graph = capture_solving(captured, 1, wrapped);
    assert_ok(solve(eager, wrapped));
    sim_reset();
    hr_stream_destroy(wrapped);
    assert_int_equal(event_calls(), 2); /* the mark moves, as HIP's event would point to the dead stream */
    destroy_native(device->driver->stream_destroy, native);
    assert_ok(hr_graph_launch(graph, stream));
    hr_graph_destroy(graph);
    assert_true(is_solved(eager) && is_solved(captured));
}

TEST(the_callers_graphs_collide_on_two_streams_with_no_hold) {
    assert_ok(hr_matmul_prepare(stream));
    void *graphs[] = {callers_graph(new_deep_problem(1)), callers_graph(new_deep_problem(2))};

    BY_CALLER(graph_launch(graphs[0], hr_stream_native(stream)));
    BY_CALLER(graph_launch(graphs[1], hr_stream_native(other_stream)));
    assert_int_equal(sim_take_misuses(), EITHER(1, 2)); /* hipBLASLt's handle has scratch too */
    finish();
    for (size_t i = 0; i < 2; i++) destroy_native(device->driver->graph_destroy, graphs[i]);
}

TEST(a_hold_orders_the_callers_graphs_and_keeps_their_workspace) {
    const problem *const tasks[] = {new_deep_problem(1), new_deep_problem(2), new_deep_problem(3)};
    hr_workspace_hold *hold = NULL;

    assert_ok(solve(tasks[2], stream));
    assert_ok(hr_workspace_hold_create(stream, &hold));
    void *graphs[] = {callers_graph(tasks[0]), callers_graph(tasks[1])};
    for (size_t i = 0; i < 5; i++) {
        hr_stream *on = i % 2 ? stream : other_stream;

        if (i == 3) assert_ok(hr_workspace_release(stream, NULL));
        assert_ok(hr_workspace_enter(hold, on));
        BY_CALLER(graph_launch(graphs[i % 2], hr_stream_native(on)));
        assert_ok(hr_workspace_leave(hold, on));
        if (i == 2) assert_ok(solve(tasks[2], stream));
    }
    assert_int_equal(workspace_bytes(), workspace_size());
    hr_workspace_hold_destroy(hold);
    assert_int_equal(workspace_bytes(), 0);
    for (size_t i = 0; i < COUNT(tasks); i++) assert_true(is_solved(tasks[i]));
    for (size_t i = 0; i < 2; i++) destroy_native(device->driver->graph_destroy, graphs[i]);
}

TEST(a_workspace_in_the_callers_graph_stays_with_no_hold) {
    const problem *task = new_deep_problem(1);

    assert_ok(hr_matmul_prepare(stream));
    void *graph = callers_graph(task);
    assert_ok(hr_workspace_release(stream, NULL));
    hr_stream_destroy(stream);
    stream = NULL;
    BY_CALLER(graph_launch(graph, hr_stream_native(other_stream)));
    assert_ok(hr_stream_synchronize(other_stream));
    assert_true(is_solved(task));
    destroy_native(device->driver->graph_destroy, graph);
}

static struct { HR_BLAS_HOST_FUNCTIONS(HR_FUNCTION_MEMBER, create, destroy, sgemm) } classic;

static void *new_handle_of(const char *file, const char *const names[3]) {
    void *library = NULL, *handle = NULL;
    hr_function found[3];

    assert_ok(hr_library_open(file, &library));
    for (size_t i = 0; i < COUNT(found); i++) found[i] = hr_library_function(library, names[i]);
    memcpy(&classic, (const void *)found, sizeof classic);
    assert_int_equal(classic.create(&handle), 0);
    return handle;
}

static void *new_handle_on(hr_stream *on) {
    const char *const names[2][3] = {{HR_CUBLAS_HOST_FUNCTIONS(HR_FUNCTION_NAME)},
                                     {HR_ROCBLAS_HOST_FUNCTIONS(HR_FUNCTION_NAME)}};
    void *handle = new_handle_of(EITHER(HR_CUBLAS_13, HR_ROCBLAS_NEWEST), names[on_hip()]);

    assert_ok(hr_workspace_bind(on, handle));
    return handle;
}

static const problem *new_classic_problem(void) {
    return new_problem((recipe){.product = {.dtype = HR_DTYPE_F32, .m = 2, .n = 3, .k = 64}});
}

static void solve_by_caller(void *handle, const problem *task) {
    const float one = 1, zero = 0;
    int plain = EITHER(HR_CUBLAS_OP_N, HR_HIPBLAS_OP_N);
    hr_entry entry;

    assert_ok(hr_device_enter(device, &entry));
    assert_int_equal(classic.sgemm(handle, plain, plain, 3, 2, 64, &one, task->spans[B].address, 3,
                                   task->spans[A].address, 64, &zero, task->spans[OUT].address, 3),
                     0);
    hr_device_leave(device, &entry);
}

static void assert_is_bound(void *handle) {
    const problem *task = new_classic_problem();
    hr_span workspace = word_of(workspace_of(stream, handle, HR_WORKSPACE_BLAS), 0);

    write_word(workspace, 0);
    solve_by_caller(handle, task);
    assert_int_equal(classic.destroy(handle), 0);
    assert_ok(hr_stream_synchronize(stream));
    assert_true(is_solved(task));
    assert_int_not_equal(read_word(workspace), 0);
}

TEST(a_bound_handle_works_on_its_stream_and_in_its_workspace) { assert_is_bound(new_handle_on(stream)); }

/* It runs first, so that only hipBLAS has brought rocBLAS into the process. */
TEST(a_hipblas_handle_is_bound_as_a_rocblas_one_is) {
    if (!on_hip()) skip_because("it is HIP's");
    if (BY_SYSTEM(false, true)) skip_because("a DLL's own dependencies are not sought where the simulator lies");
    void *handle = new_handle_of(HIPBLAS, (const char *[]){"hipblasCreate", "hipblasDestroy", "hipblasSgemm"});

    assert_ok(hr_workspace_bind(stream, handle));
    assert_is_bound(handle);
}

static hr_graph *capture_by_caller(void *handle, const problem *task, hr_stream *on) {
    hr_graph *graph = NULL;

    assert_ok(hr_capture_begin(on));
    solve_by_caller(handle, task);
    assert_ok(hr_capture_end(on, &graph));
    return graph;
}

/* The simulator counts two uses of one workspace that nothing orders as a misuse. */
static void assert_graph_keeps_apart(void *handle, hr_stream *home) {
    const problem *eager = new_classic_problem(), *captured = new_classic_problem();
    hr_graph *graph = capture_by_caller(handle, captured, home);

    solve_by_caller(handle, eager);
    assert_ok(hr_graph_launch(graph, other_stream));
    solve_by_caller(handle, eager);
    assert_int_equal(sim_take_misuses(), 0);
    assert_ok(hr_stream_synchronize(home));
    hr_graph_destroy(graph);
    assert_int_equal(classic.destroy(handle), 0);
    assert_true(is_solved(eager) && is_solved(captured));
}

TEST(a_graph_on_another_stream_keeps_apart_from_the_callers_eager_calls) {
    assert_graph_keeps_apart(new_handle_on(stream), stream);
}

TEST(also_from_those_on_a_threads_default_stream) {
    hr_stream *own = NULL;

    assert_ok(hr_stream_wrap(device, (void *)HR_PER_THREAD_STREAM, &own)); /* NOLINT(*-no-int-to-ptr) */
    assert_graph_keeps_apart(new_handle_on(own), own);
    hr_stream_destroy(own);
}

TEST(also_if_the_handle_was_bound_through_a_wrapper_that_is_gone) {
    hr_stream *brief = NULL;

    assert_ok(hr_stream_wrap(device, hr_stream_native(stream), &brief));
    void *handle = new_handle_on(brief);
    hr_stream_destroy(brief);
    assert_graph_keeps_apart(handle, stream);
}

TEST(also_while_their_stream_captures_the_next_graph) {
    const problem *eager = new_classic_problem(), *captured = new_classic_problem();
    void *handle = new_handle_on(stream);
    hr_graph *graph = capture_by_caller(handle, captured, stream), *next = NULL;

    for (size_t abandons = 0; abandons < 2; abandons++) {
        solve_by_caller(handle, eager);
        assert_ok(hr_capture_begin(stream));
        assert_ok(hr_graph_launch(graph, other_stream));
        if (abandons) hr_capture_abandon(stream);
        if (!abandons) assert_ok(hr_capture_end(stream, &next));
        solve_by_caller(handle, eager);
        assert_int_equal(sim_take_misuses(), 0);
    }
    finish();
    hr_graph_destroy(next);
    hr_graph_destroy(graph);
    assert_int_equal(classic.destroy(handle), 0);
    assert_true(is_solved(eager) && is_solved(captured));
}

TEST(an_absent_library_says_what_to_install) {
    static hr_blas_library absent = {.advice = "install it", .names = {"function"}};

    assert_fails(hr_blas_library_open(&absent, &(hr_library_search){.title = "BLAS", .names = {"libabsent-blas.so"}}),
                 HR_UNSUPPORTED, "install it: no BLAS library was found; tried libabsent-blas.so");
}

static hr_status prepare_other(void) { return hr_matmul_prepare(other_stream); }

TEST(preparing_beside_our_capture_never_spoils_it) {
    hr_graph *graph = NULL;

    assert_ok(hr_capture_begin(stream));
    assert_int_equal(on_another_thread(prepare_other), EITHER(HR_OK, HR_UNSUPPORTED));
    assert_ok(hr_capture_end(stream, &graph));
    hr_graph_destroy(graph);
    assert_ok(prepare_other());
}

TEST(preparing_in_or_beside_the_callers_capture_never_ends_the_process) {
    hr_status status;

    sim_reset();
    BY_CALLER(capture_begin(hr_stream_native(stream)));
    assert_int_equal(hr_matmul_prepare(stream), EITHER(HR_OK, HR_UNSUPPORTED));
    assert_false(sim_capture_was_spoiled());
    assert_int_equal(on_another_thread(prepare_other), EITHER(HR_OK, HR_UNSUPPORTED));
    if (on_hip()) assert_non_null(strstr(thread_message, "hr_matmul_prepare()"));
    HR_ON_DEVICE(status, device, device->driver->capture_end(hr_stream_native(stream), NULL));
    assert_int_equal(status != HR_OK, on_hip());
}

static hr_status use_everything(const problem *task) {
    hr_workspace_hold *hold = NULL;
    hr_graph *graph = NULL;
    hr_status status = solve(task, stream);

    if (status == HR_OK) status = hr_capture_begin(stream);
    if (status == HR_OK) status = solve(task, stream);
    if (status == HR_OK) status = hr_capture_end(stream, &graph);
    if (status == HR_OK) status = hr_graph_launch(graph, other_stream);
    if (status == HR_OK) status = hr_workspace_hold_create(stream, &hold);
    if (status == HR_OK) status = hr_workspace_enter(hold, other_stream);
    if (status == HR_OK) status = hr_workspace_leave(hold, other_stream);
    if (status == HR_OK) status = hr_workspace_release(stream, NULL);
    sim_fail(SIM_ANY, 0, SIM_ONCE);
    hr_capture_abandon(stream);
    hr_workspace_hold_destroy(hold);
    hr_graph_destroy(graph);
    return status;
}

/* The simulator reports any leak or misuse at exit. */
TEST(any_one_driver_call_may_fail) {
    uint64_t nth = 0;

    do {
        free_problems();
        reopen_with((hr_settings){0});
        const problem *task = new_deep_problem(1);
        sim_reset();
        sim_fail(SIM_ANY, ++nth, SIM_ONCE);
        if (use_everything(task) != HR_OK) assert_true(*hr_last_error());
        assert_ok(use_everything(task));
        assert_true(is_solved(task));
        assert_int_equal(workspace_bytes(), 0);
    } while (sim_summarize().injected_failures > 0);
    assert_true(nth > 40);
}

TEST(a_workspace_that_does_not_fit_names_its_setting) {
    reopen_with((hr_settings){.workspace_size = 64 * KIB});
    sim_fail(SIM_ALLOCATE, 1, SIM_ONCE);
    assert_fails(hr_workspace_get(stream, NULL, HR_WORKSPACE_BLAS, &(hr_span){0}), HR_OUT_OF_MEMORY,
                 "HEADRACE_WORKSPACE_SIZE");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        CASE(a_hipblas_handle_is_bound_as_a_rocblas_one_is),
        CASE(a_product_runs_only_when_it_is_waited_for),
        CASE(a_repeated_product_costs_one_blas_call_and_no_event),
        CASE(the_cache_of_algorithms_is_bounded_and_keeps_what_is_in_use),
        CASE(a_product_that_blaslt_turns_down_goes_to_rocblas_and_is_not_offered_again),
        CASE(a_new_stream_takes_over_a_destroyed_ones_handle),
        CASE(a_stream_that_is_wrapped_anew_waits_for_the_earlier_work),
        CASE(a_graph_outlives_the_callers_stream_and_follows_its_work),
        CASE(the_callers_graphs_collide_on_two_streams_with_no_hold),
        CASE(a_hold_orders_the_callers_graphs_and_keeps_their_workspace),
        CASE(a_workspace_in_the_callers_graph_stays_with_no_hold),
        CASE(a_bound_handle_works_on_its_stream_and_in_its_workspace),
        CASE(a_graph_on_another_stream_keeps_apart_from_the_callers_eager_calls),
        CASE(also_from_those_on_a_threads_default_stream),
        CASE(also_if_the_handle_was_bound_through_a_wrapper_that_is_gone),
        CASE(also_while_their_stream_captures_the_next_graph),
        CASE(an_absent_library_says_what_to_install),
        CASE(preparing_beside_our_capture_never_spoils_it),
        CASE(preparing_in_or_beside_the_callers_capture_never_ends_the_process),
        CASE(any_one_driver_call_may_fail),
        CASE(a_workspace_that_does_not_fit_names_its_setting),
    };

    return rig_start(argc, argv) ? cmocka_run_group_tests(tests, NULL, rig_finish) : 2;
}
