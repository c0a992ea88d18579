/* The tests' view of memory on Windows. */
#include "win32.h"

#include <psapi.h>

char *new_pages(size_t size) {
    char *pages = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);

    assert_non_null(pages);
    return pages;
}

/* Addresses can be given back only whole, so they stay reserved. */
void free_pages(void *pages, size_t size) { assert_true(VirtualFree(pages, size, MEM_DECOMMIT)); }

void prefer_huge_pages(void *pages, size_t size, bool huge) { (void)pages, (void)size, (void)huge; }

/* Not ReadProcessMemory(), which under Wine passes over a page's protection. */
bool host_can_read(const void *address) {
    MEMORY_BASIC_INFORMATION region;

    assert_true(VirtualQuery(address, &region, sizeof region) > 0);
    return region.State == MEM_COMMIT && region.Protect != PAGE_NOACCESS;
}

static PROCESS_MEMORY_COUNTERS counters(void) {
    PROCESS_MEMORY_COUNTERS out = {0};

    assert_true(K32GetProcessMemoryInfo(GetCurrentProcess(), &out, sizeof out));
    return out;
}

size_t resident_bytes(void) { return counters().WorkingSetSize; }
size_t peak_resident_bytes(void) { return counters().PeakWorkingSetSize; }
