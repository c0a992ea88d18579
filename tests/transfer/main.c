/* The transfer tests, for the second of two simulated devices. */
#include <stdio.h>

#include "transfer/stand.h"

int main(int argc, char **argv) {
    if (argc == 3 && strcmp(argv[1], "--exit") == 0) return exit_with_work_in_flight(argv[2]);
    if (argc < 2 || argc > 3 || !sim_profile_name()) {
        (void)fprintf(stderr,
                      "usage, with HEADRACE_SIM_PROFILE set and HEADRACE_SIM_DEVICES=2: %s cuda:1|hip:1 [PATTERN]\n",
                      argv[0]);
        return 2;
    }
    if (argc == 3) cmocka_set_test_filter(argv[2]);
    if (!engine_start(argv[1])) return 1;

    int failed = run_route_tests();
    failed += run_pool_tests();
    failed += run_argument_tests();
    failed += run_lifetime_tests();
    failed += run_guest_tests();
    failed += run_fault_tests();
    engine_stop();
    return failed > 0;
}
