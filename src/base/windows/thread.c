/* Threads on Windows. ExitProcess() kills the other threads wherever they are, and only then runs the exit handlers of
 * DLLs, which may still call us. */
#include "base/os_thread.h"

#include <process.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/checked.h"
#include "win32.h"

/* From ntdll; documented, but in no header. True once the other threads have been killed. */
BOOLEAN NTAPI RtlDllShutdownInProgress(void);

_Static_assert(sizeof(hr_mutex) == sizeof(SRWLOCK) && sizeof(hr_condition) == sizeof(CONDITION_VARIABLE),
               "os_thread.h must match <windows.h>");

enum { MOST_KEYS = 16, STACK_SIZE = 8 << 20 };
static const uint64_t second = 1000000000;
static const uint64_t millisecond = 1000000;

static hr_mutex state_lock = HR_MUTEX_INIT;
static atomic_bool exiting;
static _Thread_local uint64_t sleeps;

void hr_mutex_init(hr_mutex *mutex) { InitializeSRWLock((SRWLOCK *)mutex); }
void hr_mutex_destroy(hr_mutex *mutex) { (void)mutex; }

void hr_lock(hr_mutex *mutex) {
    if (TryAcquireSRWLockExclusive((SRWLOCK *)mutex)) return;
    if (RtlDllShutdownInProgress()) hr_mutex_init(mutex); /* its holder is dead */
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void hr_unlock(hr_mutex *mutex) { ReleaseSRWLockExclusive((SRWLOCK *)mutex); }

void hr_condition_init(hr_condition *condition) { InitializeConditionVariable((CONDITION_VARIABLE *)condition); }
void hr_condition_destroy(hr_condition *condition) { (void)condition; }
void hr_wake_all(hr_condition *condition) { WakeAllConditionVariable((CONDITION_VARIABLE *)condition); }

void hr_wait(hr_condition *condition, hr_mutex *mutex) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void hr_wait_until(hr_condition *condition, hr_mutex *mutex, uint64_t deadline_ns) {
    uint64_t left = deadline_ns - hr_min(hr_now_ns(), deadline_ns);
    DWORD milliseconds = (DWORD)hr_min(hr_divide_up(left, millisecond), INFINITE - 1);

    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, milliseconds, 0);
}

struct hr_started_thread {
    uintptr_t handle;
    void *(*run)(void *);
    void *argument;
};

static unsigned __stdcall enter(void *argument) {
    hr_thread self = argument;

    self->run(self->argument);
    return 0;
}

bool hr_thread_start(hr_thread *thread, void *(*run)(void *), void *argument) {
    hr_thread started = RtlDllShutdownInProgress() ? NULL : malloc(sizeof *started);

    if (!started) return false;
    *started = (struct hr_started_thread){.run = run, .argument = argument};
    *thread = started;
    started->handle = _beginthreadex(NULL, STACK_SIZE, enter, started, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (started->handle) return true;
    free(started);
    return false;
}

void hr_thread_join(hr_thread thread) {
    HANDLE handle = (HANDLE)thread->handle; /* NOLINT(performance-no-int-to-ptr) */

    WaitForSingleObject(handle, INFINITE);
    CloseHandle(handle);
    free(thread);
}

/* All keys share one slot of fiber-local storage, whose callback, unlike DllMain(), runs outside the loader's lock. */
typedef struct key_values {
    DWORD thread;
    void *of[MOST_KEYS];
} key_values;

static DWORD slot = FLS_OUT_OF_INDEXES;
static void (*handlers[MOST_KEYS])(void *);
static atomic_uint key_count;

/* As on Linux, the thread that calls exit() runs no handlers. Nor does one that deletes another thread's fiber. */
static void NTAPI at_end(void *argument) {
    key_values *values = argument;

    if (!values || RtlDllShutdownInProgress()) return;
    for (unsigned key = 0; values->thread == GetCurrentThreadId() && key < MOST_KEYS; key++) {
        if (values->of[key]) handlers[key](values->of[key]);
    }
    if (FlsGetValue(slot) == values) FlsSetValue(slot, NULL);
    free(values);
}

/* Our threads and the callback outlive a FreeLibrary(), so the DLL that holds this code stays. */
__attribute__((constructor)) static void prepare(void) {
    HMODULE self;

    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (void *)&slot, &self);
    slot = FlsAlloc(at_end);
}

bool hr_thread_key_create(hr_thread_key *key, void (*at_thread_end)(void *)) {
    if (slot == FLS_OUT_OF_INDEXES) return false;
    *key = key_count++;
    if (*key >= MOST_KEYS) return false;
    handlers[*key] = at_thread_end;
    return true;
}

bool hr_thread_key_set(hr_thread_key key, void *value) {
    key_values *values = FlsGetValue(slot);

    if (!values) {
        values = calloc(1, sizeof *values);
        if (!values || !FlsSetValue(slot, values)) {
            free(values);
            return false;
        }
        values->thread = GetCurrentThreadId();
    }
    values->of[key] = value;
    return true;
}

uint64_t hr_now_ns(void) {
    LARGE_INTEGER count;
    LARGE_INTEGER frequency;

    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)count.QuadPart;
    uint64_t per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * second + ticks % per_second * second / per_second;
}

void hr_sleep(unsigned milliseconds) { Sleep(milliseconds); }

/* The system keeps no such count, but a read that the cache cannot serve says that it is pending. */
void hr_win_count_sleep(void) { sleeps++; }
uint64_t hr_thread_sleeps(void) { return sleeps; }

hr_mutex *hr_state_lock(void) { return &state_lock; }
unsigned hr_fork_generation(void) { return RtlDllShutdownInProgress() ? 1 : 0; }

static void note_exit(void) { exiting = true; }

bool hr_process_is_exiting(void) {
    return atomic_load_explicit(&exiting, memory_order_relaxed) || RtlDllShutdownInProgress();
}

void hr_watch_for_exit(void) { (void)atexit(note_exit); }
