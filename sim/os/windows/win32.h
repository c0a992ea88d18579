/* What the files of the Windows layer share. */
#ifndef SIM_OS_WIN32_H
#define SIM_OS_WIN32_H

#include <windows.h>

#include "os/os.h"

enum { SIM_LONGEST_PATH = sizeof(sim_path), SIM_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

typedef struct sim_wide_path {
    wchar_t text[SIM_LONGEST_PATH];
} sim_wide_path;

/* Too long a path comes back empty, and then fails to open. */
sim_wide_path sim_os_widen(const sim_path *path);

/* A name that no other process makes, in TMPDIR or else the user's folder for such files. */
bool sim_os_temporary_name(const wchar_t *suffix, sim_wide_path *out);

/* Whether ExitProcess() has ended the other threads, and with which status. */
bool sim_os_is_exiting(DWORD *status);

#endif
