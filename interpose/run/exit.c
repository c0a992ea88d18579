#include "run/exit.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static _Thread_local bool runs_exit_handlers;
static atomic_bool suspended;

static void note_thread(void) { runs_exit_handlers = true; }

void hr_watch_exiting_thread(void) { (void)atexit(note_thread); }

void hr_suspend_exit(void) {
    if (runs_exit_handlers) suspended = true;
}

void hr_resume_exit(void) {
    if (runs_exit_handlers) suspended = false;
}

/* The linker sends the library's question here. */
bool exit_has_begun(void) __asm__("__real_hr_process_is_exiting");
bool exit_is_in_force(void) __asm__("__wrap_hr_process_is_exiting");
bool exit_is_in_force(void) { return exit_has_begun() && !suspended; }
