/* Private folders on Windows. One that is held open cannot be renamed, nor can those above it. A file can be reached
 * without any right to its folder, so none counts as sealed. */
#include "base/os_private.h"

#include <fnmatch.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_library.h"
#include "base/os_output.h"
#include "win32.h"

enum { ABANDONED_SECONDS = 24 * 3600 };

static hr_status check_folder(HANDLE folder, const char *path, hr_path *resolved) {
    BY_HANDLE_FILE_INFORMATION facts;

    if (!GetFileInformationByHandle(folder, &facts)) return hr_fail_system(path, "examine it");
    if (!(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY))
        return hr_fail(HR_IO_ERROR, "%s: cannot open it: it is not a folder", path);
    HR_TRY(hr_win_check_owner(folder, path));

    char *full = hr_win_path_of(folder);
    if (!full) full = hr_win_full_path(path);
    hr_status status = full ? hr_path_compose(full, "", "", resolved) : hr_fail_system(path, "open it");
    free(full);
    return status;
}

static hr_status open_checked(const char *path, hr_private_folder *out) {
    HANDLE folder = hr_win_open(path, FILE_TRAVERSE | FILE_READ_ATTRIBUTES | READ_CONTROL,
                                FILE_SHARE_READ | FILE_SHARE_WRITE, OPEN_EXISTING, 0);

    *out = (hr_private_folder){.descriptor = hr_win_descriptor(folder)};
    if (out->descriptor < 0) return hr_fail_system(path, "open it");
    hr_status status = check_folder(folder, path, &out->path);
    if (status != HR_OK) hr_private_close(out);
    return status;
}

static bool make_folders(const char *path) {
    SECURITY_ATTRIBUTES security;

    if (!hr_win_private_security(&security)) return false;
    bool made = hr_win_make_folders(path, &security);
    DWORD code = GetLastError();
    LocalFree(security.lpSecurityDescriptor);
    SetLastError(code);
    return made;
}

hr_status hr_private_open(const char *path, hr_private_folder *out) {
    return make_folders(path) ? open_checked(path, out) : hr_fail_system(path, "open it");
}

typedef struct emptying {
    const char *folder;
    bool refused;
} emptying;

/* A link goes, and what it leads to stays. */
static hr_status remove_entry(void *context, const char *name) {
    const DWORD kind = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT;
    emptying *self = context;
    WIN32_FILE_ATTRIBUTE_DATA facts;
    hr_path path;

    if (hr_path_compose(self->folder, "/", name, &path) != HR_OK || !hr_win_attributes(path.text, &facts)) return HR_OK;
    if ((facts.dwFileAttributes & kind) == FILE_ATTRIBUTE_DIRECTORY)
        (void)hr_folder_list(path.text, remove_entry, &(emptying){.folder = path.text});
    wchar_t *wide = hr_win_path(path.text);
    if (!wide || (!DeleteFileW(wide) && !RemoveDirectoryW(wide))) self->refused = true;
    free(wide);
    return HR_OK;
}

void hr_private_remove_scratch(const hr_private_folder *folder) {
    emptying work = {.folder = folder->path.text};
    hr_message message;

    hr_message_save(&message);
    (void)hr_folder_list(work.folder, remove_entry, &work);
    hr_private_close(folder);
    if (!work.refused) (void)hr_win_remove(work.folder); /* else it would wait in vain */
    hr_message_restore(&message);
}

/* A process that ends with kernels loaded cannot remove their file. One that is still in use refuses to go. */
static hr_status remove_if_abandoned(void *base, const char *name) {
    WIN32_FILE_ATTRIBUTE_DATA facts;
    hr_private_folder folder;
    hr_path path;

    if (fnmatch("headrace-????????????????.scratch", name, 0) != 0 ||
        hr_path_compose(base, "/", name, &path) != HR_OK || !hr_win_attributes(path.text, &facts) ||
        facts.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT || hr_win_age_seconds(&facts) <= ABANDONED_SECONDS ||
        open_checked(path.text, &folder) != HR_OK)
        return HR_OK;
    hr_private_remove_scratch(&folder);
    return HR_OK;
}

static void sweep_once(const char *base) {
    static atomic_flag swept = ATOMIC_FLAG_INIT;

    if (atomic_flag_test_and_set(&swept)) return;
    HR_QUIETLY((void)hr_folder_list(base, remove_if_abandoned, (void *)base));
}

static const char *temporary_folder(void) {
    const char *named = hr_library_folder_variable("TMPDIR");
    wchar_t usual[MAX_PATH + 1];

    if (named) return named;
    DWORD length = GetTempPathW(HR_COUNT(usual), usual);
    return length > 0 && length < HR_COUNT(usual) ? hr_win_keep(hr_win_narrow(usual)) : NULL;
}

hr_status hr_private_create_scratch(hr_private_folder *out) {
    const char *base = temporary_folder();
    WIN32_FILE_ATTRIBUTE_DATA facts;
    char name[64];
    hr_path path;

    if (!base) return hr_fail(HR_IO_ERROR, "there is no folder for temporary files; set TMPDIR");
    sweep_once(base);
    (void)snprintf(name, sizeof name, "headrace-%s.scratch", hr_token_make().text);
    HR_TRY(hr_path_compose(base, "/", name, &path));
    if (!hr_win_attributes(base, &facts) || !make_folders(path.text))
        return hr_fail_system(base, "make a folder in it (TMPDIR names another)");
    hr_status status = open_checked(path.text, out);
    if (status != HR_OK) (void)hr_win_remove(path.text);
    return status;
}

hr_status hr_private_add_folder(const hr_private_folder *folder, const char *name) {
    hr_path path;

    HR_TRY(hr_private_path(folder, name, &path));
    return make_folders(path.text) ? HR_OK : hr_fail_system(folder->path.text, "add a folder");
}

hr_status hr_private_open_file(const hr_private_folder *folder, const char *name, const char *path, int *descriptor) {
    const DWORD flags = FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_OVERLAPPED;
    HANDLE file = hr_win_open(path, GENERIC_READ, HR_SHARE_ALL, OPEN_EXISTING, flags);
    BY_HANDLE_FILE_INFORMATION facts;

    (void)folder, (void)name;
    *descriptor = hr_win_descriptor(file);
    if (*descriptor < 0 || !GetFileInformationByHandle(file, &facts)) return hr_fail_system(path, "open it");
    if (facts.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) return hr_fail(HR_BAD_FILE, "%s: it is a link", path);
    return hr_win_check_owner(file, path);
}

hr_status hr_private_write(const hr_private_folder *folder, const char *name, const void *data, size_t size) {
    hr_path partial;
    hr_path path;

    HR_TRY(hr_private_path(folder, name, &path));
    HR_TRY(hr_path_compose(folder->path.text, "/partial-", hr_token_make().text, &partial));
    HANDLE file = hr_win_open(partial.text, GENERIC_WRITE, 0, CREATE_NEW, 0);
    if (!file) return hr_fail_system(path.text, "create it");

    bool written = hr_win_transfer_parts(file, true, &(uint64_t){0}, &(hr_io_part){(void *)data, size}, 1);
    hr_status status = written ? HR_OK : hr_fail_system(path.text, "write it");
    if (!CloseHandle(file) && status == HR_OK) status = hr_fail_system(path.text, "write it");
    if (status == HR_OK && !hr_win_replace(partial.text, path.text)) status = hr_fail_system(path.text, "replace it");
    if (status != HR_OK) (void)hr_win_remove(partial.text);
    return status;
}
