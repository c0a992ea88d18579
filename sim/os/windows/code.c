/* Running a compiler and loading what it made, on Windows. */
#include <stdlib.h>
#include <string.h>

#include "win32.h"

enum { LONGEST_COMMAND = 32767 };

const char *const sim_os_library_flags[2] = {"-static-libgcc", "-Wl,--export-all-symbols"};

/* As the C runtime parses it: backslashes are doubled only before a quote. */
static char *quote(const char *word, char *to) {
    size_t slashes = 0;

    *to++ = '"';
    for (;; word++) {
        for (size_t i = 0; (!*word || *word == '"') && i < slashes; i++) *to++ = '\\';
        if (!*word) break;
        if (*word == '"') *to++ = '\\';
        slashes = *word == '\\' ? slashes + 1 : 0;
        *to++ = *word;
    }
    *to++ = '"';
    *to++ = ' ';
    return to;
}

static bool spell(const char *const *arguments, wchar_t command[LONGEST_COMMAND]) {
    size_t room = 1;

    for (const char *const *word = arguments; *word; word++) room += 2 * strlen(*word) + 3;
    char *text = calloc(room, 1);
    char *end = text;
    for (; text && *arguments; arguments++) end = quote(*arguments, end);
    bool spelt = text && MultiByteToWideChar(CP_UTF8, 0, text, -1, command, LONGEST_COMMAND);
    free(text);
    return spelt;
}

/* On PATH alone. CreateProcessW() would look in the current folder first. */
static bool find_program(const char *name, sim_wide_path *out) {
    wchar_t folders[LONGEST_COMMAND];
    DWORD length = GetEnvironmentVariableW(L"PATH", folders, LONGEST_COMMAND);
    sim_path file;

    if (length == 0 || length >= LONGEST_COMMAND) return false;
    (void)snprintf(file.text, sizeof file.text, "%s.exe", name);
    length = SearchPathW(folders, sim_os_widen(&file).text, NULL, SIM_LONGEST_PATH, out->text, NULL);
    return length > 0 && length < SIM_LONGEST_PATH;
}

bool sim_os_run(const char *const *arguments, const sim_path *log) {
    SECURITY_ATTRIBUTES inherited = {.nLength = sizeof inherited, .bInheritHandle = TRUE};
    wchar_t command[LONGEST_COMMAND];
    sim_wide_path program;
    PROCESS_INFORMATION child;

    if (!find_program(arguments[0], &program) || !spell(arguments, command)) return false;
    HANDLE output =
        CreateFileW(sim_os_widen(log).text, GENERIC_WRITE, SIM_SHARE_ALL, &inherited, CREATE_ALWAYS, 0, NULL);
    if (output == INVALID_HANDLE_VALUE) return false;
    STARTUPINFOW start = {
        .cb = sizeof start, .dwFlags = STARTF_USESTDHANDLES, .hStdOutput = output, .hStdError = output};
    bool started = CreateProcessW(program.text, command, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child);
    CloseHandle(output);
    if (!started) return false;
    WaitForSingleObject(child.hProcess, INFINITE);
    CloseHandle(child.hProcess);
    CloseHandle(child.hThread);
    return true;
}

size_t sim_os_code_size(const char *image) {
    IMAGE_DOS_HEADER stub;
    IMAGE_NT_HEADERS64 file;
    IMAGE_SECTION_HEADER section;
    size_t size = 0;

    if (strncmp(image, "MZ", 2) != 0) return 0;
    memcpy(&stub, image, sizeof stub);
    memcpy(&file, image + stub.e_lfanew, sizeof file);
    const char *sections = image + stub.e_lfanew + sizeof file;
    for (size_t i = 0; i < file.FileHeader.NumberOfSections; i++) {
        memcpy(&section, sections + i * sizeof section, sizeof section);
        size_t end = (size_t)section.PointerToRawData + section.SizeOfRawData;
        if (end > size) size = end;
    }
    return size;
}

static bool write_file(const sim_wide_path *path, const char *bytes, size_t size) {
    HANDLE file = CreateFileW(path->text, GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY, NULL);
    DWORD written = 0;

    if (file == INVALID_HANDLE_VALUE) return false;
    bool whole = WriteFile(file, bytes, (DWORD)size, &written, NULL) && written == size;
    CloseHandle(file);
    if (!whole) DeleteFileW(path->text);
    return whole;
}

/* The loader wants a file that nobody has open for writing. A second handle removes it as it closes. */
bool sim_os_code_load(const char *image, size_t size, sim_os_code *code) {
    sim_wide_path path;
    DWORD mode;

    *code = (sim_os_code){0};
    if (!sim_os_temporary_name(L".dll", &path) || !write_file(&path, image, size)) return false;
    HANDLE keeper = CreateFileW(path.text, DELETE, SIM_SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    *code = (sim_os_code){.library = LoadLibraryW(path.text), .file = (intptr_t)keeper};
    SetThreadErrorMode(mode, NULL);
    if (!code->library) CloseHandle(keeper);
    return true;
}

void sim_os_code_unload(sim_os_code *code) {
    FreeLibrary(code->library);
    code->library = NULL;
    CloseHandle((HANDLE)code->file); /* NOLINT(performance-no-int-to-ptr): a handle */
}

const void *sim_os_code_symbol(const sim_os_code *code, const char *name) {
    return (const void *)GetProcAddress(code->library, name);
}

/* Those commands are for Linux alone. */
bool sim_os_is_in_stand_in(const void *code) {
    (void)code;
    return false;
}
