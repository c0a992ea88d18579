/* Every scenario meets an exit, a fork, and a driver that frees nothing. The first tests run in children, each of which
 * starts the driver for itself. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"
#include "ledger.h"
#include "sweep.h"

/* A child's exit code if its scenario ended before the point that it was to stop at. */
enum { PAST_THE_END = 3 };

static world the_world;
static uint64_t countdown;

/* In the child a check that fails aborts, or it would go on to the parent's other tests. */
static pid_t start_child(void) {
    (void)fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0 && setenv("CMOCKA_TEST_ABORT", "1", 1) != 0) abort();
    return child;
}

static int exit_code_of(pid_t child) {
    int status = 0;

    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool succeeds(hr_status status) { return status == HR_OK; }

static void close_without_the_driver(void) {
    sim_reset();
    world_close(&the_world);
    EXPECT(sim_count(SIM_ANY) == 0);
}

/* ---- Exit ---- */

/* Like the destructor of a global, it runs after the handlers of the driver and the library. What is left is left on
 * purpose, so no sanitizer looks for leaks. */
static void close_at_exit(void) {
    close_without_the_driver();
    _exit(countdown == 0 ? 0 : PAST_THE_END);
}

static void exit_if_due(void) {
    if (--countdown == 0) exit(0);
}

static void exit_before_call(const scenario *what, uint64_t nth) {
    countdown = nth;
    EXPECT(atexit(close_at_exit) == 0);
    the_world = scenario_open(what);
    observe(what->name, "exit", nth, (observer){exit_if_due, succeeds});
    (void)what->run(&the_world);
    exit(0);
}

static atomic_bool leaving;

/* The other threads get the time to meet the exit. */
static void linger_at_exit(void) {
    for (int i = 0; i < 5; i++) pause_a_millisecond();
    _exit(0);
}

static void leave(void) {
    leaving = true;
    exit(0);
}

static bool succeeds_or_meets_the_exit(hr_status status) {
    if (status != HR_OK && !(leaving && status == HR_CANCELLED && says("exits"))) return false;
    while (leaving) pause();
    return true;
}

static void exit_within_call(const scenario *what, uint64_t nth) {
    EXPECT(atexit(linger_at_exit) == 0);
    the_world = scenario_open(what);
    observe(what->name, "exit within a call", nth, (observer){.accepts = succeeds_or_meets_the_exit});
    fault_interpose(nth, leave);
    (void)what->run(&the_world);
    _exit(PAST_THE_END);
}

static uint64_t exit_at_each_point(const scenario *what, void (*run_child)(const scenario *what, uint64_t nth)) {
    for (uint64_t nth = 1;; nth++) {
        pid_t child = start_child();

        if (child == 0) run_child(what, nth);
        int code = exit_code_of(child);
        if (code == PAST_THE_END) return nth - 1;
        if (code != 0) fail_msg("%s: an exit at point %" PRIu64 " ended with %d", what->name, nth, code);
    }
}

static void the_process_may_exit_at_any_point(void **state) {
    uint64_t exits = 0;

    (void)state;
    for (size_t i = 0; scenario_at(i); i++) {
        if (!scenario_at(i)->thorough) exits += exit_at_each_point(scenario_at(i), exit_before_call);
    }
    exits += exit_at_each_point(scenario_named("a placed load"), exit_within_call);
    exits += exit_at_each_point(scenario_named("a save over a file"), exit_within_call);
    print_message("exit     %6" PRIu64 " faults injected\n", exits);
    assert_true(exits > 0);
}

/* ---- A lost device ---- */

static void run_and_fail_to_free(const scenario *what) {
    holdings before = {0};

    observe(what->name, "with frees that fail", 0, (observer){.accepts = succeeds});
    /* The first run makes what is made once for a process. */
    for (uint64_t lost = 0; lost < 2; lost++) {
        before = ledger_now();
        the_world = scenario_open(what);
        (void)what->run(&the_world);
        sim_fail(SIM_UNDO, lost, SIM_FROM_THEN_ON);
        world_close(&the_world);
    }
    EXPECT(!ledger_host_difference(&before));
    _exit(0);
}

static void a_driver_that_refuses_to_free_leaks_nothing_of_the_hosts(void **state) {
    size_t count = 0;

    (void)state;
    if (!on_gpu()) {
        print_message("skipped: the CPU device has no driver to fail\n");
        skip();
    }
    for (; scenario_at(count); count++) {
        pid_t child = start_child();

        if (child == 0) run_and_fail_to_free(scenario_at(count));
        if (exit_code_of(child) != 0) fail_msg("%s", scenario_at(count)->name);
    }
    print_message("free     %6zu faults injected\n", count);
}

/* ---- Fork ---- */

static bool in_child;

static bool works_or_blames_the_fork(hr_status status) {
    return status == HR_OK || (in_child && on_gpu() && status == HR_UNSUPPORTED && says("forked"));
}

/* The child goes on with the scenario, and when it has ended so does the parent. */
static void fork_here(void) {
    if (in_child) return;
    pid_t child = start_child();
    in_child = child == 0;
    if (in_child) {
        observe("a child", "forked", countdown, (observer){.accepts = works_or_blames_the_fork});
    } else {
        EXPECT(exit_code_of(child) == 0);
        countdown++;
    }
}

static void a_child_forked_at_any_point_goes_on_with_the_cpu_and_is_refused_a_gpu(void **state) {
    const hr_driver_info *driver = NULL;

    (void)state;
    if (!on_gpu() && getenv("HEADRACE_TEST_EMULATOR"))
        skip_because("qemu-user cannot start threads in the child of a process that has several");
    countdown = 0;
    if (on_gpu()) assert_ok(hr_driver_probe(device_name[0] == 'c' ? HR_DEVICE_CUDA : HR_DEVICE_HIP, &driver));
    for (size_t i = 0; scenario_at(i); i++) {
        const scenario *what = scenario_at(i);

        the_world = scenario_open(what);
        observe(what->name, "fork", 0, (observer){fork_here, succeeds});
        (void)what->run(&the_world);
        if (in_child) {
            close_without_the_driver();
            _exit(0);
        }
        world_close(&the_world);
    }
    print_message("fork     %6" PRIu64 " faults injected\n", countdown);
    assert_true(countdown > 0);
}

int run_process_cases(void) {
    const struct CMUnitTest process[] = {
        cmocka_unit_test(the_process_may_exit_at_any_point),
        cmocka_unit_test(a_driver_that_refuses_to_free_leaks_nothing_of_the_hosts),
        cmocka_unit_test(a_child_forked_at_any_point_goes_on_with_the_cpu_and_is_refused_a_gpu),
    };

    return cmocka_run_group_tests(process, NULL, NULL);
}
