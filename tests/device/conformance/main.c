/* The conformance suite. It links no driver and no simulator, so one binary serves every device. */
#include <stdio.h>

#include "device/conformance/trial.h"

int main(int argc, char **argv) {
    bool only = argc == 4 && strcmp(argv[2], "--only") == 0;
    bool skip = argc == 4 && strcmp(argv[2], "--skip") == 0;

    if (argc != 2 && !only && !skip) {
        (void)fprintf(stderr, "usage: %s DEVICE [--only PATTERN | --skip PATTERN]\n", argv[0]);
        return 2;
    }
    if (only) cmocka_set_test_filter(argv[3]);
    if (skip) cmocka_set_skip_filter(argv[3]);
    if (!engine_start(argv[1])) return 1;

    int failed = run_copy_tests();
    failed += run_stream_tests();
    failed += run_many_tests();
    failed += run_ordering_tests();
    failed += run_on_device_tests();
    failed += run_adoption_tests();
    failed += run_load_tests();
    failed += run_thread_tests();
    engine_stop();
    return failed > 0;
}
