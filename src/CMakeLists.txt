# Each layer uses only those before it. A layer's own archive lets its tests and fuzzers link nothing above it.
set(layers base format policy driver device transfer checkpoint)

set(below Threads::Threads ${CMAKE_DL_LIBS})
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.c)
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
                                             ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${target} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

# nodelete: a thread that ends after dlclose() still runs our destructor for its bounce.
target_link_options(headrace_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/headrace.map
                                            LINKER:-z,nodelete)
set_target_properties(headrace_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                                 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/headrace.map)
