# The simulator's core, and a front for each vendor under the vendor's own file name.

# Each library stays loaded: the core judges the run at exit, and its record of calls points to the fronts' names.
if(WIN32)
  file(GLOB os_sources CONFIGURE_DEPENDS os/windows/*.c)
  list(FILTER os_sources EXCLUDE REGEX "/stay\\.c$")
  set(stay_source os/windows/stay.c)
  set(os_link_options -static-libgcc)
else()
  file(GLOB os_sources CONFIGURE_DEPENDS os/linux/*.c)
  # A front's own names must mean its own entries, also behind another library that defines them.
  set(os_link_options LINKER:-z,nodelete LINKER:-Bsymbolic)
  set(os_libraries Threads::Threads ${CMAKE_DL_LIBS})
endif()
add_library(headrace_sim_os STATIC ${os_sources})
target_include_directories(headrace_sim_os PUBLIC .)
target_link_libraries(headrace_sim_os PRIVATE ${os_libraries})

# add_sim_library(TARGET LINUX_FILE WINDOWS_FILE SOURCES...). The version is part of the name because SOVERSION would
# make symbolic links, which a wheel cannot hold.
macro(add_sim_library target linux_file windows_file)
  add_library(${target} SHARED ${ARGN} ${stay_source})
  target_link_libraries(${target} PRIVATE headrace_sim_os)
  target_link_options(${target} PRIVATE ${os_link_options})
  if(WIN32)
    set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${windows_file})
  else()
    string(REGEX MATCH "^lib([^.]+)(.+)$" whole ${linux_file})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${CMAKE_MATCH_1} SUFFIX ${CMAKE_MATCH_2})
  endif()
  list(APPEND libraries ${target})
endmacro()

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
set(libraries)
add_sim_library(headrace_sim libheadrace-sim.so headrace-sim ${core_sources})
target_include_directories(headrace_sim PUBLIC . INTERFACE .. PRIVATE ../include)

macro(add_stand_in name)
  add_sim_library(headrace_sim_${name} ${ARGN})
  target_include_directories(headrace_sim_${name} PRIVATE ../src/driver)
  target_link_libraries(headrace_sim_${name} PRIVATE headrace_sim)
endmacro()

add_stand_in(cuda libcuda.so.1 nvcuda cuda.c cuda_copy.c cuda_launch.c cuda_lookup.c)
add_stand_in(hip libamdhip64.so.7 amdhip64_7 hip.c hip_copy.c hip_launch.c hip_lookup.c)
add_stand_in(nvrtc libnvrtc.so.13 nvrtc64_130_0 rtc.c cc.c)
add_stand_in(hiprtc libhiprtc.so.7 hiprtc0701 rtc.c cc.c)
target_compile_definitions(headrace_sim_hiprtc PRIVATE SIM_HIPRTC)
add_stand_in(cublaslt libcublasLt.so.13 cublasLt64_13 blaslt.c)
add_stand_in(cublas libcublas.so.13 cublas64_13 blas.c)
add_stand_in(hipblaslt libhipblaslt.so.1 libhipblaslt blaslt.c)
add_stand_in(rocblas librocblas.so.5 rocblas blas.c)
set_property(TARGET headrace_sim_hipblaslt headrace_sim_rocblas APPEND PROPERTY COMPILE_DEFINITIONS SIM_FOR_HIP)

# Whatever builds a driver's stand-in gets those that the library opens beside it.
add_dependencies(headrace_sim_cuda headrace_sim_nvrtc headrace_sim_cublaslt headrace_sim_cublas)
add_dependencies(headrace_sim_hip headrace_sim_hiprtc headrace_sim_hipblaslt headrace_sim_rocblas)

set_target_properties(${libraries} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/lib
                                              RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim/lib
                                              INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)

# A folder of their own keeps the stand-ins off every search path. cli/simulate.c knows both places.
if(SKBUILD)
  set(destination headrace/sim)
else()
  set(destination ${CMAKE_INSTALL_LIBDIR}/headrace/sim)
endif()
if(WIN32)
  install(TARGETS ${libraries} RUNTIME DESTINATION ${destination})
else()
  install(TARGETS ${libraries} LIBRARY DESTINATION ${destination})
endif()

# The command's target does not exist yet.
function(hr_show_simulator_to_command)
  set(place "${CMAKE_INSTALL_FULL_LIBDIR}/headrace/sim")
  cmake_path(RELATIVE_PATH place BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}")
  target_compile_definitions(headrace_command PRIVATE SIM_INSTALLED_PLACE="${place}")
  add_dependencies(headrace_command headrace_sim_cuda headrace_sim_hip)
endfunction()
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL hr_show_simulator_to_command)
