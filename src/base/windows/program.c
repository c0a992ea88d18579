/* Programs and loaded code on Windows. */
#include "base/os_program.h"

#include <stdio.h>

#include "base/error.h"
#include "base/os_library.h"
#include "win32.h"

bool hr_program_find(const char *name, hr_path *out) {
    const char *folders = hr_library_folder_variable("PATH");
    WIN32_FILE_ATTRIBUTE_DATA facts;
    hr_path folder;

    while (hr_win_next_folder(&folders, &folder)) {
        if (snprintf(out->text, sizeof out->text, "%s\\%s.exe", folder.text, name) >= (int)sizeof out->text) continue;
        if (hr_win_attributes(out->text, &facts) && !(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)) return true;
    }
    return false;
}

/* The program inherits its input and its output, and none of the host program's other handles. */
static bool start(const wchar_t *program, wchar_t *line, HANDLE streams[2], PROCESS_INFORMATION *child) {
    uint64_t room[32];
    SIZE_T size = sizeof room;
    STARTUPINFOEXW setup = {.StartupInfo = {.cb = sizeof setup,
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = streams[0],
                                            .hStdOutput = streams[1],
                                            .hStdError = streams[1]},
                            .lpAttributeList = (void *)room};

    if (!SetHandleInformation(streams[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) ||
        !SetHandleInformation(streams[1], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) ||
        !InitializeProcThreadAttributeList(setup.lpAttributeList, 1, 0, &size))
        return false;
    bool started = UpdateProcThreadAttribute(setup.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST, streams,
                                             2 * sizeof(HANDLE), NULL, NULL) &&
                   CreateProcessW(program, line, NULL, NULL, TRUE, EXTENDED_STARTUPINFO_PRESENT | CREATE_NO_WINDOW,
                                  NULL, NULL, &setup.StartupInfo, child);
    DeleteProcThreadAttributeList(setup.lpAttributeList);
    return started;
}

static bool spawn(const char *const *arguments, HANDLE streams[2], PROCESS_INFORMATION *child) {
    wchar_t *line = hr_win_command_line(arguments);
    wchar_t *program = line ? hr_win_path(arguments[0]) : NULL;
    bool started = program && start(program, line, streams, child);

    hr_win_free(program);
    hr_win_free(line);
    return started;
}

hr_status hr_program_run(const char *const *arguments, const char *log, bool *succeeded) {
    HANDLE streams[2] = {hr_win_open("\\\\.\\NUL", GENERIC_READ, HR_SHARE_ALL, OPEN_EXISTING, 0), NULL};
    PROCESS_INFORMATION child;
    DWORD result = 1;

    if (streams[0]) streams[1] = hr_win_open(log, GENERIC_WRITE, HR_SHARE_ALL, CREATE_NEW, 0);
    bool started = streams[1] && spawn(arguments, streams, &child);
    hr_win_close(streams[0]);
    hr_win_close(streams[1]);
    if (!started) return hr_fail_system(arguments[0], "run it");
    WaitForSingleObject(child.hProcess, INFINITE);
    *succeeded = GetExitCodeProcess(child.hProcess, &result) && result == 0;
    CloseHandle(child.hThread);
    CloseHandle(child.hProcess);
    return HR_OK;
}

/* The loader takes only files, so the image goes to a private folder of its own, whose descriptor `out` keeps. */
hr_status hr_code_load(const void *image, size_t size, hr_loaded_code *out) {
    hr_private_folder scratch;
    hr_path path;

    HR_TRY(hr_private_create_scratch(&scratch));
    hr_status status = hr_private_path(&scratch, HR_CODE_FILE, &path);
    if (status == HR_OK) status = hr_private_write(&scratch, HR_CODE_FILE, image, size);
    if (status == HR_OK && hr_library_open(path.text, &out->library) != HR_OK)
        status = hr_fail(HR_INVALID_ARGUMENT, "the image cannot be loaded on the CPU: %s", hr_last_error());
    if (status != HR_OK) hr_private_remove_scratch(&scratch);
    out->descriptor = scratch.descriptor;
    return status;
}

void hr_code_unload(const hr_loaded_code *code) {
    hr_private_folder scratch = {.descriptor = code->descriptor};
    char *path = hr_win_path_of(hr_win_handle(code->descriptor));

    FreeLibrary(code->library);
    if (path && (size_t)snprintf(scratch.path.text, sizeof scratch.path.text, "%s", path) < sizeof scratch.path.text) {
        hr_private_remove_scratch(&scratch);
    } else {
        hr_private_close(&scratch);
    }
    free(path);
}

const void *hr_code_symbol(const hr_loaded_code *code, const char *name) {
    return (const void *)GetProcAddress(code->library, name);
}
