# A stand-in for the host program, which the hazard and transfer tests use too.
add_library(hr_test_engine STATIC engine.c fixtures.c)
target_include_directories(hr_test_engine PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hr_test_engine PUBLIC hr_test_support headrace_static)

hr_add_test_program(conformance SOURCES main.c trial.c copies.c streams.c ordering.c on_device.c adoption.c
                    many.c loads.c threads.c LIBRARIES hr_test_engine)
hr_add_test_program(large_upload SOURCES large_upload.c LIBRARIES hr_test_engine)
add_dependencies(test_conformance headrace_sim_cuda headrace_sim_hip hip_forward)
add_dependencies(test_large_upload headrace_sim_cuda)

# conform(NAME DEVICE ...) runs the suite on DEVICE. The rest is for hr_add_test().
function(conform name device)
  hr_add_test(conformance.${name} LABELS conformance ${ARGN} COMMAND test_conformance ${device})
endfunction()

# The forwarding library, like HIP, never releases a context.
list(APPEND forwarded HEADRACE_SIM_LEAKS=ignore)

conform(cpu cpu)
conform(h100 cuda:0 PROFILE h100 ENVIRONMENT HEADRACE_SIM_DEVICES=2)
conform(gb10 cuda:0 PROFILE gb10)
conform(mi300 hip:0 PROFILE mi300 ENVIRONMENT HEADRACE_SIM_DEVICES=2)
conform(strix-halo hip:0 PROFILE strix-halo)
conform(forwarded hip:0 ENVIRONMENT ${forwarded} HEADRACE_SIM_DEVICES=2)

conform(cpu.integrated cpu ENVIRONMENT HEADRACE_INTEGRATED=1)
conform(h100.integrated cuda:0 PROFILE h100 ENVIRONMENT HEADRACE_INTEGRATED=1)
conform(mi300.integrated hip:0 PROFILE mi300 ENVIRONMENT HEADRACE_INTEGRATED=1)
conform(forwarded.integrated hip:0 ENVIRONMENT ${forwarded} HEADRACE_INTEGRATED=1)

# Its full size is for a real GPU.
hr_add_test(conformance.large_upload PROFILE h100 LABELS conformance COMMAND test_large_upload cuda:0 67)
