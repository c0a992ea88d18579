/* Saving from the device that the argument names. Crashes are tried on the CPU device alone. */
#include "rig.h"

int main(int argc, char **argv) {
    if (argc == 5 && strcmp(argv[1], "--kill") == 0) return save_until_killed(argv + 2);
    device_name = argv[argc - 1];
    bool is_cpu = strcmp(device_name, "cpu") == 0;

    return run_content_tests() + run_mount_tests() +
               (is_cpu ? run_crash_tests() + run_neighbour_tests() : run_device_tests()) >
           0;
}
