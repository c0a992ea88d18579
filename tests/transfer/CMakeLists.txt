hr_add_test_program(transfer SOURCES main.c stand.c routes.c pool.c arguments.c lifetime.c guest.c faults.c
                    LIBRARIES hr_test_engine headrace_sim)
string(COMPARE NOTEQUAL "${HEADRACE_SANITIZE}" "" sanitized)
target_compile_definitions(test_transfer PRIVATE SANITIZED=${sanitized})
add_dependencies(test_transfer headrace_sim_cuda headrace_sim_hip)

set(profiles h100 gb10 mi300 strix-halo)
set(devices cuda:1 cuda:1 hip:1 hip:1)
foreach(profile device IN ZIP_LISTS profiles devices)
  hr_add_test(transfer.${profile} PROFILE ${profile} LABELS transfer ENVIRONMENT HEADRACE_SIM_DEVICES=2
              COMMAND test_transfer ${device})
endforeach()

hr_add_test(transfer.single_path LABELS transfer hazard-2
            COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/single_path.cmake)
