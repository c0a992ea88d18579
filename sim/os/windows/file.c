/* Paths, reports and scratch folders on Windows. */
#include <stdatomic.h>
#include <string.h>
#include <wchar.h>

#include "win32.h"

sim_wide_path sim_os_widen(const sim_path *path) {
    sim_wide_path out;

    if (!MultiByteToWideChar(CP_UTF8, 0, path->text, -1, out.text, SIM_LONGEST_PATH)) out.text[0] = L'\0';
    return out;
}

static bool is_whole(DWORD length) { return length > 0 && length < SIM_LONGEST_PATH; }

static bool join(const sim_wide_path *folder, const wchar_t *name, sim_wide_path *out) {
    size_t length = wcslen(folder->text);

    if (length + 1 + wcslen(name) >= SIM_LONGEST_PATH) return false;
    *out = *folder;
    if (length > 0 && out->text[length - 1] != L'\\') out->text[length++] = L'\\';
    wcscpy(out->text + length, name);
    return true;
}

/* Each DLL has its own count, so the count's address is in the name too. */
bool sim_os_temporary_name(const wchar_t *suffix, sim_wide_path *out) {
    static atomic_uint made;
    sim_wide_path folder;
    wchar_t name[96];

    if (!is_whole(GetEnvironmentVariableW(L"TMPDIR", folder.text, SIM_LONGEST_PATH)) &&
        !is_whole(GetTempPathW(SIM_LONGEST_PATH, folder.text)))
        return false;
    (void)swprintf(name, sizeof name / sizeof *name, L"headrace-sim-%lx-%lx-%x-%x%ls", GetCurrentProcessId(),
                   GetTickCount(), (unsigned)(uintptr_t)&made, atomic_fetch_add(&made, 1), suffix);
    return join(&folder, name, out);
}

static void tell(HANDLE file, const char *line) {
    DWORD written;

    WriteFile(file, line, (DWORD)strlen(line), &written, NULL);
}

void sim_os_tell_user(const char *line) { tell(GetStdHandle(STD_ERROR_HANDLE), line); }

void sim_os_tell_file(const char *variable, const char *line) {
    sim_path name;
    sim_wide_path path;

    (void)snprintf(name.text, sizeof name.text, "%s", variable);
    if (!is_whole(GetEnvironmentVariableW(sim_os_widen(&name).text, path.text, SIM_LONGEST_PATH))) return;
    HANDLE file = CreateFileW(path.text, FILE_APPEND_DATA, SIM_SHARE_ALL, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) return;
    tell(file, line);
    CloseHandle(file);
}

bool sim_os_scratch_create(sim_path *folder) {
    sim_wide_path wide;

    return sim_os_temporary_name(L"", &wide) &&
           WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, folder->text, sizeof folder->text, NULL, NULL) &&
           CreateDirectoryW(wide.text, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the longest path */
static void remove_folder(const sim_wide_path *folder) {
    sim_wide_path inner;
    WIN32_FIND_DATAW entry;
    HANDLE search = join(folder, L"*", &inner) ? FindFirstFileW(inner.text, &entry) : INVALID_HANDLE_VALUE;

    if (search == INVALID_HANDLE_VALUE) return;
    do {
        if (wcscmp(entry.cFileName, L".") == 0 || wcscmp(entry.cFileName, L"..") == 0) continue;
        if (!join(folder, entry.cFileName, &inner)) continue;
        if ((entry.dwFileAttributes & (FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_REPARSE_POINT)) ==
            FILE_ATTRIBUTE_DIRECTORY)
            remove_folder(&inner);
        else
            DeleteFileW(inner.text);
    } while (FindNextFileW(search, &entry));
    FindClose(search);
    RemoveDirectoryW(folder->text);
}

void sim_os_scratch_remove(const sim_path *folder) {
    const sim_wide_path wide = sim_os_widen(folder);

    if (wide.text[0]) remove_folder(&wide);
}

void sim_os_make_folder(const sim_path *folder) { CreateDirectoryW(sim_os_widen(folder).text, NULL); }

FILE *sim_os_open(const sim_path *file, bool writing) {
    return _wfopen(sim_os_widen(file).text, writing ? L"wbN" : L"rbN");
}
