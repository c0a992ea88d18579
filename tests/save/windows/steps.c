/* The linker sends these calls here. Opening, renaming and removing are taken where the library's Windows layer begins
 * them, as each may try several Win32 calls. */
#include "save/steps.h"

#include <string.h>

#include "base/os_path.h"
#include "base/windows/win32.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__typeof__(hr_win_open) __real_hr_win_open, __wrap_hr_win_open;
__typeof__(hr_win_replace) __real_hr_win_replace, __wrap_hr_win_replace;
__typeof__(hr_win_remove) __real_hr_win_remove, __wrap_hr_win_remove;
extern __typeof__(SetFileInformationByHandle) *__real___imp_SetFileInformationByHandle;
extern __typeof__(WriteFile) *__real___imp_WriteFile;
extern __typeof__(CreateHardLinkW) *__real___imp_CreateHardLinkW;

static BOOL fail_with(DWORD code) {
    SetLastError(code);
    return FALSE;
}

static uint64_t number_of(HANDLE file, bool *is_folder) {
    BY_HANDLE_FILE_INFORMATION facts = {0};

    GetFileInformationByHandle(file, &facts);
    *is_folder = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    return (uint64_t)facts.nFileIndexHigh << 32 | facts.nFileIndexLow;
}

static const char *name_of(const char *path) { return path + hr_path_folder_size(path); }

HANDLE __wrap_hr_win_open(const char *path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags) {
    if (disposition == OPEN_EXISTING || !step_fails())
        return __real_hr_win_open(path, access, sharing, disposition, flags);
    SetLastError(ERROR_DISK_FULL);
    return NULL;
}

bool __wrap_hr_win_replace(const char *from, const char *to) {
    HANDLE file = __real_hr_win_open(from, FILE_READ_ATTRIBUTES, HR_SHARE_ALL, OPEN_EXISTING, 0);
    bool is_folder;
    uint64_t number = number_of(file, &is_folder);

    hr_win_close(file);
    return rename_fails(number, name_of(to)) ? fail_with(ERROR_DISK_FULL) : __real_hr_win_replace(from, to);
}

bool __wrap_hr_win_remove(const char *path) {
    return removal_fails(name_of(path)) ? fail_with(ERROR_DISK_FULL) : __real_hr_win_remove(path);
}

/* The steps are to set a draft's size, and to take back its mark for removal. */
static BOOL WINAPI set_information(HANDLE file, FILE_INFO_BY_HANDLE_CLASS kind, void *value, DWORD size) {
    bool is_step = kind == FileEndOfFileInfo || (kind == FileDispositionInfo && !*(BOOLEAN *)value);

    if (is_step && step_fails()) return fail_with(ERROR_DISK_FULL);
    return __real___imp_SetFileInformationByHandle(file, kind, value, size);
}

static BOOL WINAPI write_file(HANDLE file, const void *from, DWORD size, DWORD *written, OVERLAPPED *call) {
    steps.writes++;
    if (step_fails()) return fail_with(ERROR_DISK_FULL);
    return __real___imp_WriteFile(file, from, steps.short_writes ? size - size / 2 : size, written, call);
}

/* It only takes note: thousands of real ones would take minutes. */
static BOOL WINAPI flush(HANDLE file) {
    bool is_folder;
    uint64_t number = number_of(file, &is_folder);

    return sync_fails(is_folder, number) ? fail_with(ERROR_DISK_FULL) : TRUE;
}

static BOOL WINAPI make_link(const wchar_t *to, const wchar_t *from, SECURITY_ATTRIBUTES *security) {
    if (steps.no_links) return fail_with(ERROR_INVALID_FUNCTION);
    char *path = hr_win_narrow(to);
    bool failed = link_fails(name_of(path));

    hr_win_free(path);
    return failed ? fail_with(ERROR_DISK_FULL) : __real___imp_CreateHardLinkW(to, from, security);
}

__typeof__(SetFileInformationByHandle) *__wrap___imp_SetFileInformationByHandle = set_information;
__typeof__(WriteFile) *__wrap___imp_WriteFile = write_file;
__typeof__(FlushFileBuffers) *__wrap___imp_FlushFileBuffers = flush;
__typeof__(CreateHardLinkW) *__wrap___imp_CreateHardLinkW = make_link;
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
