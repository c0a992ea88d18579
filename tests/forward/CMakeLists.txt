# With <build>/forward on LD_LIBRARY_PATH, "hip:0" is the first CUDA device.
add_library(hip_forward MODULE device.c memory.c stream.c ${PROJECT_SOURCE_DIR}/src/driver/library.c)
target_link_libraries(hip_forward PRIVATE hr_base)
target_link_options(hip_forward PRIVATE LINKER:--exclude-libs,ALL LINKER:-soname,libamdhip64.so.7)
set_target_properties(hip_forward PROPERTIES OUTPUT_NAME amdhip64 SUFFIX .so.7
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/forward)
