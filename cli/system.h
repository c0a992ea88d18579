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

/* A descriptor, or -1. A pipe does not block. */
int open_for_reading(const char *path);

/* Reads up to `size` bytes. Gives their number, 0 at the end of the file, or -1. */
int64_t read_at(int descriptor, uint64_t offset, void *to, size_t size);

/* A hint to drop a range from the page cache. A `size` of 0 reaches the end of the file. */
void drop_from_cache(int descriptor, uint64_t offset, uint64_t size);

#endif
