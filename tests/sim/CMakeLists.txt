add_library(hr_sim_either STATIC either.c)
target_include_directories(hr_sim_either PUBLIC ${PROJECT_SOURCE_DIR}/src/driver)
target_link_libraries(hr_sim_either PUBLIC hr_test_support headrace_sim headrace_sim_cuda headrace_sim_hip)

function(hr_add_sim_suite suite)
  hr_add_test_program(sim_${suite} SOURCES test_${suite}.c LIBRARIES hr_sim_either)
  foreach(profile IN LISTS ARGN)
    hr_add_test(sim.${suite}.${profile} PROFILE ${profile} LABELS sim
                ENVIRONMENT HEADRACE_SIM_DEVICES=2 HEADRACE_SIM_MEMORY=24G COMMAND test_sim_${suite})
  endforeach()
endfunction()

foreach(suite memory streams capture control programs)
  hr_add_sim_suite(${suite} h100 gb10 mi300 strix-halo)
endforeach()
hr_add_sim_suite(cuda h100 gb10)
hr_add_sim_suite(hip mi300 strix-halo)

# The second run shows that the first fails for its leak and for nothing else.
hr_add_test_program(sim_leak SOURCES leak.c LIBRARIES hr_sim_either)
hr_add_test(sim.leak.fails PROFILE mi300 LABELS sim COMMAND test_sim_leak)
set_tests_properties(sim.leak.fails PROPERTIES WILL_FAIL ON)
hr_add_test(sim.leak.ignored PROFILE mi300 LABELS sim ENVIRONMENT HEADRACE_SIM_LEAKS=ignore COMMAND test_sim_leak)
