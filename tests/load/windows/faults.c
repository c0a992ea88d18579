/* The linker sends these Win32 calls here, by way of the pointers that a program imports. */
#include "load/faults.h"

#include <errno.h>
#include <process.h>

#include "base/windows/win32.h"

#include <winternl.h>

/* A caller's file is read through a second handle, which the same thread has just made. */
static _Thread_local HANDLE reopened;
static _Thread_local HANDLE reopened_from;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern __typeof__(ReadFile) *__real___imp_ReadFile;
extern __typeof__(ReOpenFile) *__real___imp_ReOpenFile;
extern __typeof__(_beginthreadex) *__real___imp__beginthreadex;

static BOOL fail_with(DWORD code) {
    SetLastError(code);
    return FALSE;
}

static bool is_direct(HANDLE file) {
    IO_STATUS_BLOCK outcome;
    ULONG mode = 0;

    NtQueryInformationFile(file, &outcome, &mode, sizeof mode, FileModeInformation);
    return mode & FILE_NO_INTERMEDIATE_BUFFERING;
}

static BOOL WINAPI read_file(HANDLE file, void *to, DWORD size, DWORD *got, OVERLAPPED *call) {
    int held = faults.hold_descriptor;
    bool is_held = held != 0 && (file == reopened ? reopened_from : file) == hr_win_handle(held);
    read_fate fate = begin_read(is_held ? held : -1, is_direct(file));

    if (fate == READ_REFUSED) return fail_with(ERROR_INVALID_PARAMETER);
    if (fate == READ_FAILED) return fail_with(ERROR_IO_DEVICE);
    BOOL done = __real___imp_ReadFile(file, to, fate == READ_WHOLE ? size : size - size / 2, got, call);
    /* So Windows answers when it has to wait for storage. */
    return done && faults.sleep_us ? fail_with(ERROR_IO_PENDING) : done;
}

static HANDLE WINAPI reopen_file(HANDLE file, DWORD access, DWORD sharing, DWORD flags) {
    if (flags & FILE_FLAG_NO_BUFFERING && faults.refuse_direct_open) {
        SetLastError(ERROR_INVALID_PARAMETER);
        return INVALID_HANDLE_VALUE;
    }
    reopened_from = file;
    return reopened = __real___imp_ReOpenFile(file, access, sharing, flags);
}

static uintptr_t begin_thread(void *security, unsigned stack, _beginthreadex_proc_type run, void *argument,
                              unsigned flags, unsigned *id) {
    if (!faults.no_threads) return __real___imp__beginthreadex(security, stack, run, argument, flags, id);
    errno = EAGAIN;
    return 0;
}

__typeof__(ReadFile) *__wrap___imp_ReadFile = read_file;
__typeof__(ReOpenFile) *__wrap___imp_ReOpenFile = reopen_file;
__typeof__(_beginthreadex) *__wrap___imp__beginthreadex = begin_thread;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
