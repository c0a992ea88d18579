/* Ctrl-C and Ctrl-Break. The system calls the handler on a thread of its own. */
#include "interrupt.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <windows.h>

#include "console.h"

static atomic_bool caught;

/* FALSE lets the system end the process. */
static BOOL WINAPI note_interrupt(DWORD event) {
    if ((event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) && !atomic_exchange(&caught, true)) return TRUE;
    restore_console();
    return FALSE;
}

void interrupt_catch(void) { SetConsoleCtrlHandler(note_interrupt, TRUE); }

bool interrupted(void) { return caught; }

void interrupt_pass_on(void) {
    if (caught) exit((int)STATUS_CONTROL_C_EXIT);
}
