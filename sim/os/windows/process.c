/* Exit and bad accesses on Windows, which has no fork. */
#include "win32.h"

static const sim_os_watchers *told;

/* A DLL is not told the exit status, but the threads that the exit ends are given it. This one only waits for that. */
static HANDLE witness;

static DWORD WINAPI await_exit(void *unused) {
    (void)unused;
    Sleep(INFINITE);
    return 0;
}

bool sim_os_is_exiting(DWORD *status) { return GetExitCodeThread(witness, status) && *status != STILL_ACTIVE; }

/* The DLL is pinned, so this runs at exit alone, after the program's own handlers. */
__attribute__((destructor)) static void unload(void) {
    DWORD status = 0;

    if (!sim_os_is_exiting(&status)) status = 0;
    sim_os_forget_sleepers();
    if (!told->has_failed() || status != 0) return;
    (void)fflush(NULL);
    TerminateProcess(GetCurrentProcess(), 1);
}

static LONG WINAPI on_exception(EXCEPTION_POINTERS *exception) {
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;

    if (record->ExceptionCode == EXCEPTION_ACCESS_VIOLATION)
        told->bad_access((const void *)record->ExceptionInformation[1]); /* NOLINT(performance-no-int-to-ptr) */
    return EXCEPTION_CONTINUE_SEARCH;
}

void sim_os_watch(const sim_os_watchers *watchers) {
    told = watchers;
    witness = CreateThread(NULL, 0, await_exit, NULL, 0, NULL);
    AddVectoredExceptionHandler(0, on_exception);
}
