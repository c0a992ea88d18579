/* A plain program on the simulator, which is started under `headrace run`. */
#ifndef HR_TESTS_INTERPOSE_RIG_H
#define HR_TESTS_INTERPOSE_RIG_H

#include "../sim/either.h"
#include "vendor/cuda_program.h"
#include "vendor/hip_program.h"

HR_CUDA_PROGRAM_FUNCTIONS(DECLARE)
HR_CUDA_EARLIER_FUNCTIONS(DECLARE)
HR_HIP_PROGRAM_FUNCTIONS(DECLARE)

#define LARGE (5 * MIB)
#define RUN_CASE(name) cmocka_unit_test_setup_teardown(name, set_up_run, tear_down_run)

/* LARGE bytes each: of device 0, of pageable memory that holds pattern 1, and of pageable zeros. */
extern char *large, *given, *got;
int set_up_run(void **state);
int tear_down_run(void **state);

/* That the driver has had no pageable or merely registered memory to write since the last sim_reset(), nor any to read.
 */
void assert_routed(void);

/* Copies `given` through new memory of the current context, and says whether it came back. On any thread. */
bool goes_there_and_back(void);

int run_form_tests(void);
int run_guest_tests(void);

#endif
