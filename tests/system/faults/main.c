/* usage: test_faults DEVICE quick|full|cases|process [PATTERN] */
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "sweep.h"

enum { MOST_TESTS = 128 };

/* Those of the public headers that return a status. */
static const char *const fallible[] = {FALLIBLE_FUNCTIONS};

static bool full;

static void the_driver_starts_once_its_calls_stop_failing(void **state) {
    (void)state;
    sweep_driver_start();
}

static void run_scenario(void **state) { sweep(*state, full); }

static void every_function_that_can_fail_and_every_kind_of_fault_was_met(void **state) {
    (void)state;
    print_counts();
    for (size_t i = 0; i < COUNT(fallible); i++) {
        /* The CPU has no BLAS handles. */
        if (was_swept(fallible[i]) || (!on_gpu() && strcmp(fallible[i], "hr_workspace_bind") == 0)) continue;
        fail_msg("%s is in no scenario", fallible[i]);
    }
}

static int run_sweeps(void) {
    struct CMUnitTest tests[MOST_TESTS] = {cmocka_unit_test(the_driver_starts_once_its_calls_stop_failing)};
    size_t count = 1;

    for (size_t i = 0; scenario_at(i); i++) {
        const scenario *what = scenario_at(i);

        if (count + 1 == MOST_TESTS) abort();
        if (full || !what->thorough)
            tests[count++] = (struct CMUnitTest){what->name, run_scenario, .initial_state = (void *)what};
    }
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(every_function_that_can_fail_and_every_kind_of_fault_was_met);
    return _cmocka_run_group_tests("sweeps", tests, count, NULL, NULL);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    device_name = argv[1];
    if (argc > 3) cmocka_set_test_filter(argv[3]);
    if (setenv("HEADRACE_CACHE_DIR", scratch_path("cache").text, 1) != 0) return 2;
    if (strcmp(argv[2], "process") == 0) return run_process_cases();
    if (strcmp(argv[2], "cases") == 0) return run_file_cases() + run_wait_cases();
    full = strcmp(argv[2], "full") == 0;
    return run_sweeps();
}
