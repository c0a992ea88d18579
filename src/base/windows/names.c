/* Making, replacing and removing the entries of folders. */
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "win32.h"

/* From Windows 10, for file systems that let a name go while its file is open. mingw-w64 10 lacks them. */
enum { DISPOSITION_INFO_EX = 21, RENAME_INFO_EX = 22 };
enum { RENAME_REPLACE = 1, RENAME_POSIX = 2, RENAME_IGNORE_READ_ONLY = 0x40 };
enum { REMOVE = 1, REMOVE_POSIX = 2, REMOVE_IGNORE_READ_ONLY = 0x10 };

/* A virus scanner or an indexer holds a new file for a moment. The pauses double, and come to two seconds. */
enum { LONGEST_PAUSE_MS = 1024 };

bool hr_win_attributes(const char *path, WIN32_FILE_ATTRIBUTE_DATA *out) {
    wchar_t *wide = hr_win_path(path);
    bool found = wide && GetFileAttributesExW(wide, GetFileExInfoStandard, out);

    hr_win_free(wide);
    return found;
}

static uint64_t seconds_of(FILETIME time) {
    return ((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime) / 10000000;
}

uint64_t hr_win_age_seconds(const WIN32_FILE_ATTRIBUTE_DATA *facts) {
    uint64_t written = seconds_of(facts->ftLastWriteTime);
    FILETIME now;

    GetSystemTimeAsFileTime(&now);
    return seconds_of(now) > written ? seconds_of(now) - written : 0;
}

static bool make_folder(const char *path, SECURITY_ATTRIBUTES *security) {
    wchar_t *wide = hr_win_path(path);
    bool made = wide && (GetFileAttributesW(wide) != INVALID_FILE_ATTRIBUTES || CreateDirectoryW(wide, security) ||
                         GetLastError() == ERROR_ALREADY_EXISTS);

    hr_win_free(wide);
    return made;
}

/* Upward first, so that a drive or a server is never taken for a folder to make. */
bool hr_win_make_folders(const char *path, SECURITY_ATTRIBUTES *security) {
    char *full = hr_win_full_path(path);

    if (!full) return false;
    size_t size = strlen(full);
    bool made = make_folder(full, security);
    for (char *last; !made && GetLastError() == ERROR_PATH_NOT_FOUND && (last = strrchr(full, '\\'));) {
        *last = '\0';
        made = make_folder(full, security);
    }
    while (made && strlen(full) < size) {
        full[strlen(full)] = '\\';
        made = make_folder(full, security);
    }
    hr_win_free(full);
    return made;
}

/* A removed file stays in its folder for as long as it is held. */
static bool may_pass(DWORD code) {
    return code == ERROR_SHARING_VIOLATION || code == ERROR_ACCESS_DENIED || code == ERROR_LOCK_VIOLATION ||
           code == ERROR_DIR_NOT_EMPTY;
}

static bool persist(bool (*attempt)(HANDLE file, void *context), const char *path, void *context) {
    for (DWORD pause = 1;; pause *= 2) {
        HANDLE file = hr_win_open(path, DELETE, HR_SHARE_ALL, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
        bool done = file && attempt(file, context);

        hr_win_close(file);
        if (done || !may_pass(GetLastError()) || pause > LONGEST_PAUSE_MS) return done;
        Sleep(pause);
    }
}

static bool try_rename(HANDLE file, void *context) {
    static const DWORD manners[] = {RENAME_REPLACE | RENAME_POSIX | RENAME_IGNORE_READ_ONLY,
                                    RENAME_REPLACE | RENAME_POSIX};
    FILE_RENAME_INFO *request = context;
    DWORD size = (DWORD)sizeof *request + request->FileNameLength;

    for (size_t i = 0; i < sizeof manners / sizeof *manners; i++) {
        memcpy(request, &manners[i], sizeof *manners); /* the flags lie where ReplaceIfExists does */
        if (SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX, request, size)) return true;
    }
    request->ReplaceIfExists = TRUE;
    return SetFileInformationByHandle(file, FileRenameInfo, request, size);
}

bool hr_win_replace(const char *from, const char *to) {
    wchar_t *name = hr_win_path(to);

    if (!name) return false;
    size_t size = wcslen(name) * sizeof *name;
    FILE_RENAME_INFO *request = calloc(1, sizeof *request + size); /* its own size counts the NUL */
    if (request) {
        request->FileNameLength = (DWORD)size;
        memcpy((char *)request + offsetof(FILE_RENAME_INFO, FileName), name, size + sizeof *name);
    } else {
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    }
    bool replaced = request && persist(try_rename, from, request);
    hr_win_free(request);
    hr_win_free(name);
    return replaced;
}

static bool try_remove(HANDLE file, void *unused) {
    DWORD manner = REMOVE | REMOVE_POSIX | REMOVE_IGNORE_READ_ONLY;
    FILE_DISPOSITION_INFO plain = {TRUE};

    (void)unused;
    return SetFileInformationByHandle(file, (FILE_INFO_BY_HANDLE_CLASS)DISPOSITION_INFO_EX, &manner, sizeof manner) ||
           SetFileInformationByHandle(file, FileDispositionInfo, &plain, sizeof plain);
}

bool hr_win_remove(const char *path) { return persist(try_remove, path, NULL); }
