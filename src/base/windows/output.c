/* The folder of a save, on Windows. While it is held open, neither it nor a folder above it can be renamed. */
#include "base/output.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/os_path.h"
#include "base/os_thread.h"
#include "win32.h"

#include <bcrypt.h>

/* From ntdll. It tells a file that is being removed from one that is forbidden, which GetLastError() does not. */
LONG NTAPI RtlGetLastNtStatus(void);

enum { LONGEST_NAME = 3 * 255 };
static const LONG delete_pending = (LONG)0xC0000056;

static hr_status find_route(hr_output_folder *folder) {
    char *route = hr_win_path_of(hr_win_handle(folder->descriptor));

    if (!route) route = hr_win_full_path(hr_output_name(folder)); /* some RAM disks cannot say */
    if (!route) return hr_fail_system(hr_output_name(folder), "open the folder");
    bool fits = strlen(route) + 1 + LONGEST_NAME < sizeof folder->route.text;
    if (fits) memcpy(folder->route.text, route, strlen(route) + 1);
    hr_win_free(route);
    return fits ? HR_OK : hr_fail(HR_IO_ERROR, "a path is too long: %.200s...", hr_output_name(folder));
}

hr_status hr_output_open(const char *path, size_t size, bool create, hr_output_folder *out) {
    BY_HANDLE_FILE_INFORMATION facts;

    HR_TRY(hr_output_begin(path, size, out));
    if (create && !hr_win_make_folders(hr_output_name(out), NULL))
        return hr_fail_system(hr_output_name(out), "make the folder");

    HANDLE folder = hr_win_open(hr_output_name(out), FILE_TRAVERSE | FILE_READ_ATTRIBUTES,
                                FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_EXISTING, 0);
    /* Another program may hold it with the right to remove it. */
    if (!folder && GetLastError() == ERROR_SHARING_VIOLATION)
        folder = hr_win_open(hr_output_name(out), FILE_READ_ATTRIBUTES, HR_SHARE_ALL, OPEN_EXISTING, 0);
    out->descriptor = hr_win_descriptor(folder);
    if (out->descriptor < 0) return hr_fail_on_path(hr_output_name(out), "open the folder");
    if (!GetFileInformationByHandle(folder, &facts) || !(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
        return hr_fail(HR_IO_ERROR, "%s: cannot open the folder: it is not a folder", hr_output_name(out));
    return find_route(out);
}

void hr_output_unlock(hr_output_folder *folder) {
    hr_file_close(folder->lock);
    folder->lock = -1;
}

/* A name that does not fit gives "", which names nothing. */
hr_path hr_output_route(const hr_output_folder *folder, const char *name) {
    hr_path out;

    if ((size_t)snprintf(out.text, sizeof out.text, "%s/%s", folder->route.text, name) >= sizeof out.text)
        out.text[0] = '\0';
    return out;
}

/* The lock is a file that is shared with no one. It goes with its handle, even that of a killed process. */
bool hr_output_try_lock(hr_output_folder *folder) {
    HANDLE lock = hr_win_open(hr_output_route(folder, ".headrace.lock").text, GENERIC_WRITE | DELETE, 0, OPEN_ALWAYS,
                              FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
    DWORD code = lock ? ERROR_SUCCESS : GetLastError();

    if (code == ERROR_SHARING_VIOLATION || code == ERROR_DELETE_PENDING) return false;
    if (code == ERROR_ACCESS_DENIED && RtlGetLastNtStatus() == delete_pending) return false;
    folder->lock = hr_win_descriptor(lock);
    return true;
}

hr_status hr_output_examine(const hr_output_folder *folder, const char *name, hr_path_kind *out) {
    const char *fault = hr_name_fault(name, strlen(name));
    WIN32_FILE_ATTRIBUTE_DATA facts;

    *out = HR_PATH_ABSENT;
    if (fault) return hr_fail(HR_INVALID_ARGUMENT, "%s: its name %s", hr_output_path(folder, name).text, fault);
    if (!hr_win_attributes(hr_output_route(folder, name).text, &facts)) {
        if (GetLastError() == ERROR_FILE_NOT_FOUND) return HR_OK;
        return hr_output_fail(folder, name, "examine it");
    }
    /* No file can replace a link to a folder. */
    *out = facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? HR_PATH_FOLDER : HR_PATH_FILE;
    return HR_OK;
}

bool hr_output_is_barred(const hr_output_folder *folder, const char *name) {
    HANDLE file = hr_win_open(hr_output_route(folder, name).text, GENERIC_READ, HR_SHARE_ALL, OPEN_EXISTING, 0);

    hr_win_close(file);
    return !file && (GetLastError() == ERROR_ACCESS_DENIED || GetLastError() == ERROR_CANT_RESOLVE_FILENAME);
}

static bool is_unsupported(DWORD code) {
    return code == ERROR_INVALID_FUNCTION || code == ERROR_NOT_SUPPORTED || code == ERROR_INVALID_PARAMETER ||
           code == ERROR_ACCESS_DENIED;
}

hr_status hr_output_link(const hr_output_folder *folder, const char *from, const char *to, bool *linked) {
    wchar_t *old_name = hr_win_path(hr_output_route(folder, from).text);
    wchar_t *new_name = old_name ? hr_win_path(hr_output_route(folder, to).text) : NULL;

    *linked = new_name && CreateHardLinkW(new_name, old_name, NULL);
    hr_win_free(new_name);
    hr_win_free(old_name);
    /* A removed file keeps its name for as long as a reader holds it, unless the file system is NTFS. */
    DWORD code = GetLastError();
    if (*linked || is_unsupported(code) || code == ERROR_TOO_MANY_LINKS || code == ERROR_ALREADY_EXISTS) return HR_OK;
    return hr_output_fail(folder, to, "create it");
}

hr_status hr_output_remove(const hr_output_folder *folder, const char *name) {
    const hr_path path = hr_output_route(folder, name);
    WIN32_FILE_ATTRIBUTE_DATA facts;

    if (hr_win_attributes(path.text, &facts) && facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)
        return hr_fail(HR_IO_ERROR, "%s: cannot remove it: it is a folder", hr_output_path(folder, name).text);
    if (hr_win_remove(path.text) || hr_win_is_absent(GetLastError())) return HR_OK;
    return hr_output_fail(folder, name, "remove it");
}

hr_status hr_output_sync(const hr_output_folder *folder) {
    HANDLE writable = hr_win_open(folder->route.text, FILE_ADD_FILE, HR_SHARE_ALL, OPEN_EXISTING, 0);
    bool synced = writable && FlushFileBuffers(writable);

    hr_win_close(writable);
    if (synced || is_unsupported(GetLastError()) || GetLastError() == ERROR_SHARING_VIOLATION) return HR_OK;
    return hr_fail_system(hr_output_name(folder), "sync the folder");
}

bool hr_draft_is_abandoned(const hr_output_folder *folder, const char *name) {
    WIN32_FILE_ATTRIBUTE_DATA facts;

    return hr_win_attributes(hr_output_route(folder, name).text, &facts) &&
           hr_win_age_seconds(&facts) > HR_ABANDONED_SECONDS;
}

/* A list that someone has set by hand takes nothing from the folder's. */
static bool is_protected(hr_access *access) {
    SECURITY_DESCRIPTOR_CONTROL control = 0;
    DWORD revision = 0;

    return GetSecurityDescriptorControl(access->list, &control, &revision) && control & SE_DACL_PROTECTED;
}

/* Lists have no order, so of several files the first with a protected one counts. */
hr_status hr_access_include(hr_access *access, const hr_output_folder *folder, const char *name) {
    HANDLE handle = hr_win_open(hr_output_route(folder, name).text, READ_CONTROL, HR_SHARE_ALL, OPEN_EXISTING, 0);
    hr_access file = {0};
    DWORD size = 0;

    file.known =
        handle && GetKernelObjectSecurity(handle, DACL_SECURITY_INFORMATION, file.list, sizeof file.list, &size);
    hr_win_close(handle);
    if (file.known && (!access->known || (!is_protected(access) && is_protected(&file)))) *access = file;

    DWORD code = GetLastError();
    if (file.known || hr_win_is_absent(code) || is_unsupported(code) || code == ERROR_CANT_RESOLVE_FILENAME)
        return HR_OK;
    return hr_output_fail(folder, name, "read its access control list");
}

uint64_t hr_unique_number(void) {
    uint64_t value = 0;

    if (BCryptGenRandom(NULL, (UCHAR *)&value, sizeof value, BCRYPT_USE_SYSTEM_PREFERRED_RNG) == 0) return value;
    return hr_now_ns() ^ (uint64_t)GetCurrentProcessId() << 42;
}
