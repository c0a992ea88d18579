if(WIN32)
  hr_skip_test(run "headrace run works on Linux only")
  return()
endif()

hr_add_test_program(run SOURCES rig.c forms.c guest.c test_run.c LIBRARIES hr_sim_either headrace_static ${CMAKE_DL_LIBS})
add_dependencies(test_run headrace_command)
foreach(profile h100 gb10 mi300 strix-halo)
  if(CMAKE_CROSSCOMPILING)
    hr_skip_test(run.${profile} "the emulator does not follow a program into the one that it runs")
    continue()
  endif()
  hr_add_test(run.${profile} PROFILE ${profile} LABELS run
              ENVIRONMENT HEADRACE_SIM_DEVICES=2 HEADRACE_THREADS=3 HEADRACE_PINNED_LIMIT=16M
              COMMAND headrace_command run -- $<TARGET_FILE:test_run>)
  set_tests_properties(run.${profile} PROPERTIES TIMEOUT 120) # a copy that blocks by mistake never returns
endforeach()
