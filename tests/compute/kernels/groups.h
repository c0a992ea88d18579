/* The groups of test_kernels. Each returns how many of its tests failed. */
#ifndef HR_TESTS_KERNELS_GROUPS_H
#define HR_TESTS_KERNELS_GROUPS_H

int run_module_tests(void);
int run_launch_tests(void);
int run_number_tests(void);

#endif
