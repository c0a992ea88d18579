hr_add_test_program(text SOURCES test_text.c LIBRARIES hr_base)
hr_add_test(base.text COMMAND test_text)

hr_add_test_program(limits SOURCES ${system}/test_limits.c LIBRARIES hr_base)
hr_add_test(base.limits COMMAND test_limits)

hr_add_test_program(settings SOURCES test_settings.c LIBRARIES headrace_shared)
hr_add_test(base.settings COMMAND test_settings)

hr_add_test_program(policy SOURCES test_policy.c LIBRARIES hr_policy)
hr_add_test(base.policy COMMAND test_policy)
