/* The command's start and terminal on Windows. */
#include "system.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <utf8.h>

#include "command.h"
#include "console.h"

/* The C runtime is not to expand '*' and '?' in arguments, which a tensor's name may have. */
int _dowildcard = 0; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* As we found the console, which outlives us. */
static UINT code_page;
static DWORD mode;
static bool has_terminal;

static void prepare_console(void) {
    HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    DWORD unused;

    has_terminal = GetConsoleMode(errors, &mode) && SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    if (GetConsoleMode(errors, &unused) || GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &unused)) {
        code_page = GetConsoleOutputCP();
        SetConsoleOutputCP(CP_UTF8);
    }
    /* Lines end as they do on Linux. */
    (void)_setmode(_fileno(stdout), _O_BINARY);
    (void)_setmode(_fileno(stderr), _O_BINARY);
}

void restore_console(void) {
    if (has_terminal) SetConsoleMode(GetStdHandle(STD_ERROR_HANDLE), mode);
    if (code_page) SetConsoleOutputCP(code_page);
}

int wmain(int argc, wchar_t **wide);

int wmain(int argc, wchar_t **wide) {
    static char **argv; /* kept to the end, as main()'s are */

    prepare_console();
    (void)atexit(restore_console);
    argv = new_array((size_t)argc + 1, sizeof *argv);
    if (!argv) return fail_memory();
    for (int i = 0; i < argc; i++) {
        argv[i] = hr_win_narrow(wide[i]);
        if (!argv[i]) return fail_memory();
    }
    return run_command(argc, argv);
}

system_error last_system_error(void) {
    DWORD code = GetLastError();
    system_error out = {.absent = hr_win_is_absent(code)};

    snprintf(out.text, sizeof out.text, "%s", hr_win_describe(code).text);
    return out;
}

bool stderr_is_terminal(void) { return has_terminal; }

int terminal_columns(void) {
    CONSOLE_SCREEN_BUFFER_INFO screen;

    if (!GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen)) return 0;
    return screen.srWindow.Right - screen.srWindow.Left + 1;
}

size_t usable_cpus(void) { return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS); }

char *demangle(const char *symbol) {
    (void)symbol;
    return NULL;
}
