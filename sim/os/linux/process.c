/* Fork, exit and bad accesses on Linux. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "os/os.h"

static const sim_os_watchers *told;
static int exit_status;

/* Only an exit handler learns the status, and only a destructor is sure to follow the program's own handlers.
 * Which comes last depends on whether the simulator was linked or opened, so the second to arrive judges the run. */
static void judge_if_last(void) {
    static int arrivals;

    if (++arrivals < 2 || !told->has_failed() || exit_status != 0) return;
    (void)fflush(NULL);
    _exit(1);
}

static void at_exit(int status, void *unused) {
    (void)unused;
    exit_status = status & 0xff;
    judge_if_last();
}

__attribute__((destructor)) static void unload(void) { judge_if_last(); }

/* The process is lost anyway, so calls that are unsafe in a handler will do. */
static void on_bad_access(int number, siginfo_t *info, void *unused) {
    (void)unused;
    if (info->si_code > 0) told->bad_access(info->si_addr);
    (void)raise(number);
}

void sim_os_watch(const sim_os_watchers *watchers) {
    struct sigaction before;
    struct sigaction ours = {.sa_sigaction = on_bad_access, .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};

    told = watchers;
    pthread_atfork(told->before_fork, told->after_fork, told->in_child);
    on_exit(at_exit, NULL);
    if (sigaction(SIGSEGV, NULL, &before) == 0 && before.sa_handler == SIG_DFL) sigaction(SIGSEGV, &ours, NULL);
}
