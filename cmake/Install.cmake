# Installs the libraries, the headers and the command, with a CMake package and a pkg-config file. Both find everything
# from their own place, so an installed prefix may be moved.
include(CMakePackageConfigHelpers)

set_target_properties(headrace_shared PROPERTIES EXPORT_NAME headrace)
set_target_properties(headrace_static PROPERTIES EXPORT_NAME static)
install(TARGETS headrace_shared headrace_static EXPORT headrace)
install(TARGETS headrace_command)
install(DIRECTORY include/headrace TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The same names for a project that takes headrace in by add_subdirectory().
add_library(headrace::headrace ALIAS headrace_shared)
add_library(headrace::static ALIAS headrace_static)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/headrace)
set(generated ${PROJECT_BINARY_DIR}/package)
install(EXPORT headrace NAMESPACE headrace:: FILE headrace-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${generated}/headrace-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/headrace-config.cmake ${generated}/headrace-config-version.cmake DESTINATION ${package_folder})

cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE libdir)
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE includedir)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${libdir}/pkgconfig OUTPUT_VARIABLE pc_prefix)
cmake_path(RELATIVE_PATH libdir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE pc_libdir)
cmake_path(RELATIVE_PATH includedir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE pc_includedir)
configure_file(cmake/headrace.pc.in ${generated}/headrace.pc @ONLY)
install(FILES ${generated}/headrace.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
