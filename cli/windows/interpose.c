/* Windows has no way to preload a library. */
#include "interpose.h"

#include "command.h"

static int refuse(const char *mode) { return fail("HR_UNSUPPORTED", "headrace %s works on Linux only", mode); }

int find_mode(const char *mode, mode_variables *out) {
    (void)out;
    return refuse(mode);
}

int switch_on(const char *mode) { return refuse(mode); }

int become_program(char **command) {
    (void)command;
    return refuse("run");
}
