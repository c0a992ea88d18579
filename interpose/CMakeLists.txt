# The libraries that stand between a program and its driver: core/ is shared, and each other folder is one mode.

# A folder of their own keeps them off every search path. cli/linux/interpose.c knows each place.
if(SKBUILD)
  set(destination headrace/interpose)
else()
  set(destination ${CMAKE_INSTALL_LIBDIR}/headrace/interpose)
endif()
set(place "${CMAKE_INSTALL_FULL_LIBDIR}/headrace/interpose")
cmake_path(RELATIVE_PATH place BASE_DIRECTORY "${CMAKE_INSTALL_FULL_BINDIR}")
target_compile_definitions(headrace_command PRIVATE INTERPOSE_INSTALLED_PLACE="${place}")

set(nothing ${CMAKE_CURRENT_BINARY_DIR}/nothing.c)
file(CONFIGURE OUTPUT ${nothing} CONTENT "typedef int nothing;\n")

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
add_library(hr_interpose OBJECT ${core_sources})
target_include_directories(hr_interpose PUBLIC . ../src ../include)
# Its dlopen() must end in a jump in every build.
set_source_files_properties(core/dlopen.c PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-profile-arcs")

# hr_add_interposer(MODE SOURCES ... [SONAMES ...]) builds libheadrace-MODE.so, which is preloaded, and the stand-in
# MODE-SONAME for the drivers and for each further SONAME. See core/stand_in.c.
function(hr_add_interposer mode)
  cmake_parse_arguments(arg "" "" "SOURCES;SONAMES" ${ARGN})
  set(preloaded headrace_${mode})
  set(targets ${preloaded})
  add_library(${preloaded} SHARED ${arg_SOURCES})
  set_target_properties(${preloaded} PROPERTIES OUTPUT_NAME headrace-${mode})
  target_link_libraries(${preloaded} PRIVATE hr_interpose hr_transfer)
  set(map ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  # Nothing names an entry of the table of hooks, so lld would collect them.
  target_link_options(${preloaded} PRIVATE LINKER:--version-script=${map} LINKER:-Bsymbolic LINKER:-z,nodelete
                                           LINKER:--no-gc-sections)
  set_target_properties(${preloaded} PROPERTIES LINK_DEPENDS ${map})

  foreach(soname libcuda.so.1 libamdhip64.so.7 libamdhip64.so.6 libamdhip64.so ${arg_SONAMES})
    # An empty library gives the linker the vendor's name. It is not installed.
    if(NOT TARGET hr_name_of_${soname})
      add_library(hr_name_of_${soname} SHARED ${nothing})
      set_target_properties(hr_name_of_${soname} PROPERTIES NO_SONAME ON)
      target_link_options(hr_name_of_${soname} PRIVATE LINKER:-soname,${soname})
    endif()
    set(stand_in headrace_${mode}_${soname})
    add_library(${stand_in} MODULE ${nothing})
    add_dependencies(${stand_in} ${preloaded} hr_name_of_${soname})
    set_target_properties(${stand_in} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${mode}-${soname})
    target_link_options(${stand_in} PRIVATE LINKER:-z,nodelete LINKER:--no-as-needed $<TARGET_FILE:${preloaded}>
                                            $<TARGET_FILE:hr_name_of_${soname}>)
    list(APPEND targets ${stand_in})
  endforeach()

  set_target_properties(${targets} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/interpose/lib)
  install(TARGETS ${targets} LIBRARY DESTINATION ${destination})
  add_dependencies(headrace_command ${targets})
endfunction()

file(GLOB modes CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM modes REPLACE "/.*" "")
foreach(mode IN LISTS modes)
  add_subdirectory(${mode})
endforeach()
