file(GLOB sources CONFIGURE_DEPENDS *.c)
hr_add_interposer(run SOURCES ${sources})
target_link_options(headrace_run PRIVATE LINKER:--wrap=hr_process_is_exiting) # see exit.h
