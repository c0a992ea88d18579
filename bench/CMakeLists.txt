add_library(hr_bench_support STATIC measure.c)
target_link_libraries(hr_bench_support PUBLIC headrace_static)

foreach(name copies small_tensors slow_reads ring launch)
  add_executable(bench_${name} ${name}.c)
  target_link_libraries(bench_${name} PRIVATE hr_bench_support)
endforeach()

# Its peer is the bare CUDA driver.
target_include_directories(bench_copies PRIVATE ${PROJECT_SOURCE_DIR}/src/driver/vendor)
target_link_libraries(bench_copies PRIVATE ${CMAKE_DL_LIBS})
target_link_options(bench_slow_reads PRIVATE LINKER:--wrap=preadv)
target_include_directories(bench_launch PRIVATE ${PROJECT_SOURCE_DIR}/src/driver/vendor)
target_link_libraries(bench_launch PRIVATE ${CMAKE_DL_LIBS})

# matmul.py loads it from beside the library.
add_library(bench_matmul MODULE matmul_loop.c)
target_link_libraries(bench_matmul PRIVATE headrace_shared)
set_target_properties(bench_matmul PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(bench_run_calls run_calls.c)
target_include_directories(bench_run_calls PRIVATE ${PROJECT_SOURCE_DIR}/src/driver/vendor)
target_link_libraries(bench_run_calls PRIVATE hr_bench_support ${CMAKE_DL_LIBS})

if(NOT WIN32)
  add_executable(bench_remote_server remote_server.c)
  target_link_libraries(bench_remote_server PRIVATE Threads::Threads)
endif()
