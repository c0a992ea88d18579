hr_add_test_program(source_versions SOURCES test_versions.c ${tests}/format/fixtures.c LIBRARIES hr_format)
hr_add_test(source.versions COMMAND test_source_versions)

hr_add_test_program(source_kinds SOURCES test_kinds.c ${tests}/format/fixtures.c ${tests}/format/gguf/builder.c
                    LIBRARIES headrace_static)
hr_add_test(source.kinds.cpu COMMAND test_source_kinds cpu)
foreach(profile h100 strix-halo)
  hr_add_test(source.kinds.${profile} PROFILE ${profile} COMMAND test_source_kinds auto)
endforeach()

if(WIN32)
  hr_skip_test(source.mounts "overlayfs and FUSE are Linux's")
else()
  hr_add_test_program(source_mounts SOURCES linux/test_mounts.c ${tests}/format/fixtures.c LIBRARIES hr_format)
  target_link_options(test_source_mounts PRIVATE LINKER:--wrap=fstat,--wrap=fstatfs,--wrap=mincore)
  hr_add_test(source.mounts COMMAND test_source_mounts)
endif()
