/* Address space on Windows. */
#include <malloc.h>

#include "win32.h"

size_t sim_os_page_size(void) {
    SYSTEM_INFO facts;

    GetSystemInfo(&facts);
    return facts.dwPageSize;
}

char *sim_os_reserve(size_t size) { return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS); }

void sim_os_unreserve(char *start, size_t size) {
    (void)size;
    VirtualFree(start, 0, MEM_RELEASE);
}

/* Windows charges for all of it at once, sparse or not. */
bool sim_os_commit(char *start, size_t size, bool sparse) {
    (void)sparse;
    return VirtualAlloc(start, size, MEM_COMMIT, PAGE_READWRITE) != NULL;
}

bool sim_os_decommit(char *start, size_t size) { return VirtualFree(start, size, MEM_DECOMMIT); }

bool sim_os_is_mapped(char *start, size_t size) {
    MEMORY_BASIC_INFORMATION region;

    for (char *at = start; (size_t)(at - start) < size; at = (char *)region.BaseAddress + region.RegionSize)
        if (!VirtualQuery(at, &region, sizeof region) || region.State != MEM_COMMIT) return false;
    return true;
}

void *sim_os_new_aligned(size_t alignment, size_t size) { return _aligned_malloc(size, alignment); }

void sim_os_free_aligned(void *block) { _aligned_free(block); }
