/* Running another program. Where a function fails, last_system_error() says why. */
#ifndef HR_CLI_PROGRAM_H
#define HR_CLI_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* The list of folders that is searched first for libraries, and the characters that a folder on it cannot have. */
#ifdef _WIN32
#define LIBRARY_PATH "HEADRACE_DLL_PATH"
#define LIBRARY_PATH_FORBIDS "\""
#define LIBRARY_PATH_FORBIDDEN "'\"'"
#else
#define LIBRARY_PATH "LD_LIBRARY_PATH"
#define LIBRARY_PATH_FORBIDS ":;"
#define LIBRARY_PATH_FORBIDDEN "':' or ';'"
#endif

/* As the shells have them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_BY_SIGNAL = 128 };

typedef struct full_path {
    char text[4096];
} full_path;

/* The folder of the headrace command. */
bool find_own_folder(full_path *out);

/* The folder that `file` is named in, absolute. Fails unless the file can be read. */
bool find_folder_of(const char *file, full_path *out);

/* These change the environment that the program will get. */
bool set_variable(const char *name, const char *value);
bool put_first_on_library_path(const char *folder);

/* An empty file for reading, which other processes can append to by `path`. It goes when it is closed or we end. */
FILE *open_shared_file(full_path *path);

typedef struct ending {
    int signal; /* 0 if it exited */
    uint32_t exit_code;
} ending;

/* Runs `command`, which ends with NULL, and waits. Ctrl-C is left to it, and it dies if we are killed. */
bool run_program(char **command, bool stdout_to_stderr, ending *out);

/* Ends this process by the program's signal if it can, and else gives the exit code that tells the same. */
int end_likewise(ending end);

#endif
