/* Running another program on Windows. */
#include "program.h"

#include <fcntl.h>
#include <io.h>

#include "base/os_environment.h"
#include "base/os_output.h"
#include "base/os_path.h"
#include "base/windows/command_line.h"
#include "base/windows/win32.h"

/* Takes `file`, which may be NULL. */
static bool keep_folder(char *file, full_path *out) {
    if (!file) return false;
    int size = (int)hr_path_folder_size(file) - 1;
    bool fits = (size_t)snprintf(out->text, sizeof out->text, "%.*s", size, file) < sizeof out->text;
    free(file);
    if (!fits) SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return fits;
}

bool find_own_folder(full_path *out) { return keep_folder(hr_win_module_path(NULL), out); }

bool find_folder_of(const char *file, full_path *out) {
    HANDLE opened = hr_win_open(file, GENERIC_READ, HR_SHARE_ALL, OPEN_EXISTING, 0);

    hr_win_close(opened);
    return opened && keep_folder(hr_win_full_path(file), out);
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
    const char *before = hr_variable(LIBRARY_PATH);
    char *list;

    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    if (asprintf(&list, "\"%s\"%s%s", folder, before ? ";" : "", before ? before : "") < 0) return false;
    bool done = set_variable(LIBRARY_PATH, list);
    hr_win_free(list);
    return done;
}

FILE *open_shared_file(full_path *path) {
    wchar_t wide[MAX_PATH + 1];
    DWORD length = GetTempPathW(MAX_PATH + 1, wide);
    char *folder = length > 0 && length <= MAX_PATH ? hr_win_narrow(wide) : NULL;

    if (!folder) return NULL;
    snprintf(path->text, sizeof path->text, "%sheadrace-%s.reports", folder, hr_token_make().text);
    free(folder);

    int descriptor = hr_win_descriptor(hr_win_open(path->text, GENERIC_READ, HR_SHARE_ALL, CREATE_NEW,
                                                   FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE));
    if (descriptor < 0) return NULL;
    FILE *file = _fdopen(descriptor, "rb");
    if (file) return file;
    _close(descriptor);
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
    char *narrow = hr_command_line((const char *const *)command);

    SetLastError(ERROR_NOT_ENOUGH_MEMORY);
    wchar_t *line = narrow ? hr_win_widen(narrow) : NULL;
    bool started = line && CreateProcessW(NULL, line, NULL, NULL, TRUE, CREATE_SUSPENDED, NULL, NULL, &setup, child);
    hr_win_free(line);
    hr_win_free(narrow);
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
    hr_win_close(job);
    hr_win_close(child.hThread);
    hr_win_close(child.hProcess);
    *out = (ending){.exit_code = code};
    return true;
}

/* Windows has no signals: a crash is an exit code too. */
int end_likewise(ending end) { return (int)end.exit_code; }
