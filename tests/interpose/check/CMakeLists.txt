if(WIN32)
  hr_skip_test(check "headrace check works on Linux only")
  return()
endif()

# With no run path, each takes the vendor's libraries from the simulator or from the machine. test_check_command.py runs
# them.
function(add_checked_programs vendor)
  add_executable(checked_${vendor} programs.c gpu.c)
  target_include_directories(checked_${vendor} PRIVATE ${PROJECT_SOURCE_DIR}/src/driver)
  target_compile_options(checked_${vendor} PRIVATE -O0) # so that a call in a loop stays one call
  target_link_libraries(checked_${vendor} PRIVATE ${ARGN})
  set_target_properties(checked_${vendor} PROPERTIES SKIP_BUILD_RPATH ON)
  add_dependencies(checked_${vendor} headrace_command)
endfunction()

add_checked_programs(cuda headrace_sim_cuda headrace_sim_nvrtc headrace_sim_cublaslt)
add_checked_programs(hip headrace_sim_hip headrace_sim_hiprtc headrace_sim_hipblaslt)
target_compile_definitions(checked_hip PRIVATE ON_HIP)
