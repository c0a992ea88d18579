/* What the subcommands that run a program share: finding our libraries for it, and telling how it ended. */
#ifndef HR_CLI_WRAPPING_H
#define HR_CLI_WRAPPING_H

#include "program.h"

/* Cuts the arguments at "--", and gives the command after it, which may be empty. */
char **split_off_command(int *argc, char **argv);

/* The first of `places`, seen from the headrace command, that holds `file`. Returns an exit code. */
enum { COMPANION_PLACES = 3 };
int find_companion(const char *file, const char *const places[COMPANION_PLACES], full_path *folder);

/* Tells why `program` could not be started, and gives the exit code that a shell would. */
int fail_to_run(const char *program);

/* The fields "exit_code" and "signal". */
void json_ending(ending end);

#endif
