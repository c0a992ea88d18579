/* Files on Windows. Ours are opened for overlapped calls, as the system runs other calls on one file one at a time. */
#include "base/os_file.h"

#include <errno.h>
#include <inttypes.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "win32.h"

#include <winternl.h>

hr_status hr_path_examine(const char *path, hr_path_kind *out) {
    HANDLE file = hr_win_open(path, FILE_READ_ATTRIBUTES, HR_SHARE_ALL, OPEN_EXISTING, 0);
    WIN32_FILE_ATTRIBUTE_DATA link;
    BY_HANDLE_FILE_INFORMATION facts;

    if (!file) {
        if (!hr_win_is_absent(GetLastError())) return hr_fail_on_path(path, "open it");
        *out = hr_win_attributes(path, &link) ? HR_PATH_BROKEN_LINK : HR_PATH_ABSENT;
        return *out == HR_PATH_BROKEN_LINK || hr_win_is_absent(GetLastError()) ? HR_OK
                                                                               : hr_fail_on_path(path, "open it");
    }
    bool special = GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &facts);
    *out = special                                             ? HR_PATH_SPECIAL
           : facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? HR_PATH_FOLDER
                                                               : HR_PATH_FILE;
    hr_win_close(file);
    return HR_OK;
}

hr_status hr_path_absolute(const char *path, char **out) {
    *out = hr_win_full_path(path);
    return *out ? HR_OK : hr_fail_on_path(path, "open it");
}

static HANDLE begin_listing(const char *path, WIN32_FIND_DATAW *first) {
    size_t size = strlen(path) + sizeof "/*";
    char *pattern = malloc(size);
    HANDLE search = INVALID_HANDLE_VALUE;

    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    if (!pattern) return search;
    /* "C:" is that drive's working folder, and not its root. */
    (void)snprintf(pattern, size, "%s%s*", path, path[0] && path[strlen(path) - 1] != ':' ? "/" : "");
    wchar_t *wide = hr_win_path(pattern);
    if (wide) search = FindFirstFileExW(wide, FindExInfoBasic, first, FindExSearchNameMatch, NULL, 0);
    hr_win_free(wide);
    hr_win_free(pattern);
    return search;
}

hr_status hr_folder_list(const char *path, hr_name_visitor *visit, void *context) {
    WIN32_FIND_DATAW entry;
    HANDLE search = begin_listing(path, &entry);
    hr_status status = HR_OK;

    /* The root of a drive has no "." to find. */
    if (search == INVALID_HANDLE_VALUE)
        return GetLastError() == ERROR_FILE_NOT_FOUND ? HR_OK : hr_fail_on_path(path, "list it");
    do {
        char name[3 * MAX_PATH];

        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL);
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0) status = visit(context, name);
    } while (status == HR_OK && FindNextFileW(search, &entry));
    if (status == HR_OK && GetLastError() != ERROR_NO_MORE_FILES) status = hr_fail_on_path(path, "list it");
    FindClose(search);
    return status;
}

hr_status hr_file_open(const char *path, int *descriptor, hr_file_identity *identity) {
    *descriptor = hr_win_descriptor(hr_win_open(path, GENERIC_READ, HR_SHARE_ALL, OPEN_EXISTING, FILE_FLAG_OVERLAPPED));
    if (*descriptor < 0) return hr_fail_on_path(path, "open it");

    hr_status status = hr_file_identify(*descriptor, path, identity);
    if (status != HR_OK) {
        hr_file_close(*descriptor);
        *descriptor = -1;
    }
    return status;
}

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

hr_status hr_file_identify(int descriptor, const char *path, hr_file_identity *identity) {
    const int64_t ticks_per_second = 10000000;
    const int64_t seconds_before_1970 = 11644473600;
    HANDLE file = hr_win_handle(descriptor);
    BY_HANDLE_FILE_INFORMATION facts;
    FILE_BASIC_INFO times = {0};

    if (file && GetFileType(file) != FILE_TYPE_DISK)
        return hr_fail(HR_IO_ERROR, "%s: it is a pipe, socket or device, not a file", path);
    if (!GetFileInformationByHandle(file, &facts)) return hr_fail_system(path, "examine it");
    if (facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return hr_fail_errno(HR_IO_ERROR, EISDIR, "%s: it is a folder, not a file", path);

    (void)GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
    int64_t ticks = (int64_t)joined(facts.ftLastWriteTime.dwHighDateTime, facts.ftLastWriteTime.dwLowDateTime);
    *identity = (hr_file_identity){.volume = facts.dwVolumeSerialNumber,
                                   .node = joined(facts.nFileIndexHigh, facts.nFileIndexLow),
                                   .size = joined(facts.nFileSizeHigh, facts.nFileSizeLow),
                                   .modified_seconds = ticks / ticks_per_second - seconds_before_1970,
                                   .modified_nanoseconds = ticks % ticks_per_second * 100,
                                   .touched = (uint64_t)times.ChangeTime.QuadPart,
                                   .links = facts.nNumberOfLinks,
                                   .mode = facts.dwFileAttributes};
    return HR_OK;
}

uint64_t hr_file_place(int descriptor) {
    wchar_t path[4096];
    DWORD length = GetFinalPathNameByHandleW(hr_win_handle(descriptor), path, HR_COUNT(path), VOLUME_NAME_NONE);

    return length > 0 && length < HR_COUNT(path) ? hr_fingerprint(path, length * sizeof *path) : 0;
}

static DWORD volume_flags(int descriptor) {
    DWORD flags = 0;

    return GetVolumeInformationByHandleW(hr_win_handle(descriptor), NULL, 0, NULL, NULL, &flags, NULL, 0) ? flags : 0;
}

/* FAT and many shares number a file only while it is open. */
bool hr_file_may_be_renumbered(int descriptor) { return !(volume_flags(descriptor) & FILE_SUPPORTS_OPEN_BY_FILE_ID); }

/* Windows watches only folders. */
hr_watch hr_watch_begin(int descriptor) {
    (void)descriptor;
    return 0;
}

void hr_watch_end(hr_watch watch) { (void)watch; }

bool hr_watch_stands(hr_watch watch, int descriptor) {
    (void)watch, (void)descriptor;
    return false;
}

bool hr_file_is_local(int descriptor) { return hr_file_storage(descriptor) != HR_STORAGE_OTHER; }

bool hr_file_may_be_held(int descriptor) {
    const DWORD posix_unlink_and_rename = 0x400; /* which older headers do not name */

    return volume_flags(descriptor) & posix_unlink_and_rename;
}

/* The least that a C runtime allows. */
size_t hr_descriptor_limit(void) { return 2048; }

void hr_file_close(int descriptor) {
    if (descriptor >= 0) _close(descriptor);
}

/* 0 if the system will not say. */
static ULONG ask(HANDLE file, FILE_INFORMATION_CLASS question) {
    IO_STATUS_BLOCK outcome;
    ULONG answer = 0;

    return NtQueryInformationFile(file, &outcome, &answer, sizeof answer, question) == 0 ? answer : 0;
}

static HANDLE reopen(HANDLE file, DWORD flags) {
    if (!(ask(file, FileAccessInformation) & FILE_READ_DATA)) {
        SetLastError(ERROR_ACCESS_DENIED);
        return NULL;
    }
    HANDLE second = ReOpenFile(file, GENERIC_READ, HR_SHARE_ALL, FILE_FLAG_OVERLAPPED | flags);
    return second == INVALID_HANDLE_VALUE ? NULL : second;
}

/* A read moves the position of a file that is not open for overlapped calls. That is a caller's, so it is read through
 * a second handle. Give the result to end_reading(). */
static HANDLE begin_reading(int descriptor, DWORD flags) {
    HANDLE file = hr_win_handle(descriptor);
    bool has_position = ask(file, FileModeInformation) & (FILE_SYNCHRONOUS_IO_ALERT | FILE_SYNCHRONOUS_IO_NONALERT);

    return has_position ? reopen(file, flags) : file;
}

static void end_reading(int descriptor, HANDLE file) {
    if (file != hr_win_handle(descriptor)) hr_win_close(file);
}

hr_status hr_file_read_parts(int descriptor, const char *path, uint64_t offset, hr_io_part *parts, size_t count) {
    HANDLE file = begin_reading(descriptor, 0);
    hr_status status = HR_OK;

    if (!file || !hr_win_transfer_parts(file, false, &offset, parts, count)) {
        status =
            GetLastError() == ERROR_HANDLE_EOF
                ? hr_fail(HR_BAD_FILE, "%s: it was truncated while being read, and has no byte %" PRIu64, path, offset)
                : hr_fail_system(path, "read it");
    }
    end_reading(descriptor, file);
    return status;
}

int hr_file_reopen_direct(int descriptor) {
    return hr_win_descriptor(reopen(hr_win_handle(descriptor), FILE_FLAG_NO_BUFFERING));
}

bool hr_file_is_direct(int descriptor) {
    return ask(hr_win_handle(descriptor), FileModeInformation) & FILE_NO_INTERMEDIATE_BUFFERING;
}

/* Not FILE_FLAG_RANDOM_ACCESS, with which the system holds on to what was read. */
int hr_file_reopen_exact(int descriptor) { return hr_win_descriptor(reopen(hr_win_handle(descriptor), 0)); }

bool hr_file_read_direct(int descriptor, uint64_t offset, void *to, size_t size, size_t needed) {
    HANDLE file = begin_reading(descriptor, FILE_FLAG_NO_BUFFERING);
    size_t got = 0;

    for (size_t moved = 1; file && moved > 0 && got < needed; got += moved)
        moved = hr_win_transfer(file, false, offset + got, (char *)to + got, size - got);
    end_reading(descriptor, file);
    return got >= needed;
}
