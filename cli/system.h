/* What the command asks of the operating system. Each system's folder implements it, with interrupt.h and program.h.
 * All text is UTF-8. */
#ifndef HR_CLI_SYSTEM_H
#define HR_CLI_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The whole command. The system's main() calls it once the arguments and the standard streams are ready. */
int run_command(int argc, char **argv);

typedef struct system_error {
    bool absent; /* there is no such file */
    char text[512];
} system_error;

/* Why this thread's last call of a function here or in program.h failed. */
system_error last_system_error(void);

/* Whether stderr is a terminal that understands the code to erase a line. */
bool stderr_is_terminal(void);

/* 0 if the system will not say. */
int terminal_columns(void);
size_t usable_cpus(void);

/* A C++ symbol as its source has it, to be freed. NULL for another, or if the system cannot tell. */
char *demangle(const char *symbol);

#endif
