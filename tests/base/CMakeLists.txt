hr_add_test_program(text SOURCES test_text.c LIBRARIES hr_base)
hr_add_test(base.text COMMAND test_text)

hr_add_test_program(limits SOURCES ${system}/test_limits.c LIBRARIES hr_base)
hr_add_test(base.limits COMMAND test_limits)

hr_add_test_program(settings SOURCES test_settings.c LIBRARIES headrace_shared)
hr_add_test(base.settings COMMAND test_settings)

if(system STREQUAL linux)
  hr_add_test_program(affinity SOURCES linux/test_affinity.c LIBRARIES hr_base)
  hr_add_test(base.affinity COMMAND test_affinity)
endif()
