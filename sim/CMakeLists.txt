# The simulator's core, and a front for each vendor under the vendor's own file name.
file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
add_library(headrace_sim SHARED ${core_sources})
target_include_directories(headrace_sim PUBLIC . INTERFACE ..)
target_link_libraries(headrace_sim PRIVATE Threads::Threads)
set_target_properties(headrace_sim PROPERTIES OUTPUT_NAME headrace-sim)

foreach(vendor cuda hip)
  add_library(headrace_sim_${vendor} SHARED ${vendor}.c)
  target_include_directories(headrace_sim_${vendor} PRIVATE ../src/driver)
  target_link_libraries(headrace_sim_${vendor} PRIVATE headrace_sim)
endforeach()

# The version goes in the suffix because SOVERSION would make symbolic links, which a wheel cannot hold.
set_target_properties(headrace_sim_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
set_target_properties(headrace_sim_hip PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7)

# nodelete: the core judges the run at exit, and its record of calls points to the fronts' names.
set(libraries headrace_sim headrace_sim_cuda headrace_sim_hip)
set_target_properties(${libraries} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/lib
                                              INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
set_property(TARGET ${libraries} APPEND PROPERTY LINK_OPTIONS LINKER:-z,nodelete)

# A folder of their own keeps the stand-ins off every search path. cli/simulate.c knows both places.
if(SKBUILD)
  install(TARGETS ${libraries} LIBRARY DESTINATION headrace/sim)
else()
  install(TARGETS ${libraries} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/headrace/sim)
endif()

# The command's target does not exist yet.
function(hr_show_simulator_to_command)
  set(place "${CMAKE_INSTALL_FULL_LIBDIR}/headrace/sim")
  cmake_path(RELATIVE_PATH place BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}")
  target_compile_definitions(headrace_command PRIVATE SIM_INSTALLED_PLACE="${place}")
  add_dependencies(headrace_command headrace_sim_cuda headrace_sim_hip)
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL hr_show_simulator_to_command)
