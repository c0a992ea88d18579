#include "win32.h"

#include <winioctl.h>

int posix_access(const char *path, int mode) { return _waccess(widen(path).text, mode); }
int posix_chdir(const char *path) { return _wchdir(widen(path).text); }
int posix_chmod(const char *path, int mode) { return _wchmod(widen(path).text, mode); }
int posix_mkdir(const char *path) { return _wmkdir(widen(path).text); }
int posix_remove(const char *path) { return _wunlink(widen(path).text) == 0 ? 0 : _wrmdir(widen(path).text); }

int posix_rename(const char *from, const char *to) {
    return MoveFileExW(widen(from).text, widen(to).text, MOVEFILE_REPLACE_EXISTING) ? 0 : -1;
}

FILE *posix_fopen(const char *path, const char *mode) {
    bool both = strchr(mode, '+') != NULL;
    int flags = mode[0] == 'r' ? 0 : O_CREAT | (mode[0] == 'w' ? O_TRUNC : O_APPEND);
    int descriptor = open_file(path, flags | (both ? O_RDWR : mode[0] == 'r' ? O_RDONLY : O_WRONLY));

    return descriptor < 0 ? NULL : _fdopen(descriptor, (char[]){mode[0], 'b', both ? '+' : '\0', '\0'});
}

int posix_ftruncate(int descriptor, off_t size) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = size};
    DWORD answered;

    DeviceIoControl(handle_of(descriptor), FSCTL_SET_SPARSE, NULL, 0, NULL, 0, &answered, NULL);
    return SetFileInformationByHandle(handle_of(descriptor), FileEndOfFileInfo, &end, sizeof end) ? 0 : -1;
}

int posix_truncate(const char *path, off_t size) {
    int descriptor = open_file(path, O_RDWR);

    return descriptor < 0 ? -1 : posix_ftruncate(descriptor, size) | close(descriptor);
}

static ssize_t move_at(int descriptor, void *bytes, size_t size, off_t offset, bool writing) {
    off_t position = _lseeki64(descriptor, 0, SEEK_CUR);

    if (_lseeki64(descriptor, offset, SEEK_SET) != offset) return -1;
    int moved = writing ? write(descriptor, bytes, (unsigned)size) : read(descriptor, bytes, (unsigned)size);
    return _lseeki64(descriptor, position, SEEK_SET) == position ? moved : -1;
}

ssize_t pread(int descriptor, void *to, size_t size, off_t offset) {
    return move_at(descriptor, to, size, offset, false);
}

ssize_t pwrite(int descriptor, const void *from, size_t size, off_t offset) {
    return move_at(descriptor, (void *)from, size, offset, true);
}

/* Wine cannot make links, but follows the host's. */
int symlink(const char *target, const char *path) {
    void (*run)(void) = (void (*)(void))GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    wide_text wide_target = widen(target);

    if (run) {
        test_path link = host_path(narrow(widen(path).text));
        const char *command[] = {"/bin/ln", "-s", target, link.text, NULL};

        return ((LONG(*)(const char **, int))run)(command, TRUE) ? -1 : 0;
    }
    for (wchar_t *slash = wide_target.text; (slash = wcschr(slash, L'/'));) *slash = L'\\';
    return CreateSymbolicLinkW(widen(path).text, wide_target.text, SYMBOLIC_LINK_FLAG_ALLOW_UNPRIVILEGED_CREATE) ? 0
                                                                                                                 : -1;
}

/* The C runtime takes an empty value for none. */
int setenv(const char *name, const char *value, int overwrite) {
    if (!overwrite && getenv(name)) return 0;
    if (_wputenv_s(widen(name).text, widen(value).text) != 0) return -1;
    return SetEnvironmentVariableW(widen(name).text, widen(value).text) ? 0 : -1;
}

int unsetenv(const char *name) {
    (void)_wputenv_s(widen(name).text, L"");
    SetEnvironmentVariableW(widen(name).text, NULL);
    return 0;
}

static void CALLBACK ring(void *unused, BOOLEAN fired) {
    (void)unused, (void)fired;
    (void)fputs("Alarm clock\n", stderr);
    (void)fflush(NULL);
    TerminateProcess(GetCurrentProcess(), ERROR_TIMEOUT);
}

void posix_alarm(unsigned seconds) {
    static HANDLE timer;

    if (timer) DeleteTimerQueueTimer(NULL, timer, NULL);
    timer = NULL;
    if (seconds > 0) CreateTimerQueueTimer(&timer, NULL, ring, NULL, seconds * 1000, 0, WT_EXECUTEINTIMERTHREAD);
}

void pause(void) { Sleep(INFINITE); }

char *posix_stpcpy(char *to, const char *from) {
    size_t size = strlen(from);

    return (char *)memcpy(to, from, size + 1) + size;
}
