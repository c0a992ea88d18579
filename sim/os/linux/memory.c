/* Address space on Linux. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/os.h"

enum { NAMELESS = MAP_PRIVATE | MAP_ANONYMOUS };

size_t sim_os_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

char *sim_os_reserve(size_t size) {
    char *start = mmap(NULL, size, PROT_NONE, NAMELESS | MAP_NORESERVE, -1, 0);

    return start == MAP_FAILED ? NULL : start;
}

void sim_os_unreserve(char *start, size_t size) { munmap(start, size); }

bool sim_os_commit(char *start, size_t size, bool sparse) {
    int flags = NAMELESS | MAP_FIXED | (sparse ? MAP_NORESERVE : 0);

    if (mmap(start, size, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return false;
    madvise(start, size, MADV_DONTFORK);
    return true;
}

bool sim_os_decommit(char *start, size_t size) {
    return mmap(start, size, PROT_NONE, NAMELESS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
}

bool sim_os_is_mapped(char *start, size_t size) {
    size_t lead = (uintptr_t)start % sim_os_page_size();

    return msync(start - lead, lead + size, MS_ASYNC) == 0;
}

void *sim_os_new_aligned(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }

void sim_os_free_aligned(void *block) { free(block); }
