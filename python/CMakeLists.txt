# The wheel's compiled parts. The stable ABI is set here, not by USE_SABI, which would need CMake 3.26.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(headrace_python MODULE ${sources})
target_compile_definitions(headrace_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(headrace_python PRIVATE headrace_static Python::Module Threads::Threads)
target_link_options(headrace_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_target_properties(headrace_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                                                 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)

install(TARGETS headrace_python LIBRARY DESTINATION headrace)
install(TARGETS headrace_command RUNTIME DESTINATION headrace/bin)
