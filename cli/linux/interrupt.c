/* Ctrl-C. */
#include "interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>

static atomic_bool caught;

static void note_interrupt(int number) {
    (void)number;
    caught = true;
}

void interrupt_catch(void) {
    struct sigaction action;
    /* A background job inherits the signal ignored, and must keep it so. */
    if (sigaction(SIGINT, NULL, &action) != 0 || action.sa_handler == SIG_IGN) return;
    action = (struct sigaction){.sa_handler = note_interrupt, .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};
    sigaction(SIGINT, &action, NULL);
}

bool interrupted(void) { return caught; }

void interrupt_pass_on(void) {
    if (caught) raise(SIGINT);
}
