/* Handles to files: opening them, and moving bytes at an offset. */
#include <fcntl.h>
#include <io.h>
#include <string.h>

#include "base/checked.h"
#include "win32.h"

/* The system locks all the pages of one call, and a network share refuses much more than this. */
static const size_t largest_call = 16 * HR_MIB;

/* Windows scatters only whole pages, so small parts share a call by way of a buffer. */
enum { BATCH_SIZE = 64 * 1024 };

HANDLE hr_win_open(const char *path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags) {
    /* Should the path name a pipe, its server may not act as this user. */
    const DWORD always = FILE_FLAG_BACKUP_SEMANTICS | SECURITY_SQOS_PRESENT | SECURITY_IDENTIFICATION;
    wchar_t *wide = hr_win_path(path);

    if (!wide) return NULL;
    HANDLE file = CreateFileW(wide, access, sharing, NULL, disposition, flags | always, NULL);
    hr_win_free(wide);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

void hr_win_close(HANDLE handle) {
    DWORD code = GetLastError();

    if (handle) CloseHandle(handle);
    SetLastError(code);
}

int hr_win_descriptor(HANDLE handle) {
    if (!handle) return -1;
    int descriptor = _open_osfhandle((intptr_t)handle, _O_NOINHERIT);
    if (descriptor >= 0) return descriptor;
    CloseHandle(handle);
    SetLastError(ERROR_TOO_MANY_OPEN_FILES);
    return -1;
}

HANDLE hr_win_handle(int descriptor) {
    intptr_t handle = descriptor < 0 ? -1 : _get_osfhandle(descriptor);

    return handle < 0 ? NULL : (HANDLE)handle; /* NOLINT(performance-no-int-to-ptr) */
}

size_t hr_win_transfer(HANDLE file, bool writing, uint64_t offset, void *data, size_t size) {
    HANDLE event = CreateEventW(NULL, TRUE, FALSE, NULL);
    DWORD count = (DWORD)hr_min(size, largest_call);
    DWORD moved = 0;

    if (!event) return 0;
    /* The low bit keeps the result from a completion port that a caller's file may be tied to. */
    OVERLAPPED call = {.Offset = (DWORD)offset,
                       .OffsetHigh = (DWORD)(offset >> 32),
                       .hEvent = (HANDLE)((uintptr_t)event | 1)}; /* NOLINT(performance-no-int-to-ptr) */
    BOOL done = writing ? WriteFile(file, data, count, NULL, &call) : ReadFile(file, data, count, NULL, &call);
    bool pending = !done && GetLastError() == ERROR_IO_PENDING;

    if (pending) hr_win_count_sleep();
    if (done || pending) done = GetOverlappedResult(file, &call, &moved, TRUE);
    if (done && moved == 0) SetLastError(writing ? ERROR_DISK_FULL : ERROR_HANDLE_EOF);
    hr_win_close(event);
    return done ? moved : 0;
}

static bool transfer_all(HANDLE file, bool writing, uint64_t *offset, char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        size_t moved = hr_win_transfer(file, writing, *offset, data + done, size - done);

        if (moved == 0) return false;
        done += moved;
        *offset += moved;
    }
    return true;
}

static void copy_batch(char *batch, bool packing, const hr_io_part *parts, size_t count) {
    for (size_t i = 0; i < count; batch += parts[i++].iov_len) {
        if (parts[i].iov_len == 0) continue;
        memcpy(packing ? batch : parts[i].iov_base, packing ? parts[i].iov_base : batch, parts[i].iov_len);
    }
}

bool hr_win_transfer_parts(HANDLE file, bool writing, uint64_t *offset, const hr_io_part *parts, size_t count) {
    char batch[BATCH_SIZE];

    for (size_t taken; count > 0; parts += taken, count -= taken) {
        size_t size = parts[0].iov_len;

        for (taken = 1; taken < count && hr_fits(size, parts[taken].iov_len, sizeof batch); taken++)
            size += parts[taken].iov_len;
        if (taken > 1 && writing) copy_batch(batch, true, parts, taken);
        if (!transfer_all(file, writing, offset, taken > 1 ? batch : parts[0].iov_base, size)) return false;
        if (taken > 1 && !writing) copy_batch(batch, false, parts, taken);
    }
    return true;
}
