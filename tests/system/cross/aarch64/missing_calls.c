/* Two calls that qemu-user lacks, and without which the library would not take its usual paths. */
#include <errno.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

static int fail_with(int code) {
    errno = code;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
/* For a process that writes to itself. The kernel still does the copying, so a bad address is an error and no signal.
 */
ssize_t process_vm_writev(pid_t process, const struct iovec *local, unsigned long count, const struct iovec *remote,
                          unsigned long remote_count, unsigned long flags) {
    if (process != getpid() || flags != 0) return fail_with(ENOSYS);
    int file = memfd_create("process_vm_writev", MFD_CLOEXEC);
    if (file < 0) return -1;
    ssize_t moved = pwritev(file, local, (int)count, 0) < 0 ? -1 : preadv(file, remote, (int)remote_count, 0);
    close(file);
    return moved;
}

/* It looks only at the first page, and with mincore(), which tells the truth only to the file's owner. */
ssize_t preadv2(int descriptor, const struct iovec *parts, int count, off_t offset, int flags) {
    struct stat facts;
    unsigned char resident = 0;

    if (flags != RWF_NOWAIT || fstat(descriptor, &facts) != 0 || facts.st_uid != geteuid())
        return fail_with(EOPNOTSUPP);
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, descriptor, offset - offset % getpagesize());
    if (page == MAP_FAILED) return -1;
    bool cached = mincore(page, 1, &resident) == 0 && resident & 1;
    munmap(page, 1);
    return cached ? preadv(descriptor, parts, count, offset) : fail_with(EAGAIN);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
