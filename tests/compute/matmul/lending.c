/* A graph that has a workspace in common with the caller's own BLAS calls is refused where it could race them. */
#include "device/conformance/engine.h"
#include "problem.h"

static char handle; /* only its address matters */

static hr_stream *wrap(void *native) {
    hr_stream *wrapped = NULL;

    assert_ok(hr_stream_wrap(device, native, &wrapped));
    return wrapped;
}

static hr_graph *lend_and_capture(const problem *task, hr_stream *home) {
    assert_ok(hr_matmul_prepare(home));
    workspace_of(home, &handle, HR_WORKSPACE_BLAS);
    return capture_solving(task, 1, home);
}

static void assert_launches(hr_graph *graph, const problem *task, hr_stream *on) {
    assert_ok(hr_graph_launch(graph, on));
    assert_ok(hr_stream_synchronize(on));
    assert_true(is_solved(task));
    reset(task);
}

TEST(a_graph_stays_on_its_stream_if_the_wrapper_goes_before_the_handle_is_released) {
    if (!engine_has_gpu()) skip_because("a program has no streams of its own on the CPU");
    const problem *task = new_deep_problem(1);
    void *native = engine_stream_create(false);
    hr_stream *home = wrap(native);
    hr_graph *graph = lend_and_capture(task, home);

    hr_stream_destroy(home);
    assert_fails(hr_graph_launch(graph, other_stream), HR_UNSUPPORTED, "hr_workspace_release()");
    home = wrap(native);
    assert_launches(graph, task, home);
    assert_ok(hr_workspace_release(home, &handle));
    hr_stream_destroy(home);
    engine_stream_destroy(native);
    assert_launches(graph, task, other_stream);
    hr_graph_destroy(graph);
}

TEST(a_stream_of_ours_or_a_default_one_needs_no_wrapper) {
    const problem *task = new_deep_problem(1);
    void *const natives[] = {hr_stream_native(stream), ENGINE_PER_THREAD_STREAM};

    workspace_of(stream, &handle, HR_WORKSPACE_BLAS);
    for (size_t i = 0; i < COUNT(natives); i++) {
        hr_stream *brief = wrap(natives[i]);
        hr_graph *graph = lend_and_capture(task, brief);

        hr_stream_destroy(brief);
        assert_launches(graph, task, other_stream);
        hr_graph_destroy(graph);
    }
}

static hr_status launch_beside_capture(hr_graph *graph, void *captured) {
    engine_begin_capture(captured);
    hr_status status = hr_graph_launch(graph, other_stream);
    assert_int_equal(engine_end_capture(captured), 0);
    return status;
}

static void assert_needs_a_hold_beside_capture(hr_stream *home, void *captured) {
    const problem *task = new_deep_problem(1);
    hr_graph *graph = lend_and_capture(task, home);
    hr_workspace_hold *hold = NULL;

    assert_fails(launch_beside_capture(graph, captured), HR_UNSUPPORTED, "hr_workspace_hold_create()");
    assert_launches(graph, task, other_stream);
    assert_ok(hr_workspace_hold_create(home, &hold));
    assert_ok(hr_workspace_enter(hold, other_stream));
    assert_ok(hr_workspace_leave(hold, other_stream));
    assert_ok(launch_beside_capture(graph, captured));
    hr_graph_destroy(graph);
    hr_workspace_hold_destroy(hold);
    assert_true(is_solved(task));
}

TEST(a_graph_needs_a_hold_while_the_caller_captures_its_stream) {
    if (!engine_has_gpu()) skip_because("the CPU has no vendor's capture");
    assert_needs_a_hold_beside_capture(stream, hr_stream_native(stream));
}

TEST(one_of_a_threads_default_stream_needs_it_while_any_blocking_stream_captures) {
    if (!engine_has_gpu()) skip_because("the CPU has no vendor's capture");
    hr_stream *own = wrap(ENGINE_PER_THREAD_STREAM);
    void *blocking = engine_stream_create(true);

    assert_needs_a_hold_beside_capture(own, blocking);
    engine_stream_destroy(blocking);
    hr_stream_destroy(own);
}

TEST(a_capture_of_ours_that_cannot_begin_does_not_pass_for_the_callers) {
    if (!engine_has_gpu()) skip_because("the CPU has no vendor's capture");
    hr_graph *graph = lend_and_capture(new_deep_problem(1), stream);

    engine_begin_capture(hr_stream_native(stream));
    assert_fails(hr_capture_begin(stream), HR_INVALID_ARGUMENT, "already capturing");
    hr_status status = hr_graph_launch(graph, other_stream);
    assert_int_equal(engine_end_capture(hr_stream_native(stream)), 0);
    hr_graph_destroy(graph);
    assert_int_equal(status, HR_UNSUPPORTED);
}

int run_lending_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_graph_stays_on_its_stream_if_the_wrapper_goes_before_the_handle_is_released),
        CASE(a_stream_of_ours_or_a_default_one_needs_no_wrapper),
        CASE(a_graph_needs_a_hold_while_the_caller_captures_its_stream),
        CASE(one_of_a_threads_default_stream_needs_it_while_any_blocking_stream_captures),
        CASE(a_capture_of_ours_that_cannot_begin_does_not_pass_for_the_callers),
    };

    return cmocka_run_group_tests_name("lending", tests, NULL, NULL);
}
