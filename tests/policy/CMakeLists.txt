hr_add_test_program(policy SOURCES test_policy.c LIBRARIES hr_policy)
hr_add_test(policy COMMAND test_policy)
