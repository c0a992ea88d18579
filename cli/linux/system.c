/* The command's start and terminal on Linux. */
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A closed stdout or stderr would be the next descriptor that a driver opens, and would get our text. Writes to the
 * stand-in fail, as they should. */
static bool hold_closed_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY | O_CLOEXEC) < 0) return false;
    }
    return true;
}

int main(int argc, char **argv) { return hold_closed_descriptors() ? run_command(argc, argv) : EXIT_FAILURE; }

system_error last_system_error(void) {
    system_error out = {.absent = errno == ENOENT};

    snprintf(out.text, sizeof out.text, "%m");
    return out;
}

bool stderr_is_terminal(void) { return isatty(STDERR_FILENO); }

int terminal_columns(void) {
    struct winsize window;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 ? window.ws_col : 0;
}

size_t usable_cpus(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (size_t)CPU_COUNT(&cpus) : 0;
}
