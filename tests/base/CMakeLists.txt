foreach(name text limits)
  hr_add_test_program(${name} SOURCES test_${name}.c LIBRARIES hr_base)
  hr_add_test(base.${name} COMMAND test_${name})
endforeach()

hr_add_test_program(settings SOURCES test_settings.c LIBRARIES headrace_shared)
hr_add_test(base.settings COMMAND test_settings)

hr_add_test_program(policy SOURCES test_policy.c LIBRARIES hr_policy)
hr_add_test(base.policy COMMAND test_policy)
