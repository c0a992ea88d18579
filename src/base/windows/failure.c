/* The system's error codes as statuses and messages. */
#include <errno.h>

#include "base/error.h"
#include "win32.h"

static int errno_of(DWORD code) {
    switch (code) {
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION: return EACCES;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    default: return hr_win_is_absent(code) ? ENOENT : 0;
    }
}

hr_status hr_fail_system(const char *path, const char *action) {
    DWORD code = GetLastError();

    return hr_fail_errno(errno_of(code) == ENOMEM ? HR_OUT_OF_MEMORY : HR_IO_ERROR, errno_of(code), "%s: cannot %s: %s",
                         path, action, hr_win_describe(code).text);
}
