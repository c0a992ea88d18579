/* Putting a mode's library, "run" or "check", between programs and their drivers. */
#ifndef HR_CLI_INTERPOSE_H
#define HR_CLI_INTERPOSE_H

#include "program.h"

/* What switches a mode on, in an environment that has neither variable. */
typedef struct mode_variables {
    full_path preload;      /* LD_PRELOAD */
    full_path library_path; /* LD_LIBRARY_PATH, or empty */
} mode_variables;

/* Each returns an exit code, and has told of any failure. On other systems than Linux that is all they do. */
int find_mode(const char *mode, mode_variables *out);

/* Changes the environment that the program will get. The mode takes the place of any that is on already. */
int switch_on(const char *mode);

/* Runs `command`, which ends with NULL, in place of this process. Returns only if it cannot. */
int become_program(char **command);

#endif
