#include "base/os_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/checked.h"

size_t hr_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

void *hr_pages_allocate(size_t size) {
    if (size == 0 || size > SIZE_MAX - 2 * HR_HUGE_PAGE) return NULL;

    size_t length = hr_round_up(size, hr_page_size());
    size_t slack = size < HR_HUGE_PAGE ? 0 : HR_HUGE_PAGE;
    char *mapping = mmap(NULL, length + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return NULL;
    if (slack == 0) return mapping;

    size_t lead = hr_round_up((uintptr_t)mapping, HR_HUGE_PAGE) - (uintptr_t)mapping;
    char *pages = mapping + lead;
    size_t page = hr_page_size();
    if (lead > 0) munmap(mapping, lead);
    if (slack - lead > page) munmap(pages + length + page, slack - lead - page);
    /* A mapping's first fault can hold the lock on all of the process's mappings. Were that to clear a huge page,
     * other threads could neither start nor map for as long, so a small page goes first. */
    ((volatile char *)pages)[length] = 0;
    munmap(pages + length, page);
    madvise(pages, length, MADV_HUGEPAGE);
    return pages;
}

void hr_pages_prefer_huge(void *memory, size_t size) {
    size_t lead = hr_round_up((uintptr_t)memory, HR_HUGE_PAGE) - (uintptr_t)memory;

    if (size >= lead + HR_HUGE_PAGE)
        madvise((char *)memory + lead, hr_round_down(size - lead, HR_HUGE_PAGE), MADV_HUGEPAGE);
}

void hr_pages_prepare_for_pinning(void *pages, size_t size) { madvise(pages, size, MADV_DONTFORK); }

void hr_pages_free(void *pages, size_t size) {
    if (pages) munmap(pages, size);
}
