hr_add_test_program(save SOURCES main.c contents.c crashes.c devices.c mounts.c neighbours.c rig.c steps.c ${system}/steps.c
                    LIBRARIES headrace_static headrace_sim)
target_include_directories(test_save PRIVATE ${PROJECT_SOURCE_DIR}/src)
set(linux_calls openat fallocate pwritev writev fsync linkat renameat unlinkat madvise fstatfs)
set(windows_calls hr_win_open hr_win_replace hr_win_remove __imp_SetFileInformationByHandle __imp_WriteFile
                  __imp_FlushFileBuffers __imp_CreateHardLinkW)
foreach(call IN LISTS ${system}_calls)
  target_link_options(test_save PRIVATE LINKER:--wrap=${call})
endforeach()

# In memory, as a disk takes ten times as long over its thousands of small files. The other runs use the disk.
hr_add_test(save.cpu ENVIRONMENT TMPDIR=/dev/shm COMMAND test_save cpu)
foreach(profile h100 gb10 strix-halo)
  hr_add_test(save.${profile} PROFILE ${profile} ENVIRONMENT HEADRACE_SIM_DEVICES=2 COMMAND test_save auto)
endforeach()
