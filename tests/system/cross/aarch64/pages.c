/* Preloaded under qemu-user, which runs on the host's pages of 4 KiB. It reports pages of 64 KiB, and aligns, rounds
 * and refuses as a kernel with those does. The C library's own calls, as in malloc(), do not come here. QEMU's -p is no
 * help: it takes any multiple of 4 KiB, crashes glibc's loader, and is gone from version 9. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HOST_PAGE = 4096, PAGE = 65536 };

static size_t whole_pages(size_t size) { return (size + PAGE - 1) & ~(size_t)(PAGE - 1); }

static bool is_refused(uintptr_t position) {
    if (position % PAGE != 0) errno = EINVAL;
    return position % PAGE != 0;
}

static int on_pages(long call, void *address, size_t size, int argument) {
    return is_refused((uintptr_t)address) ? -1 : (int)syscall(call, address, whole_pages(size), argument);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)
int getpagesize(void) { return PAGE; }

long sysconf(int name) {
    long (*real)(int) = NULL;

    *(void **)&real = dlsym(RTLD_NEXT, "sysconf");
    if (name == _SC_PHYS_PAGES || name == _SC_AVPHYS_PAGES) return real(name) / (PAGE / HOST_PAGE);
    return name == _SC_PAGESIZE ? PAGE : real(name);
}

static long reserve_aligned(size_t size) {
    long start = syscall(SYS_mmap, NULL, size + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == -1) return -1;
    size_t head = whole_pages((size_t)start) - (size_t)start;
    if (head > 0) syscall(SYS_munmap, start, head);
    syscall(SYS_munmap, (size_t)start + head + size, PAGE - head);
    return start + (long)head;
}

void *mmap(void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    bool fixed = flags & (MAP_FIXED | MAP_FIXED_NOREPLACE);

    if (is_refused((uintptr_t)offset) || (fixed && is_refused((uintptr_t)address))) return MAP_FAILED;
    if (size == 0 || size > SIZE_MAX / 2)
        return (void *)syscall(SYS_mmap, address, size, protection, flags, descriptor, offset);
    size = whole_pages(size);
    long place = fixed ? (long)address : reserve_aligned(size);
    if (place == -1) return MAP_FAILED;
    long mapped = syscall(SYS_mmap, place, size, protection, fixed ? flags : flags | MAP_FIXED, descriptor, offset);
    if (mapped == -1 && !fixed) syscall(SYS_munmap, place, size);
    return (void *)mapped;
}

int munmap(void *address, size_t size) { return on_pages(SYS_munmap, address, size, 0); }
int mprotect(void *address, size_t size, int protection) { return on_pages(SYS_mprotect, address, size, protection); }
int madvise(void *address, size_t size, int advice) { return on_pages(SYS_madvise, address, size, advice); }

static bool host_syncs(char *from, const char *to, int flags) {
    return syscall(SYS_msync, from, to - from, flags) == 0;
}

/* What the C library maps begins and ends on the host's pages, so a range's first and last page may be there in part.
 */
int msync(void *address, size_t size, int flags) {
    char *first = address;
    char *last = first + whole_pages(size) - PAGE;

    if (is_refused((uintptr_t)address)) return -1;
    if (size == 0) return 0;
    if (first < last) return host_syncs(first + PAGE - HOST_PAGE, last + HOST_PAGE, flags) ? 0 : -1;
    for (char *at = first; at < first + PAGE; at += HOST_PAGE) {
        if (host_syncs(at, at + HOST_PAGE, flags)) return 0;
    }
    return -1;
}

/* The emulator answers with a byte for each of the host's pages. */
int mincore(void *address, size_t size, unsigned char *resident) {
    if (is_refused((uintptr_t)address)) return -1;
    for (size_t at = 0; at < size; at += PAGE) {
        if (syscall(SYS_mincore, (char *)address + at, HOST_PAGE, resident++) != 0) return -1;
    }
    return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,performance-no-int-to-ptr)

/* The programs that a test starts, such as the compiler, are the host's. */
__attribute__((constructor)) static void stay_out_of_children(void) { unsetenv("LD_PRELOAD"); }
