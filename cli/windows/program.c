/* Running another program on Windows. */
#include "program.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <utf8.h>

enum { LONGEST_VARIABLE = 32767 };

/* Takes `file`, which is absolute or NULL. */
static bool keep_folder(char *file, full_path *out) {
    if (!file) return false;
    int size = (int)(strrchr(file, '\\') - file);
    bool fits = (size_t)snprintf(out->text, sizeof out->text, "%.*s", size, file) < sizeof out->text;
    free(file);
    if (!fits) SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return fits;
}

bool find_own_folder(full_path *out) { return keep_folder(hr_win_module_path(NULL), out); }

/* NULL on failure. */
static HANDLE open_for_reading(const char *path, DWORD disposition, DWORD flags) {
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    wchar_t *wide = hr_win_path(path);
    HANDLE file = wide ? CreateFileW(wide, GENERIC_READ, sharing, NULL, disposition, flags, NULL) : NULL;

    hr_win_free(wide);
    return file == INVALID_HANDLE_VALUE ? NULL : file;
}

bool find_folder_of(const char *file, full_path *out) {
    HANDLE opened = open_for_reading(file, OPEN_EXISTING, 0);

    return opened && CloseHandle(opened) && keep_folder(hr_win_full_path(file), out);
}

bool set_variable(const char *name, const char *value) {
    wchar_t *wide_name = hr_win_widen(name);
    wchar_t *wide_value = wide_name ? hr_win_widen(value) : NULL;
    bool done = wide_value && SetEnvironmentVariableW(wide_name, wide_value);

    hr_win_free(wide_value);
    hr_win_free(wide_name);
    return done;
}

bool put_first_on_library_path(const char *folder) {
    wchar_t wide[LONGEST_VARIABLE + 1] = L"";
    char *list;

    GetEnvironmentVariableW(L"" LIBRARY_PATH, wide, ARRAYSIZE(wide));
    char *before = hr_win_narrow(wide);
    if (!before || asprintf(&list, "\"%s\"%s%s", folder, *before ? ";" : "", before) < 0) list = NULL;
    bool done = list && set_variable(LIBRARY_PATH, list);
    free(list);
    free(before);
    return done;
}

FILE *open_shared_file(full_path *path) {
    wchar_t wide[MAX_PATH + 1];
    DWORD length = GetTempPathW(MAX_PATH + 1, wide);
    char *folder = length > 0 && length <= MAX_PATH ? hr_win_narrow(wide) : NULL;

    if (!folder) return NULL;
    snprintf(path->text, sizeof path->text, "%sheadrace-%lu-%llu.reports", folder, GetCurrentProcessId(),
             GetTickCount64());
    free(folder);

    HANDLE opened = open_for_reading(path->text, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE);
    if (!opened) return NULL;
    int descriptor = _open_osfhandle((intptr_t)opened, _O_NOINHERIT);
    FILE *file = descriptor < 0 ? NULL : _fdopen(descriptor, "rb");
    if (file) return file;
    (void)(descriptor < 0 ? CloseHandle(opened) : _close(descriptor));
    SetLastError(ERROR_TOO_MANY_OPEN_FILES);
    return NULL;
}

/* The console tells the program too. */
static BOOL WINAPI leave_to_program(DWORD event) { return event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT; }

static HANDLE inheritable(DWORD stream) {
    HANDLE handle = GetStdHandle(stream);

    SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return handle;
}

static bool start(char **command, bool stdout_to_stderr, PROCESS_INFORMATION *child) {
    STARTUPINFOW setup = {.cb = sizeof setup,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = inheritable(STD_INPUT_HANDLE),
                          .hStdOutput = inheritable(stdout_to_stderr ? STD_ERROR_HANDLE : STD_OUTPUT_HANDLE),
                          .hStdError = inheritable(STD_ERROR_HANDLE)};
    wchar_t *line = hr_win_command_line((const char *const *)command);
    bool started = line && CreateProcessW(NULL, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &setup, child);
    hr_win_free(line);
    return started;
}

/* A job whose last handle closes kills the process, but not those that it has started. */
static HANDLE tie_to_us(HANDLE process) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK};
    HANDLE job = CreateJobObjectW(NULL, NULL);

    if (job && SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        AssignProcessToJobObject(job, process);
    return job;
}

bool run_program(char **command, bool stdout_to_stderr, ending *out) {
    PROCESS_INFORMATION child;
    DWORD code = EXIT_FAILURE;

    SetConsoleCtrlHandler(leave_to_program, TRUE);
    if (!start(command, stdout_to_stderr, &child)) return false;
    HANDLE job = tie_to_us(child.hProcess);
    ResumeThread(child.hThread);
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    if (job) CloseHandle(job);
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    *out = (ending){.exit_code = code};
    return true;
}

/* Windows has no signals: a crash is an exit code too. */
int end_likewise(ending end) { return (int)end.exit_code; }
