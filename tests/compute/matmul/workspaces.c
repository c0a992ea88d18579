/* Workspaces under graphs and threads: how many there are, how long they live, and that their users keep apart. */
#include <pthread.h>
#include <stdlib.h>

#include "device/conformance/engine.h"
#include "device/memory.h"
#include "driver/blas.h"
#include "problem.h"

enum { GRAPHS = 200, THREADS = 8 };

static char handles[3]; /* only their addresses matter */

static size_t repeats(void) { return on_real_gpu() ? 50 : 3; }

/* The result of an eager call, checked. The problem is left unsolved. */
static char *eager_result(const problem *task) {
    assert_ok(solve(task, stream));
    assert_ok(hr_stream_synchronize(stream));
    assert_true(is_solved(task));
    char *result = snapshot(task);
    reset(task);
    return result;
}

/* It runs before any product, which on HIP loads rocBLAS. */
TEST(binding_needs_the_library_that_made_the_handle) {
    assert_fails(hr_workspace_bind(stream, handles), HR_UNSUPPORTED,
                 traits()->host_addressable ? "no BLAS handles" : "has not loaded");
    assert_int_equal(workspace_bytes(), 0);
}

/* It runs next, so the library is opened inside the capture too. */
TEST(a_first_matmul_inside_a_capture_works) {
    const problem *task = new_deep_problem(1);
    hr_graph *graph = NULL;

    if (hr_device_describe(device)->kind == HR_DEVICE_HIP) {
        assert_ok(hr_capture_begin(stream));
        assert_fails(solve(task, stream), HR_UNSUPPORTED, "call hr_matmul_prepare()");
        assert_ok(hr_capture_end(stream, &graph));
        hr_graph_destroy(graph);
        assert_ok(hr_matmul_prepare(stream));
    }
    graph = capture_solving(task, 1, stream);
    assert_true(is_untouched(task));
    assert_ok(hr_graph_launch(graph, other_stream));
    hr_graph_destroy(graph);
    assert_true(is_solved(task));
}

static size_t count_workspace_writes(const problem *task) {
    hr_span workspace = workspace_of(stream, NULL, HR_WORKSPACE_BLASLT);
    char *before = new_pattern(workspace.size, 7), *after = malloc(workspace.size);
    size_t changed = 0;

    assert_ok(hr_upload(workspace, before, workspace.size));
    free(eager_result(task));
    assert_ok(hr_download(after, workspace, workspace.size));
    for (size_t i = 0; i < workspace.size; i++) changed += before[i] != after[i];
    free(before);
    free(after);
    print_message("%s %zu x %zu x %zu changed %zu of the workspace's %zu bytes\n", hr_dtype_name(task->product.dtype),
                  task->product.m, task->product.n, task->product.k, changed, workspace.size);
    return changed;
}

/* Otherwise the tests of order below would prove nothing. They use the shape that this one ends on. */
TEST(the_deep_product_writes_to_its_workspace) {
    while (count_workspace_writes(new_deep_problem(1)) == 0) assert_true(try_another_deep_shape());
}

/* ---- Hazard 3 ---- */

typedef struct growth {
    int64_t counted, by_driver;
} growth;

static growth memory_in_use(growth since) {
    hr_memory_usage usage = {.struct_size = sizeof usage};
    uint64_t free_bytes = 0;

    assert_ok(hr_device_usage(device, &usage));
    assert_ok(hr_device_free_memory(device, &free_bytes));
    return (growth){(int64_t)usage.device - since.counted, -(int64_t)free_bytes - since.by_driver};
}

/* An engine that takes a workspace for each call, which each graph must then keep. */
static struct {
    void *session;
    hr_buffer *workspaces[GRAPHS];
    size_t count;
} naive;

static hr_status solve_naively(const problem *task, hr_stream *on) {
    const hr_product *p = &task->product;
    hr_status status;

    assert_ok(hr_buffer_create_internal(device, workspace_size(), &naive.workspaces[naive.count]));
    hr_gemm gemm = {.dtype = p->dtype,
                    .m = p->m,
                    .n = p->n,
                    .k = p->k,
                    .batch = 1,
                    .alpha = 1,
                    .a = {.address = task->spans[A].address, .leading = p->k},
                    .b = {.address = task->spans[B].address, .leading = p->k, .transposed = true},
                    .out = {.address = task->spans[OUT].address, .leading = p->n},
                    .workspace = hr_buffer_span(naive.workspaces[naive.count++]).address,
                    .workspace_size = workspace_size(),
                    .stream = hr_stream_native(on)};
    HR_ON_DEVICE(status, device, hr_blas_of(device->info.kind)->multiply(naive.session, &gemm));
    return status;
}

/* From the first graph to the last. Every graph is replayed, and must give the eager result bit for bit. */
static growth capture_many(const char *who, hr_status (*queue)(const problem *, hr_stream *)) {
    const problem *task = new_deep_problem(2);
    char *expected = eager_result(task);
    hr_graph *graphs[GRAPHS];
    growth grown = {0};

    for (size_t i = 0; i < GRAPHS; i++) {
        assert_ok(hr_capture_begin(stream));
        assert_ok(queue(task, stream));
        assert_ok(hr_capture_end(stream, &graphs[i]));
        if (i == 0) grown = memory_in_use(grown);
    }
    grown = memory_in_use(grown);
    for (size_t i = 0; i < GRAPHS; i++) {
        reset(task);
        assert_ok(hr_graph_launch(graphs[i], i % 2 ? stream : other_stream));
        hr_graph_destroy(graphs[i]);
        assert_matches(task, expected);
    }
    free(expected);
    print_message("%s: %d graphs grew by %.1f MiB as counted, and by %.1f MiB as the driver says\n", who, GRAPHS,
                  (double)grown.counted / MIB, (double)grown.by_driver / MIB);
    return grown;
}

static bool driver_tells_free_memory(void) { return !traits()->integrated && !traits()->host_addressable; }
static int64_t naive_growth(void) { return (GRAPHS - 1) * (int64_t)workspace_size(); }

TEST(a_workspace_for_each_call_grows_with_every_graph) {
    const hr_blas *blas = hr_blas_of(device->info.kind);
    hr_status status;

    HR_ON_DEVICE(status, device, blas->open(&naive.session));
    assert_ok(status);
    growth grown = capture_many("a workspace for each call", solve_naively);
    HR_ON_DEVICE(status, device, (blas->close(naive.session), HR_OK));
    while (naive.count > 0) hr_buffer_destroy(naive.workspaces[--naive.count]);
    assert_ok(status);
    assert_int_equal(grown.counted, naive_growth());
    if (driver_tells_free_memory()) assert_true(grown.by_driver > naive_growth() / 2);
}

/* The driver's figure includes the graphs themselves. */
TEST(our_graphs_allocate_no_workspace_after_the_first) {
    growth grown = capture_many("headrace", solve);

    assert_int_equal(grown.counted, 0);
    assert_int_equal(workspace_bytes(), workspace_size());
    if (driver_tells_free_memory()) assert_true(grown.by_driver < naive_growth() / 10);
}

static hr_status solve_step(void *task, hr_stream *on, const hr_ring_slot *slots) {
    (void)slots;
    return solve(task, on);
}

/* The default stream cannot be captured, so its replays are captured on another. */
TEST(replays_on_the_default_stream_multiply_and_share_one_workspace) {
    problem *task = new_deep_problem(13);
    hr_replay *replays[2];
    hr_stream *legacy = NULL;
    hr_ring *ring = NULL;
    hr_ring_slot slot;

    assert_ok(hr_stream_wrap(device, NULL, &legacy));
    assert_ok(hr_input_ring_create(device, 3, 8, &ring));
    assert_ok(hr_matmul_prepare(legacy));
    for (size_t i = 0; i < COUNT(replays); i++) assert_ok(hr_replay_create(solve_step, task, &replays[i]));
    for (size_t step = 0; step < 6; step++) {
        reset(task);
        assert_ok(hr_ring_acquire(ring, HR_FOREVER, &slot));
        assert_ok(hr_ring_replay(&slot, 1, legacy, replays[step / 3]));
        assert_ok(hr_stream_synchronize(legacy));
        assert_true(is_solved(task));
        assert_int_equal(workspace_bytes(), 2 * workspace_size());
    }
    for (size_t i = 0; i < COUNT(replays); i++) hr_replay_destroy(replays[i]);
    hr_ring_destroy(ring);
    hr_stream_destroy(legacy);
}

/* ---- Order ---- */

typedef struct worker {
    pthread_t thread;
    const problem *task;
    hr_stream *on;
    size_t times;
    hr_status status;
} worker;

static void *work(void *argument) {
    worker *self = argument;

    for (size_t i = 0; i < self->times && self->status == HR_OK; i++) self->status = solve(self->task, self->on);
    if (self->status == HR_OK) self->status = hr_stream_synchronize(self->on);
    if (self->status != HR_OK) print_error("%s\n", hr_last_error());
    return NULL;
}

/* With NULL, each thread has a stream of its own. */
static void threads_agree_with_one(hr_stream *shared) {
    worker workers[THREADS];
    char *expected[THREADS];

    for (size_t i = 0; i < THREADS; i++) {
        workers[i] = (worker){.task = new_deep_problem(i), .on = shared, .times = 4 * repeats()};
        expected[i] = eager_result(workers[i].task);
        if (!shared) assert_ok(hr_stream_create(device, &workers[i].on));
    }
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    for (size_t i = 0; i < THREADS; i++) pthread_join(workers[i].thread, NULL);
    if (!shared) assert_int_equal(workspace_bytes(), (THREADS + 1) * workspace_size());
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, HR_OK);
        assert_matches(workers[i].task, expected[i]);
        free(expected[i]);
        if (!shared) hr_stream_destroy(workers[i].on);
    }
}

TEST(eight_threads_on_eight_streams_agree_with_one) {
    threads_agree_with_one(NULL);
    assert_int_equal(workspace_bytes(), workspace_size());
}

TEST(eight_threads_on_one_stream_agree_with_one) {
    threads_agree_with_one(stream);
    assert_int_equal(workspace_bytes(), workspace_size());
}

TEST(eight_threads_on_their_default_streams_agree_with_one) {
    hr_stream *per_thread = NULL;

    assert_ok(hr_stream_wrap(device, ENGINE_PER_THREAD_STREAM, &per_thread));
    threads_agree_with_one(per_thread);
    hr_stream_destroy(per_thread);
}

/* Each product adds into its output, so that a collision in any of them shows at the end. */
static problem *new_accumulating_problem(uint64_t seed, char **expected) {
    recipe wanted = {.product = new_deep_problem(seed)->product, .seed = seed};

    wanted.product.beta = 1;
    problem *task = new_problem(wanted);
    for (size_t i = 0; i < 2 * repeats(); i++) assert_ok(solve(task, stream));
    assert_ok(hr_stream_synchronize(stream));
    *expected = snapshot(task);
    reset(task);
    return task;
}

static void finish_both(const problem *const tasks[2], char *expected[2]) {
    assert_ok(hr_stream_synchronize(other_stream));
    assert_ok(hr_stream_synchronize(stream));
    for (size_t i = 0; i < 2; i++) {
        assert_matches(tasks[i], expected[i]);
        free(expected[i]);
    }
}

TEST(two_graphs_of_one_stream_replay_at_once_on_two) {
    char *expected[2];
    const problem *const tasks[] = {new_accumulating_problem(3, &expected[0]),
                                    new_accumulating_problem(4, &expected[1])};
    hr_graph *graphs[] = {capture_solving(tasks[0], repeats(), stream), capture_solving(tasks[1], repeats(), stream)};

    for (size_t i = 0; i < 4; i++) assert_ok(hr_graph_launch(graphs[i % 2], i % 2 ? other_stream : stream));
    finish_both(tasks, expected);
    for (size_t i = 0; i < 2; i++) hr_graph_destroy(graphs[i]);
}

/* The first eager calls come before the capture, when no event is kept. */
TEST(a_graph_on_another_stream_keeps_apart_from_eager_calls) {
    char *expected[2];
    const problem *const tasks[] = {new_accumulating_problem(5, &expected[0]),
                                    new_accumulating_problem(6, &expected[1])};
    hr_graph *graph = NULL;

    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < repeats(); i++) assert_ok(solve(tasks[0], stream));
        if (!graph) graph = capture_solving(tasks[1], repeats(), stream);
        assert_ok(hr_graph_launch(graph, other_stream));
    }
    finish_both(tasks, expected);
    hr_graph_destroy(graph);
}

TEST(a_stream_that_joins_a_capture_brings_its_own_workspace) {
    const problem *first = new_deep_problem(7), *second = new_deep_problem(8), *eager = new_deep_problem(9);

    assert_ok(solve(eager, other_stream));
    hr_graph *graph = capture_on_both(first, second);
    assert_ok(hr_graph_launch(graph, stream));
    hr_graph_destroy(graph);
    assert_true(is_solved(first) && is_solved(second) && is_solved(eager));
    assert_int_equal(workspace_bytes(), 2 * workspace_size());
}

/* ---- Lifetimes and names ---- */

TEST(a_graph_keeps_its_workspace_past_the_release_and_the_stream) {
    const problem *task = new_deep_problem(10);

    assert_ok(hr_matmul_prepare(stream));
    hr_graph *graph = capture_solving(task, 1, stream);
    for (size_t i = 0; i < 3; i++) {
        assert_ok(hr_workspace_release(stream, NULL));
        assert_int_equal(workspace_bytes(), workspace_size());
        assert_ok(hr_matmul_prepare(stream));
    }
    hr_stream_destroy(stream);
    stream = NULL;
    assert_int_equal(workspace_bytes(), workspace_size());
    assert_ok(hr_graph_launch(graph, other_stream));
    hr_graph_destroy(graph);
    assert_true(is_solved(task));
    assert_int_equal(workspace_bytes(), 0);
}

TEST(a_graph_keeps_a_workspace_that_was_lent_before_its_capture) {
    hr_graph *graph = NULL;

    workspace_of(stream, handles, HR_WORKSPACE_BLAS);
    assert_ok(hr_capture_begin(stream));
    assert_ok(queue_delay(stream));
    assert_ok(hr_capture_end(stream, &graph));
    assert_ok(hr_workspace_release(stream, handles));
    assert_int_equal(workspace_bytes(), workspace_size());
    hr_graph_destroy(graph);
    assert_int_equal(workspace_bytes(), 0);
}

TEST(a_graph_keeps_a_workspace_that_was_lent_to_a_stream_that_joined) {
    hr_graph *graph = NULL;

    workspace_of(other_stream, handles, HR_WORKSPACE_BLAS);
    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_stream_wait(other_stream, event));
    assert_ok(queue_delay(other_stream));
    assert_ok(hr_event_record(event, other_stream));
    assert_ok(hr_stream_wait(stream, event));
    assert_ok(hr_capture_end(stream, &graph));
    hr_stream_destroy(other_stream);
    other_stream = NULL;
    assert_int_equal(workspace_bytes(), workspace_size());
    assert_ok(hr_graph_launch(graph, stream));
    hr_graph_destroy(graph);
    assert_int_equal(workspace_bytes(), 0);
}

TEST(graphs_holds_and_streams_may_outlive_their_device) {
    const problem *task = new_deep_problem(11);
    hr_workspace_hold *hold = NULL;

    assert_ok(solve(task, other_stream));
    assert_ok(solve(new_deep_problem(12), stream));
    hr_graph *graph = capture_solving(task, 1, stream);
    assert_ok(hr_workspace_hold_create(stream, &hold));
    hr_device_close(device);
    device = NULL;
    assert_fails(solve(task, stream), HR_INVALID_ARGUMENT, "has been closed");
    assert_fails(hr_workspace_enter(hold, stream), HR_INVALID_ARGUMENT, "has been closed");
    hr_graph_destroy(graph);
    hr_workspace_hold_destroy(hold);
}

TEST(each_pair_of_handle_and_stream_has_one_aligned_workspace) {
    hr_span spans[8];

    reopen_with((hr_settings){.unified_workspace = HR_OFF, .workspace_size = 96 * KIB});
    for (size_t i = 0; i < 2 * COUNT(spans); i++) {
        hr_span span =
            workspace_of(i & 1 ? stream : other_stream, i & 2 ? handles : NULL, (hr_workspace_kind)(i / 4 % 2));

        if (i < COUNT(spans)) spans[i] = span;
        assert_ptr_equal(span.address, spans[i % COUNT(spans)].address);
        assert_true(span.size == 96 * KIB && (uintptr_t)span.address % HR_ALIGNMENT == 0);
    }
    assert_int_equal(workspace_bytes(), COUNT(spans) * 96 * KIB);
    assert_ok(hr_workspace_release(stream, handles));
    assert_ok(hr_workspace_release(stream, handles));
    assert_int_equal(workspace_bytes(), (COUNT(spans) - 2) * 96 * KIB);
}

TEST(unified_handles_share_between_kinds_but_not_within_one) {
    reopen_with((hr_settings){.unified_workspace = HR_ON});
    void *common = workspace_of(stream, &handles[0], HR_WORKSPACE_BLAS).address;
    void *second = workspace_of(stream, &handles[1], HR_WORKSPACE_BLAS).address;

    assert_ptr_not_equal(second, common);
    assert_ptr_equal(workspace_of(stream, &handles[1], HR_WORKSPACE_BLASLT).address, second);
    assert_ptr_equal(workspace_of(stream, &handles[2], HR_WORKSPACE_BLASLT).address, common);
    assert_ptr_equal(workspace_of(stream, &handles[0], HR_WORKSPACE_BLASLT).address, common);
    assert_ptr_equal(workspace_of(stream, NULL, HR_WORKSPACE_BLASLT).address, common);
    assert_ptr_not_equal(workspace_of(other_stream, &handles[0], HR_WORKSPACE_BLAS).address, common);
    assert_ok(hr_workspace_release(stream, &handles[0]));
    assert_int_equal(workspace_bytes(), 3 * workspace_size());
}

static void *address_on(uintptr_t native) {
    hr_stream *wrapped = NULL;
    hr_span span = {0};

    if (hr_stream_wrap(device, (void *)native, &wrapped) == HR_OK) /* NOLINT(performance-no-int-to-ptr) */
        hr_workspace_get(wrapped, NULL, HR_WORKSPACE_BLASLT, &span);
    hr_stream_destroy(wrapped);
    return span.address;
}

static void *other_threads;
static hr_status ask_for_own(void) { return (other_threads = address_on(HR_PER_THREAD_STREAM)) ? HR_OK : HR_NOT_FOUND; }

TEST(a_workspace_belongs_to_the_vendors_stream_however_it_is_named) {
    void *own = address_on(HR_PER_THREAD_STREAM);

    assert_ptr_equal(address_on(0), address_on(HR_LEGACY_STREAM));
    assert_ptr_equal(address_on((uintptr_t)hr_stream_native(stream)), workspace_of(stream, NULL, 0).address);
    for (size_t i = 0; i < 5; i++) assert_int_equal(on_another_thread(ask_for_own), HR_OK);
    assert_ptr_not_equal(other_threads, own);
    assert_ptr_equal(address_on(HR_PER_THREAD_STREAM), own);
    assert_int_equal(workspace_bytes(), 4 * workspace_size());
}

int run_workspace_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(binding_needs_the_library_that_made_the_handle),
        CASE(a_first_matmul_inside_a_capture_works),
        CASE(the_deep_product_writes_to_its_workspace),
        CASE(our_graphs_allocate_no_workspace_after_the_first),
        CASE(a_workspace_for_each_call_grows_with_every_graph),
        CASE(replays_on_the_default_stream_multiply_and_share_one_workspace),
        CASE(eight_threads_on_eight_streams_agree_with_one),
        CASE(eight_threads_on_one_stream_agree_with_one),
        CASE(eight_threads_on_their_default_streams_agree_with_one),
        CASE(two_graphs_of_one_stream_replay_at_once_on_two),
        CASE(a_graph_on_another_stream_keeps_apart_from_eager_calls),
        CASE(a_stream_that_joins_a_capture_brings_its_own_workspace),
        CASE(a_graph_keeps_its_workspace_past_the_release_and_the_stream),
        CASE(a_graph_keeps_a_workspace_that_was_lent_before_its_capture),
        CASE(a_graph_keeps_a_workspace_that_was_lent_to_a_stream_that_joined),
        CASE(graphs_holds_and_streams_may_outlive_their_device),
        CASE(each_pair_of_handle_and_stream_has_one_aligned_workspace),
        CASE(unified_handles_share_between_kinds_but_not_within_one),
        CASE(a_workspace_belongs_to_the_vendors_stream_however_it_is_named),
    };

    return cmocka_run_group_tests_name("workspaces", tests, NULL, NULL);
}
