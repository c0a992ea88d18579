/* Products and workspaces on the named device: the CPU, a simulated GPU or a real one. */
#include "device/conformance/engine.h"
#include "problem.h"

int main(int argc, char **argv) {
    if (!rig_start(argc, argv) || !engine_start(argv[1])) return 2;
    int failed = run_workspace_tests() + run_product_tests() + run_refusal_tests() + run_sharing_tests() +
                 run_lending_tests() + run_allocator_tests();

    engine_stop();
    rig_finish(NULL);
    return failed != 0;
}
