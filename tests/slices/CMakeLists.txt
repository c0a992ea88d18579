hr_add_test_program(slices SOURCES test_views.c ../load/fixture.c ../load/${system}/faults.c LIBRARIES headrace_static headrace_sim)
target_include_directories(test_slices PRIVATE ../load ${PROJECT_SOURCE_DIR}/src)
target_link_options(test_slices PRIVATE LINKER:--wrap=preadv LINKER:--wrap=open LINKER:--wrap=pthread_create
                                        LINKER:--wrap=process_vm_writev)
hr_add_test(slices.cpu COMMAND test_slices cpu)
foreach(profile h100 strix-halo)
  hr_add_test(slices.${profile} PROFILE ${profile} COMMAND test_slices auto)
endforeach()
