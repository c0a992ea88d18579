/* The core's one lock, and what happens to it and to the run at fork, at exit and on a bad access. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "internal.h"

sim_phase sim_process_phase;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local bool holds_lock;
static int exit_status;

void sim_lock(void) {
    pthread_mutex_lock(&lock);
    holds_lock = true;
}

void sim_unlock(void) {
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

void sim_sleep(void) { pthread_cond_wait(&changed, &lock); }

bool sim_sleep_until(const struct timespec *deadline) { return pthread_cond_timedwait(&changed, &lock, deadline) == 0; }

void sim_wake_all(void) { pthread_cond_broadcast(&changed); }

void *sim_must(void *pointer) {
    if (pointer) return pointer;
    sim_say("the host is out of memory");
    abort();
}

void *sim_new(size_t size) { return sim_must(calloc(1, size)); }

static void after_fork_in_child(void) {
    if (sim_process_phase == SIM_STARTED) sim_process_phase = SIM_FORKED;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER; /* its waiters are the parent's threads */
    sim_unlock();
}

/* Only an exit handler learns the status, and only a destructor is sure to follow the program's own handlers.
 * Which comes last depends on whether the simulator was linked or opened, so the second to arrive judges the run. */
static void judge_if_last(void) {
    static int arrivals;

    if (++arrivals < 2 || holds_lock) return;
    sim_lock();
    bool forked = sim_process_phase == SIM_FORKED;
    if (sim_process_phase == SIM_STARTED) sim_report_leaks("at exit", &sim_alive);
    bool failed = !forked && sim_run_has_failed();
    sim_process_phase = SIM_ENDED;
    sim_unlock();
    if (!failed || exit_status != 0) return;
    (void)fflush(NULL);
    _exit(1);
}

static void at_exit(int status, void *unused) {
    (void)unused;
    exit_status = status & 0xff;
    judge_if_last();
}

__attribute__((destructor)) static void unload(void) { judge_if_last(); }

/* Explains the crash and lets it happen. The process is lost anyway, so calls that are unsafe in a handler will do. */
static void explain_bad_access(int number, siginfo_t *info, void *unused) {
    (void)unused;
    if (!holds_lock && info->si_code > 0) {
        sim_lock();
        const sim_allocation *allocation = sim_allocation_at(info->si_addr);
        if (allocation && sim_process_phase == SIM_STARTED)
            sim_say("the host touched %s%s memory at %p", allocation->freed ? "freed " : "",
                    sim_memory_name(allocation->range.memory), info->si_addr);
        sim_unlock();
    }
    (void)raise(number);
}

__attribute__((constructor)) static void load(void) {
    struct sigaction before;
    struct sigaction ours = {.sa_sigaction = explain_bad_access, .sa_flags = (int)(SA_SIGINFO | SA_RESETHAND)};

    pthread_atfork(sim_lock, sim_unlock, after_fork_in_child);
    on_exit(at_exit, NULL);
    if (sigaction(SIGSEGV, NULL, &before) == 0 && before.sa_handler == SIG_DFL) sigaction(SIGSEGV, &ours, NULL);
}
