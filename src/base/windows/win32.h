/* What the files of the Windows layer share. A function here that fails sets no message, and leaves the cause in
 * GetLastError(). */
#ifndef HR_BASE_WINDOWS_WIN32_H
#define HR_BASE_WINDOWS_WIN32_H

#include <utf8.h>

#include "base/os_file.h"
#include "base/os_private.h"

enum { HR_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

/* ---- handle.c ---- */

/* Folders too. NULL on failure. No child inherits it. */
HANDLE hr_win_open(const char *path, DWORD access, DWORD sharing, DWORD disposition, DWORD flags);

/* Accepts NULL, and keeps GetLastError(). */
void hr_win_close(HANDLE handle);

/* Takes the handle, which may be NULL, even if it fails and gives -1. */
int hr_win_descriptor(HANDLE handle);
HANDLE hr_win_handle(int descriptor);

/* Moves up to `size` bytes at `offset` and waits for that. Gives their number, which is 0 only on failure;
 * ERROR_HANDLE_EOF means that the file ends there. */
size_t hr_win_transfer(HANDLE file, bool writing, uint64_t offset, void *data, size_t size);

/* Moves all of the parts, and advances `*offset` by what was moved. */
bool hr_win_transfer_parts(HANDLE file, bool writing, uint64_t *offset, const hr_io_part *parts, size_t count);

/* ---- names.c ---- */

/* Of a link itself, and not of its target. */
bool hr_win_attributes(const char *path, WIN32_FILE_ATTRIBUTE_DATA *out);
uint64_t hr_win_age_seconds(const WIN32_FILE_ATTRIBUTE_DATA *facts);

/* With the folders above it. One that is already there is no failure. `security` may be NULL. */
bool hr_win_make_folders(const char *path, SECURITY_ATTRIBUTES *security);

/* In one step, over any file of that name. */
bool hr_win_replace(const char *from, const char *to);

/* A file, a link or an empty folder. */
bool hr_win_remove(const char *path);

/* ---- owner.c ---- */

/* For a folder that only this user and the system may enter. Free `lpSecurityDescriptor` with LocalFree(). */
bool hr_win_private_security(SECURITY_ATTRIBUTES *out);

/* Fails, with a message, unless only this user, the administrators and the system may change the file or folder.
 * The handle needs READ_CONTROL. */
hr_status hr_win_check_owner(HANDLE file, const char *path);

/* ---- environment.c ---- */

/* Gives the absolute folders of a list such as PATH one by one, and advances `*list`. */
bool hr_win_next_folder(const char **list, hr_path *out);

/* Takes `text`, which may be NULL, and gives an equal one that lasts as long as the process. */
const char *hr_win_keep(char *text);

/* ---- thread.c ---- */

/* For hr_thread_sleeps(). */
void hr_win_count_sleep(void);

#endif
