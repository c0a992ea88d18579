/* test_kernels DEVICE: compiling, loading and launching on the CPU, a simulated GPU or a real one. */
#include "groups.h"
#include "rig.h"

int main(int argc, char **argv) {
    rig_start(argc, argv);
    hr_device *held = open_device(NULL); /* so that a real GPU's context starts only once */
    int failed = run_module_tests();

    failed += run_launch_tests();
    failed += run_number_tests();
    hr_device_close(held);
    return failed != 0;
}
