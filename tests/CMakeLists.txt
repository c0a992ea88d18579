if(CMAKE_CROSSCOMPILING)
  include(system/cross/Cross.cmake)
else()
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
  set(cmocka PkgConfig::cmocka)
endif()

set(most_seconds 600)
if(CMAKE_CROSSCOMPILING AND NOT WIN32)
  set(most_seconds 1800) # qemu-user translates every instruction
endif()

# The ENVIRONMENT in which "hip:0" is a simulated H100, by way of tests/driver/forward. On Windows the driver's DLL ends before
# that library can release its context.
set(forwarded LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/forward:${PROJECT_BINARY_DIR}/sim/lib HEADRACE_SIM_PROFILE=h100)
if(WIN32)
  list(APPEND forwarded HEADRACE_SIM_LEAKS=ignore)
endif()

# hr_add_test_program(NAME SOURCES ... LIBRARIES ...) builds test_NAME, a cmocka program.
function(hr_add_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE hr_test_support ${arg_LIBRARIES})
endfunction()

# hr_add_test(NAME [PROFILE p] [LABELS ...] [ENVIRONMENT A=b ...] COMMAND ...) registers one run of a program, on the
# simulator if a profile is given. Exit code 77 counts as skipped.
function(hr_add_test name)
  cmake_parse_arguments(arg "" "PROFILE" "LABELS;ENVIRONMENT;COMMAND" ${ARGN})
  if(arg_PROFILE)
    list(APPEND arg_ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/sim/lib HEADRACE_SIM_PROFILE=${arg_PROFILE})
  endif()
  if(HEADRACE_SANITIZE MATCHES address)
    # GCC 12's leak check misjudges the size of some threads' dynamic storage, and crashes in it.
    list(PREPEND arg_ENVIRONMENT ASAN_OPTIONS=intercept_tls_get_addr=0)
  endif()
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" SKIP_RETURN_CODE 77
                                          TIMEOUT ${most_seconds})
endfunction()

# hr_skip_test(NAME REASON [LABELS ...]) stands for a test that this build cannot have, so that it is counted.
function(hr_skip_test name reason)
  hr_add_test(${name} ${ARGN} COMMAND sh -c "echo \"skipped: $0\" && exit 77" "${reason}")
endfunction()

set(tests ${CMAKE_CURRENT_SOURCE_DIR})
set(linux_suites system/faults system/soak)
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${tests} */CMakeLists.txt */*/CMakeLists.txt)
list(TRANSFORM suites REPLACE "/CMakeLists.txt" "")
foreach(suite IN LISTS suites)
  if(WIN32 AND suite IN_LIST linux_suites)
    hr_skip_test(${suite} "this suite watches Linux's own calls and gauges")
  else()
    add_subdirectory(${suite})
  endif()
endforeach()
