/* Failures that are no single call's. Each returns how many of its tests failed. */
#ifndef HR_TESTS_FAULTS_CASES_H
#define HR_TESTS_FAULTS_CASES_H

int run_file_cases(void);
int run_wait_cases(void);

/* No driver may have started. */
int run_process_cases(void);

#endif
