hr_add_test_program(policy SOURCES test_policy.c LIBRARIES hr_policy)
hr_add_test(policy COMMAND test_policy)
hr_add_test_program(policy_reading SOURCES test_reading.c LIBRARIES hr_policy)
hr_add_test(policy.reading COMMAND test_policy_reading)
