# Each layer uses only those before it. A layer's own archive lets its tests and fuzzers link nothing above it.
set(layers base source format policy driver device transfer compute feed load save)

# Adds a file's text to the compute layer, as `const char SYMBOL[]`.
macro(embed input symbol)
  set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  add_custom_command(OUTPUT ${symbol}.c DEPENDS ${input} ${script} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${symbol}.c -DSYMBOL=${symbol} -P ${script})
  list(APPEND extra_compute ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endmacro()

# A built-in kernel is compiled here for the CPU, and from its text at run time for a GPU.
embed(${PROJECT_SOURCE_DIR}/include/headrace/device_code.h hr_device_code_text)
file(GLOB kernels CONFIGURE_DEPENDS compute/kernels/*.c)
foreach(kernel IN LISTS kernels)
  get_filename_component(name ${kernel} NAME_WE)
  embed(${kernel} hr_text_of_${name})
  set_source_files_properties(${kernel} PROPERTIES COMPILE_OPTIONS "-fno-strict-aliasing;-ffp-contract=off")
endforeach()

set(extra_base ${system_stand_ins})
set(below ${system_libraries})
foreach(layer IN LISTS layers)
  hr_system_sources(sources ${layer})
  list(APPEND sources ${extra_${layer}})
  if(NOT sources)
    continue()
  endif()
  add_library(hr_${layer}_objects OBJECT ${sources})
  target_include_directories(hr_${layer}_objects PRIVATE . ../include)
  list(APPEND objects $<TARGET_OBJECTS:hr_${layer}_objects>)

  add_library(hr_${layer} STATIC EXCLUDE_FROM_ALL $<TARGET_OBJECTS:hr_${layer}_objects>)
  target_include_directories(hr_${layer} INTERFACE . ../include)
  target_link_libraries(hr_${layer} INTERFACE ${below})
  set(below hr_${layer})
endforeach()

add_library(headrace_shared SHARED ${objects})
add_library(headrace_static STATIC ${objects})
foreach(target headrace_shared headrace_static)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME headrace LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE ${system_libraries})
endforeach()

set(map ${CMAKE_CURRENT_SOURCE_DIR}/headrace.map)
set_target_properties(headrace_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(WIN32)
  # The DLL exports what the version script lists.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${map})
  file(READ ${map} exports)
  string(REGEX MATCHALL "hr_[a-z0-9_]+" exports "${exports}")
  list(JOIN exports "\n" exports)
  file(CONFIGURE OUTPUT headrace.def CONTENT "EXPORTS\n${exports}\n")
  target_sources(headrace_shared PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/headrace.def)
  set_target_properties(headrace_shared PROPERTIES PREFIX "")
else()
  # nodelete: a thread that ends after dlclose() still runs our destructor for its bounce.
  target_link_options(headrace_shared PRIVATE LINKER:--version-script=${map} LINKER:-z,nodelete)
  set_target_properties(headrace_shared PROPERTIES LINK_DEPENDS ${map})
endif()
