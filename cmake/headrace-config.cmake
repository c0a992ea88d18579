# find_package(headrace) gives headrace::headrace, the shared library, and headrace::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include("${CMAKE_CURRENT_LIST_DIR}/headrace-targets.cmake")
