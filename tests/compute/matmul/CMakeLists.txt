hr_add_test_program(matmul SOURCES main.c allocator.c lending.c problem.c products.c refusals.c sharing.c workspaces.c
                    LIBRARIES hr_test_graph_rig hr_test_engine)
hr_add_test_program(matmul_simulated SOURCES simulated.c problem.c LIBRARIES hr_test_graph_rig headrace_sim)
add_library(test_hipblas SHARED hipblas.c)
target_include_directories(test_hipblas PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_hipblas PRIVATE headrace_sim_rocblas)
target_compile_definitions(test_matmul_simulated PRIVATE HIPBLAS="$<TARGET_FILE:test_hipblas>")
add_dependencies(test_matmul_simulated test_hipblas)
hr_add_test_program(matmul_handle_in_capture SOURCES handle_in_capture.c LIBRARIES headrace_static)
add_dependencies(test_matmul_handle_in_capture headrace_sim_hip)
hr_add_test_program(matmul_faulted_device SOURCES faulted_device.c LIBRARIES headrace_static headrace_sim)
add_dependencies(test_matmul_faulted_device headrace_sim_hip)
foreach(target test_matmul test_matmul_simulated test_matmul_handle_in_capture test_matmul_faulted_device)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endforeach()

# The hazard's naive half allocates 200 workspaces. ThreadSanitizer cannot follow OpenBLAS's own threads.
set(small LABELS matmul hazard-3 ENVIRONMENT HEADRACE_WORKSPACE_SIZE=256K OPENBLAS_NUM_THREADS=1)
hr_add_test(matmul.cpu ${small} COMMAND test_matmul cpu)
hr_add_test(matmul.h100 PROFILE h100 ${small} COMMAND test_matmul cuda:0)
hr_add_test(matmul.gb10 PROFILE gb10 ${small} COMMAND test_matmul cuda:0)
hr_add_test(matmul.mi300 PROFILE mi300 ${small} COMMAND test_matmul hip:0)
hr_add_test(matmul.strix-halo PROFILE strix-halo ${small} COMMAND test_matmul hip:0) # f32 goes to rocBLAS
hr_add_test(matmul.simulated.h100 PROFILE h100 ${small} COMMAND test_matmul_simulated cuda:0)
hr_add_test(matmul.simulated.mi300 PROFILE mi300 ${small} COMMAND test_matmul_simulated hip:0)
hr_add_test(matmul.handle_in_capture PROFILE mi300 ${small} COMMAND test_matmul_handle_in_capture)
set_tests_properties(matmul.handle_in_capture PROPERTIES PASS_REGULAR_EXPRESSION "hipblasLtCreate: .* the process ends"
                                                         FAIL_REGULAR_EXPRESSION survived)

hr_add_test(matmul.faulted.headrace PROFILE mi300 ${small} HEADRACE_SIM_LEAKS=ignore ASAN_OPTIONS=detect_leaks=0
            COMMAND test_matmul_faulted_device)
hr_add_test(matmul.faulted.naive PROFILE mi300 ${small} COMMAND test_matmul_faulted_device naive)
set_tests_properties(matmul.faulted.naive PROPERTIES PASS_REGULAR_EXPRESSION "hipblasLtDestroy: .* the process ends"
                                                     FAIL_REGULAR_EXPRESSION survived)

if(NOT CMAKE_CROSSCOMPILING)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(CUDAToolkit_NVCC_EXECUTABLE AND TARGET CUDA::cublasLt AND NOT HEADRACE_SANITIZE)
  set(engine ${CMAKE_CURRENT_BINARY_DIR}/test_matmul_engine)
  add_custom_command(
    OUTPUT ${engine} DEPENDS engine.cu headrace_shared VERBATIM
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -O1 -std=c++17 -cudart shared -I${PROJECT_SOURCE_DIR}/include
            ${CMAKE_CURRENT_SOURCE_DIR}/engine.cu -o ${engine} -L${PROJECT_BINARY_DIR} -L${CUDAToolkit_LIBRARY_DIR}
            -lheadrace -lcublas -lcublasLt -Xlinker -rpath=${PROJECT_BINARY_DIR}:${CUDAToolkit_LIBRARY_DIR})
  add_custom_target(matmul_engine ALL DEPENDS ${engine})
  hr_add_test(matmul.engine LABELS matmul hazard-3 COMMAND ${engine})
else()
  hr_skip_test(matmul.engine "it needs nvcc and cuBLAS, and a native build with no sanitizer" LABELS matmul hazard-3)
endif()
