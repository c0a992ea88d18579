/* The console's code page and mode, which the command changes while it runs. */
#ifndef HR_CLI_WINDOWS_CONSOLE_H
#define HR_CLI_WINDOWS_CONSOLE_H

/* exit() calls it. Any other way to end must do so itself. */
void restore_console(void);

#endif
