hr_add_test_program(ops SOURCES main.c arena.c elementwise.c upsample.c refusals.c LIBRARIES headrace_static m)
add_dependencies(test_ops headrace_sim_cuda headrace_sim_hip headrace_sim_nvrtc headrace_sim_hiprtc)

# Three blocks of five threads: a kernel that does not stride, or that counts on whole warps, leaves most work undone.
set(tiny HEADRACE_MAX_GRID_X=3 HEADRACE_MAX_BLOCK_THREADS=5)
set(cache HEADRACE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/kernel-cache)

hr_add_test(ops.cpu LABELS ops COMMAND test_ops cpu)
hr_add_test(ops.cpu.tiny_grid LABELS ops ENVIRONMENT ${tiny} COMMAND test_ops cpu)
hr_add_test(ops.h100.tiny_grid PROFILE h100 LABELS ops ENVIRONMENT ${cache} ${tiny} COMMAND test_ops cuda:0)
hr_add_test(ops.mi300.few_threads PROFILE mi300 LABELS ops ENVIRONMENT ${cache} HEADRACE_MAX_LAUNCH_THREADS=1000
            COMMAND test_ops hip:0)
