#include "base/os_memory.h"

#include <malloc.h>

#include "win32.h"

size_t hr_page_size(void) {
    SYSTEM_INFO system;

    GetSystemInfo(&system);
    return system.dwPageSize;
}

/* Large pages need a privilege that users lack. */
void *hr_pages_allocate(size_t size) {
    return size == 0 ? NULL : VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void hr_pages_prefer_huge(void *memory, size_t size) { (void)memory, (void)size; }

void hr_pages_prepare_for_pinning(void *pages, size_t size) { (void)pages, (void)size; }

void hr_pages_free(void *pages, size_t size) {
    (void)size;
    if (pages) VirtualFree(pages, 0, MEM_RELEASE);
}

void *hr_aligned_allocate(size_t alignment, size_t size) { return _aligned_malloc(size, alignment); }

void hr_aligned_free(void *memory) { _aligned_free(memory); }
