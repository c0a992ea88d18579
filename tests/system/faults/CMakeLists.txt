hr_add_test_program(
  faults
  SOURCES main.c inject.c ledger.c sweep.c world.c device_scenarios.c file_scenarios.c torch_scenarios.c
          compute_scenarios.c file_cases.c process_cases.c wait_cases.c ${tests}/format/gguf/builder.c
          ${tests}/format/fixtures.c
  LIBRARIES headrace_static headrace_sim ${CMAKE_DL_LIBS})
add_dependencies(test_faults headrace_sim_cuda headrace_sim_hip)

file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/headrace/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS inject.c ${headers})

# The linker wraps each function that inject.c has a wrapper for.
file(READ inject.c text)
string(REGEX MATCHALL "\nWRAP[A-Z_]*\\([^,]+, [a-z_0-9]+" wrapped "${text}")
list(TRANSFORM wrapped REPLACE ".* " "LINKER:--wrap=")
target_link_options(test_faults PRIVATE ${wrapped})

# The sweep fails if one of the public functions that return a status is in no scenario.
set(fallible)
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX MATCHALL "HR_API hr_status[ \n]+hr_[a-z_0-9]+" functions "${text}")
  list(APPEND fallible ${functions})
endforeach()
list(TRANSFORM fallible REPLACE ".*[ \n](.+)" "\"\\1\"")
list(JOIN fallible "," fallible)
set_source_files_properties(main.c PROPERTIES COMPILE_DEFINITIONS FALLIBLE_FUNCTIONS=${fallible})

option(HEADRACE_ALL_FAULTS "Run every mode of the fault tests on every device, as make test-faults does" OFF)
if(HEADRACE_ALL_FAULTS)
  set(runs full cases process)
  set(targets cpu h100 gb10 mi300 strix-halo)
else()
  set(targets cpu h100 strix-halo)
  # Each build takes the share that suits it. No sanitizer follows a forked child's threads.
  if(HEADRACE_SANITIZE MATCHES address)
    set(runs quick)
  elseif(HEADRACE_SANITIZE)
    set(runs cases)
    set(targets strix-halo)
  else()
    set(runs cases process)
    set(targets cpu h100)
  endif()
endif()

# The suite looks for leaks itself, after every run.
foreach(target IN LISTS targets)
  set(profile PROFILE ${target})
  set(device hip)
  if(target STREQUAL cpu)
    set(profile)
    set(device cpu)
  elseif(target MATCHES "h100|gb10")
    set(device cuda)
  endif()
  foreach(mode IN LISTS runs)
    hr_add_test(faults.${mode}.${target} ${profile} LABELS faults
                ENVIRONMENT HEADRACE_SIM_LEAKS=ignore OPENBLAS_NUM_THREADS=1 COMMAND test_faults ${device} ${mode})
  endforeach()
  if(HEADRACE_ALL_FAULTS)
    set_tests_properties(faults.full.${target} PROPERTIES TIMEOUT 3600)
  endif()
endforeach()
