/* The tests' descriptors, threads and children on Windows. */
#include "win32.h"

#include <process.h>
#include <tlhelp32.h>

enum { MOST_DESCRIPTORS = 8192, MOST_HANDLES = 2048, HANDLE_STEP = 4 };

static int taken[MOST_DESCRIPTORS];
static size_t taken_count;

static size_t sum_over_files(size_t (*measure)(HANDLE file)) {
    size_t sum = 0;

    for (uintptr_t number = HANDLE_STEP; number < MOST_HANDLES; number += HANDLE_STEP) {
        HANDLE file = (HANDLE)number; // NOLINT(performance-no-int-to-ptr)

        if (GetFileType(file) == FILE_TYPE_DISK) sum += measure ? measure(file) : 1;
    }
    return sum;
}

static size_t bytes_on_disk(HANDLE file) {
    FILE_STANDARD_INFO facts = {0};

    GetFileInformationByHandleEx(file, FileStandardInfo, &facts, sizeof facts);
    return (size_t)facts.AllocationSize.QuadPart;
}

size_t open_file_count(void) { return sum_over_files(NULL); }
size_t unlinked_bytes_on_disk(void) { return sum_over_files(bytes_on_disk); }

/* The C runtime's limit is fixed, so the rest are used up. */
void limit_descriptors(size_t spare) {
    while (taken_count < MOST_DESCRIPTORS && (taken[taken_count] = dup(STDERR_FILENO)) >= 0) taken_count++;
    assert_in_range(taken_count, spare, MOST_DESCRIPTORS - 1);
    while (spare-- > 0) close(taken[--taken_count]);
}

void lift_descriptor_limit(void) {
    while (taken_count > 0) close(taken[--taken_count]);
}

size_t thread_count(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    size_t count = 0;

    assert_true(Thread32First(snapshot, &thread));
    do count += thread.th32OwnerProcessID == GetCurrentProcessId();
    while (Thread32Next(snapshot, &thread));
    CloseHandle(snapshot);
    return count;
}

/* No argument may hold a quote. */
intptr_t start_self(const char *const *arguments) {
    wide_text self;
    char line[4096] = "self";
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child = {0};

    for (size_t at = strlen(line); *arguments; arguments++) {
        at += (size_t)snprintf(line + at, sizeof line - at, " \"%s\"", *arguments);
        assert_true(at < sizeof line);
    }
    wide_text wide_line = widen(line);
    assert_true(GetModuleFileNameW(NULL, self.text, COUNT(self.text)) > 0);
    assert_true(CreateProcessW(self.text, wide_line.text, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child));
    CloseHandle(child.hThread);
    return (intptr_t)child.hProcess;
}

int wait_for_child(intptr_t child) {
    int status = -1;

    assert_int_equal(_cwait(&status, child, WAIT_CHILD), child);
    assert_in_range(status, 0, UINT8_MAX);
    return status;
}

void kill_self(void) { TerminateProcess(GetCurrentProcess(), KILLED); }
