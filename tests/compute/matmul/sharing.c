/* Workspaces that pass between users: threads that take turns through holds, and streams that come and go. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "device/device.h"
#include "problem.h"

enum { STREAMS = 12, ROUNDS = 50 };

/* ---- Turns ---- */

typedef struct launcher {
    pthread_t thread;
    hr_graph *graph;
    hr_stream *on;
    hr_workspace_hold *hold; /* or NULL */
    hr_status status;
} launcher;

static atomic_int ready;

/* It launches once both threads are ready, which means inside their holds. */
static void *launch_with_the_other(void *argument) {
    launcher *self = argument;
    hr_status entered = self->hold ? hr_workspace_enter(self->hold, self->on) : HR_OK;

    for (ready++; ready < 2;) sched_yield();
    for (size_t i = 0; self->hold && i < 20; i++) sched_yield(); /* so that a thread with no hold comes first */
    self->status = entered == HR_OK ? hr_graph_launch(self->graph, self->on) : entered;
    if (self->hold && hr_workspace_leave(self->hold, self->on) != HR_OK) self->status = HR_DRIVER_ERROR;
    return NULL;
}

/* Gives the number of launches that were refused. */
static size_t race(launcher both[2]) {
    size_t refused = 0;

    ready = 0;
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&both[i].thread, NULL, launch_with_the_other, &both[i]), 0);
    for (size_t i = 0; i < 2; i++) pthread_join(both[i].thread, NULL);
    for (size_t i = 0; i < 2; i++) {
        assert_true(both[i].status == HR_OK || both[i].status == HR_TIMED_OUT);
        refused += both[i].status != HR_OK;
    }
    return refused;
}

TEST(no_order_of_holds_and_launches_deadlocks) {
    const problem *tasks[4];
    hr_workspace_hold *holds[2];

    for (size_t i = 0; i < COUNT(tasks); i++) tasks[i] = new_deep_problem(i);
    launcher both[] = {{.graph = capture_on_both(tasks[0], tasks[1]), .on = stream},
                       {.graph = capture_on_both(tasks[2], tasks[3]), .on = other_stream}};
    for (size_t i = 0; i < 2; i++) assert_ok(hr_workspace_hold_create(both[i].on, &holds[i]));
    for (size_t round = 0; round < ROUNDS; round++) {
        both[0].hold = holds[round % 2];
        assert_int_equal(race(both), 0);
    }
    /* Each has what the other needs, so one must give way. */
    for (size_t i = 0; i < 2; i++) both[i].hold = holds[i];
    assert_int_equal(race(both), 1);

    for (size_t i = 0; i < 2; i++) hr_workspace_hold_destroy(holds[i]);
    for (size_t i = 0; i < 2; i++) hr_graph_destroy(both[i].graph);
    for (size_t i = 0; i < COUNT(tasks); i++) assert_true(is_solved(tasks[i]));
}

static hr_graph *doomed;
static hr_workspace_hold *abandoned;
static hr_status destroy_doomed(void) { return hr_graph_destroy(doomed), HR_OK; }
static hr_status enter_and_end(void) { return hr_workspace_enter(abandoned, other_stream); }

TEST(a_destructor_does_not_wait_for_a_thread_inside_a_hold) {
    hr_workspace_hold *hold = NULL;

    assert_ok(hr_matmul_prepare(stream));
    doomed = capture_solving(new_deep_problem(1), 1, stream);
    assert_ok(hr_workspace_hold_create(stream, &hold));
    assert_ok(hr_workspace_enter(hold, stream));
    assert_int_equal(on_another_thread(destroy_doomed), HR_OK);
    assert_ok(hr_workspace_leave(hold, stream));
    hr_workspace_hold_destroy(hold);
}

TEST(a_thread_that_ends_inside_a_hold_leaves_it) {
    assert_ok(hr_workspace_hold_create(stream, &abandoned));
    assert_int_equal(on_another_thread(enter_and_end), HR_OK);
    assert_ok(solve(new_deep_problem(1), stream));
    hr_workspace_hold_destroy(abandoned);
}

/* ---- Streams that come and go ---- */

static hr_stream *new_stream(bool wrapped) {
    hr_stream *made = NULL;
    void *native = NULL;
    hr_status status;

    if (wrapped) {
        HR_ON_DEVICE(status, device, device->driver->stream_create(&native));
        assert_ok(status);
    }
    assert_ok(wrapped ? hr_stream_wrap(device, native, &made) : hr_stream_create(device, &made));
    assert_ok(hr_matmul_prepare(made));
    return made;
}

static void destroy_native(void *native) {
    hr_status status;

    HR_ON_DEVICE(status, device, (device->driver->stream_destroy(native), HR_OK));
    assert_ok(status);
}

static void end_stream(hr_stream *ended, bool wrapped) {
    void *native = hr_stream_native(ended);

    hr_stream_destroy(ended);
    if (wrapped) destroy_native(native);
}

static hr_graph *capture_briefly(const problem *task, bool wrapped) {
    hr_stream *brief = new_stream(wrapped);
    hr_graph *graph = capture_solving(task, 1, brief);

    end_stream(brief, wrapped);
    return graph;
}

TEST(the_graphs_of_destroyed_streams_share_one_workspace) {
    const problem *tasks[STREAMS];
    hr_graph *graphs[STREAMS];

    for (size_t i = 0; i < STREAMS; i++) {
        tasks[i] = new_deep_problem(i);
        graphs[i] = capture_briefly(tasks[i], i % 3 == 1);
        assert_int_equal(workspace_bytes(), workspace_size());
    }
    for (size_t i = 0; i < STREAMS; i++) assert_ok(hr_graph_launch(graphs[i], i % 2 ? stream : other_stream));
    for (size_t i = 0; i < STREAMS; i++) hr_graph_destroy(graphs[i]);
    for (size_t i = 0; i < STREAMS; i++) assert_true(is_solved(tasks[i]));
    assert_int_equal(workspace_bytes(), 0);
}

/* The simulator reports two branches that use one workspace. */
TEST(two_live_streams_never_share_a_destroyed_ones_workspace) {
    const problem *const tasks[] = {new_deep_problem(1), new_deep_problem(2), new_deep_problem(3)};
    hr_graph *old = capture_briefly(tasks[0], false), *branched = capture_on_both(tasks[1], tasks[2]);

    assert_ok(hr_graph_launch(old, other_stream));
    assert_ok(hr_graph_launch(branched, stream));
    hr_graph_destroy(old);
    hr_graph_destroy(branched);
    for (size_t i = 0; i < COUNT(tasks); i++) assert_true(is_solved(tasks[i]));
    assert_int_equal(workspace_bytes(), 2 * workspace_size());
}

TEST(the_workspaces_of_wrappers_that_are_gone_are_bounded) {
    const problem *task = new_deep_problem(1);
    void *natives[STREAMS];

    for (size_t i = 0; i < STREAMS; i++) {
        hr_stream *brief = new_stream(true);

        natives[i] = hr_stream_native(brief);
        assert_ok(solve(task, brief));
        assert_ok(hr_stream_synchronize(brief));
        hr_stream_destroy(brief);
    }
    assert_int_equal(workspace_bytes(), 8 * workspace_size());
    for (size_t i = 0; i < STREAMS; i++) destroy_native(natives[i]);
}

int run_sharing_tests(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_graphs_of_destroyed_streams_share_one_workspace),
        CASE(two_live_streams_never_share_a_destroyed_ones_workspace),
        CASE(the_workspaces_of_wrappers_that_are_gone_are_bounded),
        CASE(no_order_of_holds_and_launches_deadlocks),
        CASE(a_destructor_does_not_wait_for_a_thread_inside_a_hold),
        CASE(a_thread_that_ends_inside_a_hold_leaves_it),
    };

    return cmocka_run_group_tests_name("sharing", tests, NULL, NULL);
}
