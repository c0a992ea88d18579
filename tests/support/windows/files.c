/* The tests' files on Windows. */
#include "win32.h"

/* A FILETIME counts in hundreds of nanoseconds from 1601. */
#define TICKS_TO_1970 116444736000000000

enum { MOST_NAMES = 256 };

wide_text widen(const char *text) {
    wide_text out;

    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, out.text, COUNT(out.text))) out.text[0] = L'\0';
    return out;
}

test_path narrow(const wchar_t *text) {
    test_path out;

    if (!WideCharToMultiByte(CP_UTF8, 0, text, -1, out.text, sizeof out.text, NULL, NULL)) out.text[0] = '\0';
    return out;
}

static HANDLE open_handle(const char *path, DWORD access, DWORD creation, DWORD flags) {
    return CreateFileW(widen(path).text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL, creation,
                       flags, NULL);
}

HANDLE handle_of(int descriptor) { return (HANDLE)_get_osfhandle(descriptor); } // NOLINT(performance-no-int-to-ptr)

static test_path join(const char *folder, const char *name) {
    test_path out;

    assert_in_range(snprintf(out.text, sizeof out.text, "%s/%s", folder, name), 1, sizeof out.text - 1);
    return out;
}

test_path make_temporary_folder(void) {
    wide_text parent;
    char name[100];

    assert_true(GetTempPathW(COUNT(parent.text), parent.text) > 0);
    parent.text[wcslen(parent.text) - 1] = L'\0';
    (void)snprintf(name, sizeof name, "headrace-test \u00e9\u6a21\U0001F30A-%lx-%lx", GetCurrentProcessId(),
                   GetTickCount());
    test_path path = join(narrow(parent.text).text, name);
    assert_int_equal(mkdir(path.text, 0755), 0);
    return path;
}

static void visit_entries(const char *path, void (*visit)(void *context, const char *name), void *context) {
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(widen(join(path, "*").text).text, &entry);

    if (search == INVALID_HANDLE_VALUE) return;
    do {
        if (wcscmp(entry.cFileName, L".") != 0 && wcscmp(entry.cFileName, L"..") != 0)
            visit(context, narrow(entry.cFileName).text);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
}

static void remove_entry(void *folder, const char *name) { remove_tree(join(folder, name).text); }

void remove_tree(const char *path) {
    if (remove(path) == 0) return;
    visit_entries(path, remove_entry, (void *)path);
    (void)remove(path);
}

static int open_with(const char *path, int flags, DWORD attributes) {
    DWORD access = flags & O_RDWR ? GENERIC_READ | GENERIC_WRITE : flags & O_WRONLY ? GENERIC_WRITE : GENERIC_READ;
    DWORD creation = flags & O_TRUNC ? CREATE_ALWAYS : flags & O_CREAT ? OPEN_ALWAYS : OPEN_EXISTING;
    HANDLE file = open_handle(path, access, creation, attributes);

    return file == INVALID_HANDLE_VALUE ? -1 : _open_osfhandle((intptr_t)file, (flags & O_APPEND) | O_BINARY);
}

int open_file(const char *path, int flags) { return open_with(path, flags, FILE_ATTRIBUTE_NORMAL); }
int open_uncached(const char *path) { return open_with(path, O_RDONLY, FILE_FLAG_NO_BUFFERING); }

void evict_file(const char *path, uint64_t offset) {
    int descriptor = open_file(path, O_RDWR);

    (void)offset;
    assert_int_equal(_commit(descriptor), 0);
    close(descriptor);
}

bool is_in_memory(const char *path) {
    wide_text volume;

    assert_true(GetVolumePathNameW(widen(path).text, volume.text, COUNT(volume.text)));
    return GetDriveTypeW(volume.text) == DRIVE_RAMDISK;
}

test_path host_path(test_path path) {
    void (*translate)(void) = (void (*)(void))GetProcAddress(GetModuleHandleA("kernel32"), "wine_get_unix_file_name");
    char *text = translate ? ((char *(*)(const wchar_t *))translate)(widen(path.text).text) : NULL;

    if (text) (void)snprintf(path.text, sizeof path.text, "%s", text);
    HeapFree(GetProcessHeap(), 0, text);
    return path;
}

typedef struct name_list {
    char *names[MOST_NAMES];
    size_t count;
} name_list;

static void add_name(void *context, const char *name) {
    name_list *list = context;

    assert_true(list->count < MOST_NAMES);
    list->names[list->count++] = strdup(name);
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

listing list_names(const char *path) {
    listing out = {""};
    name_list list = {0};
    size_t at = 0;

    visit_entries(path, add_name, &list);
    qsort(list.names, list.count, sizeof list.names[0], compare_names);
    for (size_t i = 0; i < list.count; i++) {
        assert_true(at + strlen(list.names[i]) + 1 < sizeof out.text);
        at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s ", list.names[i]);
        free(list.names[i]);
    }
    return out;
}

int64_t modified_time(const char *path) {
    HANDLE file = open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, 0);
    FILE_BASIC_INFO facts = {0};

    assert_true(GetFileInformationByHandleEx(file, FileBasicInfo, &facts, sizeof facts));
    CloseHandle(file);
    return (facts.LastWriteTime.QuadPart - TICKS_TO_1970) * 100;
}

void set_modified_time(const char *path, int64_t time) {
    HANDLE file = open_handle(path, GENERIC_WRITE, OPEN_EXISTING, 0);
    FILE_BASIC_INFO facts = {.LastWriteTime.QuadPart = time / 100 + TICKS_TO_1970};

    assert_true(SetFileInformationByHandle(file, FileBasicInfo, &facts, sizeof facts));
    CloseHandle(file);
}

test_path make_pipe(const char *path) {
    static unsigned serial;
    test_path made;

    (void)path;
    (void)snprintf(made.text, sizeof made.text, "\\\\.\\pipe\\headrace-test-%lx-%u", GetCurrentProcessId(), serial++);
    /* Each attempt to open it uses an instance up. */
    for (int i = 0; i < 4; i++) {
        assert_true(CreateNamedPipeA(made.text, PIPE_ACCESS_DUPLEX, 0, 4, 0, 0, 0, NULL) != INVALID_HANDLE_VALUE);
    }
    return made;
}

int lock_file(const char *path) {
    int descriptor = open_file(path, O_CREAT | O_RDWR);

    assert_true(LockFileEx(handle_of(descriptor), LOCKFILE_EXCLUSIVE_LOCK, 0, MAXDWORD, MAXDWORD, &(OVERLAPPED){0}));
    return descriptor;
}
