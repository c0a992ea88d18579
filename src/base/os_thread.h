/* The operating system's threads, locks and clocks, and what happens to them at fork and exit. */
#ifndef HR_BASE_OS_THREAD_H
#define HR_BASE_OS_THREAD_H

#include "headrace/status.h"

#ifdef _WIN32
/* The first two are SRWLOCK and CONDITION_VARIABLE, without all that <windows.h> defines. */
typedef struct hr_mutex {
    void *state;
} hr_mutex;
typedef struct hr_condition {
    void *state;
} hr_condition;
typedef struct hr_started_thread *hr_thread;
typedef unsigned hr_thread_key;

#define HR_MUTEX_INIT                                                                                                  \
    { NULL }
#else
#include <pthread.h>
typedef pthread_mutex_t hr_mutex;
typedef pthread_cond_t hr_condition;
typedef pthread_t hr_thread;
typedef pthread_key_t hr_thread_key;

#define HR_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#endif

void hr_mutex_init(hr_mutex *mutex);
void hr_mutex_destroy(hr_mutex *mutex);
void hr_lock(hr_mutex *mutex);
void hr_unlock(hr_mutex *mutex);

void hr_condition_init(hr_condition *condition);
void hr_condition_destroy(hr_condition *condition);
void hr_wait(hr_condition *condition, hr_mutex *mutex);
void hr_wait_until(hr_condition *condition, hr_mutex *mutex, uint64_t deadline_ns);
void hr_wake_all(hr_condition *condition);

/* The new thread takes no signals, so the host program's handlers run where it expects them. It may use every
 * CPU that the process was given, even if OpenMP has bound the caller to one. */
bool hr_thread_start(hr_thread *thread, void *(*run)(void *), void *argument);
void hr_thread_join(hr_thread thread);

/* `at_thread_end` gets a thread's value, if it set one. It may start a thread but not wait for that one: Windows may
 * hold it back until this one has ended. */
bool hr_thread_key_create(hr_thread_key *key, void (*at_thread_end)(void *));
bool hr_thread_key_set(hr_thread_key key, void *value);

/* A monotonic clock. */
uint64_t hr_now_ns(void);

void hr_sleep(unsigned milliseconds);

/* How often the calling thread has slept of its own accord, as it does to wait for storage. */
uint64_t hr_thread_sleeps(void);

/* The lock for bookkeeping that outlives a call: idle workers, idle slots, idle streams. There is one for the whole
 * library so that fork() can hold it, which leaves all of them consistent in the child. Hold it for a few steps
 * only: never across a driver call, a read or a callback. */
hr_mutex *hr_state_lock(void);

/* Changes in a forked child. State stamped with another value belongs to the parent, whose threads are gone.
 * On Windows it changes when an exit has killed the other threads, which leaves the same state behind. */
unsigned hr_fork_generation(void);

/* True once exit() has begun, after which no driver may be called. */
bool hr_process_is_exiting(void);

/* Call after a driver has started. Exit handlers run in reverse, so ours then runs before the driver's. */
void hr_watch_for_exit(void);

#endif
