/* usage: test_ops DEVICE. The built-in operations write all of their outputs and nothing else. */
#include <stdio.h>

#include "arena.h"

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s DEVICE\n", argv[0]);
        return 2;
    }
    device_name = argv[1];
    int failed = run_elementwise_tests();
    failed += run_upsample_tests();
    failed += run_refusal_tests();
    return failed != 0;
}
