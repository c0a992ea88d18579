/* The file that holds device memory, on Windows. */
#include "win32.h"

#include <winioctl.h>

enum { MOST_AT_ONCE = 1 << 30 };

static HANDLE spill = INVALID_HANDLE_VALUE;

static bool control(DWORD code, void *request, DWORD size) {
    DWORD answered;

    return DeviceIoControl(spill, code, request, size, NULL, 0, &answered, NULL);
}

bool sim_os_spill_open(void) {
    sim_wide_path path;

    if (spill != INVALID_HANDLE_VALUE) return true;
    if (!sim_os_temporary_name(L"", &path)) return false;
    spill = CreateFileW(path.text, GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_NEW, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (spill == INVALID_HANDLE_VALUE) return false;
    (void)control(FSCTL_SET_SPARSE, NULL, 0); /* without holes it merely takes more disk */
    return true;
}

void sim_os_spill_close(void) {
    CloseHandle(spill);
    spill = INVALID_HANDLE_VALUE;
}

bool sim_os_spill_grow(uint64_t size) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
    LARGE_INTEGER now;

    /* A file that is mapped cannot shrink. */
    if (GetFileSizeEx(spill, &now) && now.QuadPart >= end.EndOfFile.QuadPart) return true;
    return SetFileInformationByHandle(spill, FileEndOfFileInfo, &end, sizeof end);
}

bool sim_os_spill_punch(uint64_t offset, uint64_t size) {
    FILE_ZERO_DATA_INFORMATION hole = {.FileOffset.QuadPart = (LONGLONG)offset,
                                       .BeyondFinalZero.QuadPart = (LONGLONG)(offset + size)};

    return control(FSCTL_SET_ZERO_DATA, &hole, sizeof hole);
}

const char *sim_os_spill_move(uint64_t offset, char *bytes, size_t size, bool writing) {
    DWORD moved;

    for (size_t done = 0; done < size; done += moved) {
        OVERLAPPED at = {.Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32)};
        DWORD piece = size - done < MOST_AT_ONCE ? (DWORD)(size - done) : MOST_AT_ONCE;

        if (!(writing ? WriteFile(spill, bytes + done, piece, &moved, &at)
                      : ReadFile(spill, bytes + done, piece, &moved, &at)))
            return GetLastError() == ERROR_DISK_FULL ? "the disk is full" : "the system refused";
        if (moved == 0) return "it was cut short";
    }
    return NULL;
}

char *sim_os_spill_map(char *at, uint64_t offset, size_t size) {
    HANDLE section = at ? NULL : CreateFileMappingW(spill, NULL, PAGE_READWRITE, 0, 0, NULL);

    if (!section) return NULL;
    char *window = MapViewOfFile(section, FILE_MAP_WRITE, (DWORD)(offset >> 32), (DWORD)offset, size);
    CloseHandle(section);
    return window;
}

void sim_os_spill_unmap(char *window, size_t size) {
    (void)size;
    UnmapViewOfFile(window);
}
