/* The lock and threads on Windows. */
#include <process.h>

#include "win32.h"

static SRWLOCK lock = SRWLOCK_INIT;
static CONDITION_VARIABLE changed = CONDITION_VARIABLE_INIT;

/* Not a _Thread_local flag: mingw frees those before the DLL's destructor runs, which takes the lock. */
static _Atomic DWORD holder;

void sim_os_lock(void) {
    AcquireSRWLockExclusive(&lock);
    holder = GetCurrentThreadId();
}

void sim_os_unlock(void) {
    holder = 0;
    ReleaseSRWLockExclusive(&lock);
}

bool sim_os_holds_lock(void) { return holder == GetCurrentThreadId(); }

static bool sleep_for(DWORD milliseconds) {
    holder = 0;
    bool woken = SleepConditionVariableSRW(&changed, &lock, milliseconds, 0);
    holder = GetCurrentThreadId();
    return woken;
}

void sim_os_sleep(void) { sleep_for(INFINITE); }

bool sim_os_sleep_until(time_t deadline) {
    time_t left = deadline - time(NULL);

    return left > 0 && sleep_for((DWORD)left * 1000);
}

void sim_os_wake_all(void) { WakeAllConditionVariable(&changed); }

/* A thread that the exit ended may have held the lock, or been queued for it. */
void sim_os_forget_sleepers(void) {
    InitializeSRWLock(&lock);
    InitializeConditionVariable(&changed);
}

static void run(void *task) { ((sim_os_task *)task)->run(task); }

bool sim_os_start_thread(sim_os_task *task) { return _beginthread(run, 0, task) != (uintptr_t)-1; }

static void WINAPI end_thread(void *task) {
    DWORD status;

    if (task && !sim_os_is_exiting(&status)) run(task);
}

/* Not DLL_THREAD_DETACH: that holds the loader's lock, which loading a module takes after ours. */
void sim_os_at_thread_end(sim_os_task *task) {
    static DWORD key = FLS_OUT_OF_INDEXES;

    if (key == FLS_OUT_OF_INDEXES) key = FlsAlloc(end_thread);
    if (key != FLS_OUT_OF_INDEXES) FlsSetValue(key, task);
}
