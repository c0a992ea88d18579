# pytest tests the command in depth, on the release build. These runs put its threads and memory under the sanitizers.
foreach(profile h100 strix-halo)
  hr_add_test(command-${profile} PROFILE ${profile} ENVIRONMENT HEADRACE_THREADS=3
              COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/every-subcommand ${emulator} $<TARGET_FILE:headrace_command>)
endforeach()
