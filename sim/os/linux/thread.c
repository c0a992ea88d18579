/* The lock and threads on Linux. */
#include <pthread.h>
#include <signal.h>

#include "os/os.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Thread_local bool holds_lock;

void sim_os_lock(void) {
    pthread_mutex_lock(&lock);
    holds_lock = true;
}

void sim_os_unlock(void) {
    holds_lock = false;
    pthread_mutex_unlock(&lock);
}

bool sim_os_holds_lock(void) { return holds_lock; }

void sim_os_sleep(void) { pthread_cond_wait(&changed, &lock); }

bool sim_os_sleep_until(time_t deadline) {
    return pthread_cond_timedwait(&changed, &lock, &(struct timespec){.tv_sec = deadline}) == 0;
}

void sim_os_wake_all(void) { pthread_cond_broadcast(&changed); }

/* The caller took the lock before it forked. */
void sim_os_forget_sleepers(void) { changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER; }

static void run(void *task) { ((sim_os_task *)task)->run(task); }

static void *run_thread(void *task) {
    run(task);
    return NULL;
}

bool sim_os_start_thread(sim_os_task *task) {
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, NULL, run_thread, task) == 0;
    if (started) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void sim_os_at_thread_end(sim_os_task *task) {
    static pthread_key_t key;
    static bool has_key;

    if (!has_key) has_key = pthread_key_create(&key, run) == 0;
    if (has_key) pthread_setspecific(key, task);
}
