/* The tests' view of memory on Linux. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/support.h"

char *new_pages(size_t size) {
    char *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    assert_true(pages != MAP_FAILED);
    return pages;
}

void free_pages(void *pages, size_t size) { assert_int_equal(munmap(pages, size), 0); }

void prefer_huge_pages(void *pages, size_t size, bool huge) {
    (void)madvise(pages, size, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
}

bool host_can_read(const void *address) {
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    bool readable = syscall(SYS_write, ends[1], address, 1) == 1; /* unseen by the sanitizers */
    assert_true(readable || errno == EFAULT);
    close(ends[0]);
    close(ends[1]);
    return readable;
}

/* From status, as statm counts in pages, whose size an emulator may change. */
size_t resident_bytes(void) {
    char text[8192] = "";
    FILE *file = fopen("/proc/self/status", "re");

    assert_non_null(file);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    (void)fclose(file);
    const char *line = strstr(text, "VmRSS:");
    assert_non_null(line);
    return line ? strtoull(line + strlen("VmRSS:"), NULL, 10) * KIB : 0;
}

size_t peak_resident_bytes(void) {
    struct rusage usage;

    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return (size_t)usage.ru_maxrss * KIB;
}
