/* The C compiler that Windows programs find under Wine. It runs the host's cross compiler, with the host's spelling of
 * each path, and waits for it, which CreateProcess() cannot do for a program of the host's. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

enum { MOST_ARGUMENTS = 1024, MOST_TEXT = 65536 };

typedef struct spelling {
    char *host;
    char *given;
} spelling;

static spelling paths[MOST_ARGUMENTS];
static size_t path_count;

static void require(int holds, const char *what) {
    if (holds) return;
    (void)fprintf(stderr, "cc: cannot %s\n", what);
    exit(2);
}

static void (*from_wine(const char *library, const char *name))(void) {
    FARPROC function = GetProcAddress(GetModuleHandleA(library), name);

    require(function != NULL, "run outside Wine");
    return (void (*)(void))function;
}

static char *narrow(const wchar_t *text, size_t length) {
    char *out = calloc(length + 1, 3);

    require(out != NULL, "allocate");
    WideCharToMultiByte(CP_UTF8, 0, text, (int)length, out, (int)length * 3, NULL, NULL);
    return out;
}

static char *host_path(const wchar_t *path) {
    char *host = ((char *(*)(const wchar_t *))from_wine("kernel32", "wine_get_unix_file_name"))(path);

    require(host != NULL, "find a path on the host");
    paths[path_count++] = (spelling){host, narrow(path, wcslen(path))};
    return host;
}

/* An absolute path may stand alone or after a two-letter flag. */
static char *host_argument(const wchar_t *argument) {
    size_t length = wcslen(argument);
    int flag = argument[0] == '-' && length > 2 ? 2 : 0;

    if (length < (size_t)flag + 3 || argument[flag + 1] != ':' || !wcschr(L"/\\", argument[flag + 2]))
        return narrow(argument, length);
    char *out = malloc(MOST_TEXT);
    require(out != NULL, "allocate");
    (void)snprintf(out, MOST_TEXT, "%.*ls%s", flag, argument, host_path(argument + flag));
    return out;
}

/* A variable that holds one folder goes on as the flag that means the same: the host's spelling may have a ':'. */
static size_t add_folder(char **to, const wchar_t *variable, char *flag) {
    const wchar_t *folder = _wgetenv(variable);

    if (!folder) return 0;
    to[0] = flag;
    to[1] = host_path(folder);
    return 2;
}

/* Gives each path the spelling that it came in. */
static void print_log(const wchar_t *path) {
    static char text[16 * MOST_TEXT];
    FILE *log = _wfopen(path, L"rb");

    require(log != NULL, "read the log");
    text[fread(text, 1, sizeof text - 1, log)] = '\0';
    (void)fclose(log);
    _setmode(_fileno(stdout), _O_BINARY);
    for (const char *at = text; *at;) {
        spelling best = {"", ""};

        for (size_t i = 0; i < path_count; i++) {
            size_t size = strlen(paths[i].host);

            if (size > strlen(best.host) && strncmp(at, paths[i].host, size) == 0) best = paths[i];
        }
        (void)(*best.host ? fputs(best.given, stdout) : putchar(*at++));
        at += strlen(best.host);
    }
}

int wmain(int count, wchar_t **given);

int wmain(int count, wchar_t **given) {
    static char *arguments[MOST_ARGUMENTS] = {"/bin/sh", "-c", "exec \"$@\" >\"$0\" 2>&1", NULL, COMPILER};
    size_t at = 5;
    wchar_t folder[MAX_PATH];
    wchar_t log[MAX_PATH];

    require(count < MOST_ARGUMENTS - 16, "take so many arguments");
    require(GetWindowsDirectoryW(folder, MAX_PATH) && GetTempFileNameW(folder, L"cc", 0, log), "make a log");
    arguments[3] = host_path(log);
    for (int i = 1; i < count; i++) arguments[at++] = host_argument(given[i]);
    at += add_folder(arguments + at, L"CPATH", "-I");
    add_folder(arguments + at, L"C_INCLUDE_PATH", "-isystem");
    LONG status = ((LONG(*)(char **, int))from_wine("ntdll", "__wine_unix_spawnvp"))(arguments, TRUE);
    print_log(log);
    DeleteFileW(log);
    return status != 0;
}
