#include "base/os_thread.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "base/linux/affinity.h"

static const uint64_t second = 1000000000;
static hr_mutex state_lock = HR_MUTEX_INIT;
static atomic_uint generation;
static atomic_bool exiting;

void hr_mutex_init(hr_mutex *mutex) { pthread_mutex_init(mutex, NULL); }
void hr_mutex_destroy(hr_mutex *mutex) { pthread_mutex_destroy(mutex); }
void hr_lock(hr_mutex *mutex) { pthread_mutex_lock(mutex); }
void hr_unlock(hr_mutex *mutex) { pthread_mutex_unlock(mutex); }

void hr_condition_init(hr_condition *condition) {
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void hr_condition_destroy(hr_condition *condition) { pthread_cond_destroy(condition); }
void hr_wait(hr_condition *condition, hr_mutex *mutex) { pthread_cond_wait(condition, mutex); }
void hr_wake_all(hr_condition *condition) { pthread_cond_broadcast(condition); }

void hr_wait_until(hr_condition *condition, hr_mutex *mutex, uint64_t deadline_ns) {
    struct timespec deadline = {.tv_sec = (time_t)(deadline_ns / second), .tv_nsec = (long)(deadline_ns % second)};

    pthread_cond_timedwait(condition, mutex, &deadline);
}

/* False also where the system forbids the binding, as some sandboxes do. */
static bool start_on_given_cpus(hr_thread *thread, void *(*run)(void *), void *argument) {
    pthread_attr_t attributes;
    hr_cpu_mask cpus;

    if (!hr_given_cpus(&cpus) || pthread_attr_init(&attributes) != 0) return false;
    bool started = pthread_attr_setaffinity_np(&attributes, sizeof cpus, cpus.sets) == 0 &&
                   pthread_create(thread, &attributes, run, argument) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

bool hr_thread_start(hr_thread *thread, void *(*run)(void *), void *argument) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigset_t before;

    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++) sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    bool started = start_on_given_cpus(thread, run, argument) || pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void hr_thread_join(hr_thread thread) { pthread_join(thread, NULL); }

bool hr_thread_key_create(hr_thread_key *key, void (*at_thread_end)(void *)) {
    return pthread_key_create(key, at_thread_end) == 0;
}

bool hr_thread_key_set(hr_thread_key key, void *value) { return pthread_setspecific(key, value) == 0; }

uint64_t hr_now_ns(void) {
    struct timespec time = {0};

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * second + (uint64_t)time.tv_nsec;
}

void hr_sleep(unsigned milliseconds) { (void)usleep(milliseconds * 1000); }

uint64_t hr_thread_sleeps(void) {
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

static void before_fork(void) { hr_lock(&state_lock); }
static void after_fork_in_parent(void) { hr_unlock(&state_lock); }

static void after_fork_in_child(void) {
    generation++;
    hr_unlock(&state_lock);
}

__attribute__((constructor)) static void watch_for_fork(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

hr_mutex *hr_state_lock(void) { return &state_lock; }
unsigned hr_fork_generation(void) { return atomic_load_explicit(&generation, memory_order_relaxed); }

static void note_exit(void) { exiting = true; }

bool hr_process_is_exiting(void) { return atomic_load_explicit(&exiting, memory_order_relaxed); }
void hr_watch_for_exit(void) { (void)atexit(note_exit); }
