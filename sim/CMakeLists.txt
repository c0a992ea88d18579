# The simulator's core, and a front for each vendor under the vendor's own file name.
file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
add_library(headrace_sim SHARED ${core_sources})
target_include_directories(headrace_sim PUBLIC . INTERFACE .. PRIVATE ../include)
target_link_libraries(headrace_sim PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(headrace_sim PROPERTIES OUTPUT_NAME headrace-sim)
set(libraries headrace_sim)

# add_stand_in(NAME FILE VERSION SOURCES...) builds headrace_sim_NAME as libFILE.so.VERSION. The version goes in the
# suffix because SOVERSION would make symbolic links, which a wheel cannot hold.
macro(add_stand_in name file version)
  add_library(headrace_sim_${name} SHARED ${ARGN})
  target_include_directories(headrace_sim_${name} PRIVATE ../src/driver)
  target_link_libraries(headrace_sim_${name} PRIVATE headrace_sim)
  set_target_properties(headrace_sim_${name} PROPERTIES OUTPUT_NAME ${file} SUFFIX .so.${version})
  list(APPEND libraries headrace_sim_${name})
endmacro()

add_stand_in(cuda cuda 1 cuda.c cuda_launch.c)
add_stand_in(hip amdhip64 7 hip.c hip_fill.c hip_launch.c)
add_stand_in(nvrtc nvrtc 13 rtc.c cc.c)
add_stand_in(hiprtc hiprtc 7 rtc.c cc.c)
target_compile_definitions(headrace_sim_hiprtc PRIVATE SIM_HIPRTC)
add_stand_in(cublaslt cublasLt 13 blaslt.c)
add_stand_in(cublas cublas 13 blas.c)
add_stand_in(hipblaslt hipblaslt 1 blaslt.c)
add_stand_in(rocblas rocblas 5 blas.c)
set_property(TARGET headrace_sim_hipblaslt headrace_sim_rocblas APPEND PROPERTY COMPILE_DEFINITIONS SIM_FOR_HIP)

# Whatever builds a driver's stand-in gets those that the library opens beside it.
add_dependencies(headrace_sim_cuda headrace_sim_nvrtc headrace_sim_cublaslt headrace_sim_cublas)
add_dependencies(headrace_sim_hip headrace_sim_hiprtc headrace_sim_hipblaslt headrace_sim_rocblas)

# nodelete: the core judges the run at exit, and its record of calls points to the fronts' names.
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
