/* Ctrl-C. The first one asks the work to stop, and a second ends the process at once. */
#ifndef HR_CLI_INTERRUPT_H
#define HR_CLI_INTERRUPT_H

#include <stdbool.h>

void interrupt_catch(void);

/* Thread-safe. */
bool interrupted(void);

/* For the library's calls that ask whether to go on. */
static inline bool uninterrupted(void *user) {
    (void)user;
    return !interrupted();
}

/* Ends the process by the signal, if one came: only then does a shell stop the script or loop that ran us. */
void interrupt_pass_on(void);

#endif
