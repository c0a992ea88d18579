# What only Windows has. Its stand-ins for glibc's functions are compared with the real ones on Linux.
if(NOT WIN32)
  hr_add_test_program(windows_libc SOURCES linux/libc.c)
  target_include_directories(test_windows_libc PRIVATE ${PROJECT_SOURCE_DIR})
  hr_add_test(windows.libc COMMAND test_windows_libc)
  return()
endif()

# add_sample_dll(NAME SOURCE LIBRARIES...) builds NAME.dll in a folder that no search reaches.
set(samples ${CMAKE_CURRENT_BINARY_DIR}/samples)
function(add_sample_dll name source)
  add_library(${name} SHARED windows/${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "" RUNTIME_OUTPUT_DIRECTORY ${samples})
endfunction()
add_sample_dll(sample_leaf sample_leaf.c)
add_sample_dll(sample_needy sample_needy.c sample_leaf)
add_sample_dll(sample_plugin sample_plugin.c headrace_shared)

foreach(name paths files libraries)
  hr_add_test_program(windows_${name} SOURCES windows/${name}.c LIBRARIES hr_save)
  hr_add_test(windows.${name} COMMAND test_windows_${name})
endforeach()
target_compile_definitions(test_windows_libraries PRIVATE SAMPLES="${samples}")
add_dependencies(test_windows_libraries sample_needy)

add_executable(test_windows_host windows/host.c)
target_link_options(test_windows_host PRIVATE -municode)
add_dependencies(test_windows_host sample_plugin)
hr_add_test(windows.command COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/command ${emulator} $<TARGET_FILE:headrace_command>
                                    $<TARGET_FILE:test_windows_host> $<TARGET_FILE:sample_plugin>)
