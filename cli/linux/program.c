/* Running another program on Linux. */
#include "program.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

_Static_assert(sizeof(full_path) >= PATH_MAX, "realpath() needs that much");

bool find_own_folder(full_path *out) {
    if (!realpath("/proc/self/exe", out->text)) return false;
    *strrchr(out->text, '/') = '\0';
    return true;
}

bool find_folder_of(const char *file, full_path *out) {
    char *folder = access(file, R_OK) == 0 ? strndup(file, (size_t)(strrchr(file, '/') - file)) : NULL;
    bool found = folder && realpath(folder, out->text);

    free(folder);
    return found;
}

bool set_variable(const char *name, const char *value) { return setenv(name, value, 1) == 0; }

bool put_first_on_library_path(const char *folder) {
    const char *before = getenv(LIBRARY_PATH);
    bool had_path = before && *before;
    char *list;

    if (asprintf(&list, "%s%s%s", folder, had_path ? ":" : "", had_path ? before : "") < 0) return false;
    bool done = set_variable(LIBRARY_PATH, list);
    free(list);
    return done;
}

FILE *open_shared_file(full_path *path) {
    int descriptor = memfd_create("headrace-reports", MFD_CLOEXEC);

    if (descriptor < 0) return NULL;
    snprintf(path->text, sizeof path->text, "/proc/%d/fd/%d", (int)getpid(), descriptor);
    return fdopen(descriptor, "r");
}

static _Noreturn void become(char **command, bool stdout_to_stderr, const sigset_t *mask, int errors) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that we cannot pass on */
    if (stdout_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int error = errno;
    _exit(write(errors, &error, sizeof error) > 0 ? EXIT_FAILURE : EXIT_CANNOT_RUN);
}

/* Returns 0 or an errno value. */
static int start(char **command, bool stdout_to_stderr, const sigset_t *mask, pid_t *child) {
    int errors[2];

    if (pipe2(errors, O_CLOEXEC) != 0) return errno;
    *child = fork();
    if (*child == 0) become(command, stdout_to_stderr, mask, errors[1]);
    int error = *child < 0 ? errno : 0;
    close(errors[1]);
    if (*child > 0 && read(errors[0], &error, sizeof error) > 0) waitpid(*child, NULL, 0);
    close(errors[0]);
    return error;
}

static int await(pid_t child, const sigset_t *signals) {
    int status = 0;

    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);
        if (number < 0 || number == SIGCHLD) continue;
        /* The terminal has sent its keys' signals to the program too. */
        if (info.si_code != SI_KERNEL || number == SIGHUP) kill(child, number);
    }
    return status;
}

/* The signals stay blocked, so that a late one cannot replace the program's status. */
bool run_program(char **command, bool stdout_to_stderr, ending *out) {
    static const int watched[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t signals;
    sigset_t before;
    pid_t child = 0;

    sigemptyset(&signals);
    for (size_t i = 0; i < sizeof watched / sizeof *watched; i++) sigaddset(&signals, watched[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, &before);
    errno = start(command, stdout_to_stderr, &before, &child);
    if (errno != 0) return false;
    int status = await(child, &signals);
    *out =
        WIFEXITED(status) ? (ending){.exit_code = (uint32_t)WEXITSTATUS(status)} : (ending){.signal = WTERMSIG(status)};
    return true;
}

int end_likewise(ending end) {
    sigset_t one;

    if (!end.signal) return (int)end.exit_code;
    fflush(stdout);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0}); /* ours would overwrite the program's */
    signal(end.signal, SIG_DFL);
    sigemptyset(&one);
    sigaddset(&one, end.signal);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(end.signal);
    return EXIT_BY_SIGNAL + end.signal;
}
