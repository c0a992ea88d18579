/* Products and workspaces on the named device: the CPU, a simulated GPU or a real one. */
#include "problem.h"

int main(int argc, char **argv) {
    if (!rig_start(argc, argv)) return 2;
    int failed =
        run_workspace_tests() + run_product_tests() + run_refusal_tests() + run_sharing_tests() + run_allocator_tests();

    rig_finish(NULL);
    return failed != 0;
}
