set(script ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_custom_command(OUTPUT probes_text.c DEPENDS probes.c ${script} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DINPUT=${CMAKE_CURRENT_SOURCE_DIR}/probes.c -DOUTPUT=probes_text.c
                           -DSYMBOL=probes_text -P ${script})

# probes.c is also built here, to hold the device header to the project's warnings.
add_library(hr_kernels_rig STATIC rig.c probes.c probes_text.c)
target_include_directories(hr_kernels_rig PUBLIC ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hr_kernels_rig PUBLIC hr_test_support headrace_static m)

hr_add_test_program(kernels SOURCES main.c modules.c launches.c numbers.c LIBRARIES hr_kernels_rig)
hr_add_test(kernels.cpu COMMAND test_kernels cpu)
hr_add_test(kernels.h100 PROFILE h100 COMMAND test_kernels cuda)
hr_add_test(kernels.strix-halo PROFILE strix-halo COMMAND test_kernels hip)

hr_add_test_program(kernels_cache SOURCES test_cache.c LIBRARIES hr_kernels_rig)
hr_add_test(kernels.cache COMMAND test_kernels_cache)

hr_add_test_program(kernels_simulated SOURCES test_simulated.c naive.c LIBRARIES hr_kernels_rig headrace_sim)
hr_add_test(kernels.simulated.gb10 PROFILE gb10 COMMAND test_kernels_simulated cuda)
hr_add_test(kernels.simulated.mi300 PROFILE mi300 COMMAND test_kernels_simulated hip)

hr_add_test_program(kernels_geometry SOURCES test_geometry.c LIBRARIES hr_policy)
hr_add_test(kernels.geometry LABELS hazard-4 COMMAND test_kernels_geometry)

hr_add_test_program(kernels_hazard SOURCES test_hazard.c naive.c LIBRARIES hr_kernels_rig)
foreach(side naive headrace)
  hr_add_test(hazard.dispatch_limit.${side} PROFILE mi300 LABELS hazard-4 COMMAND test_kernels_hazard hip ${side})
endforeach()
