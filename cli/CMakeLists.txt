file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(headrace_command ${sources})
set_target_properties(headrace_command PROPERTIES OUTPUT_NAME headrace RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(headrace_command PRIVATE headrace_static Threads::Threads)
