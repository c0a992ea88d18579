/* qemu-user lacks the call by which the library gathers from a mapped file. This one serves a process that writes to
 * itself. It too leaves the copying to the kernel, so a bad address is an error and no signal. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_writev(pid_t process, const struct iovec *local, unsigned long count, const struct iovec *remote,
                          unsigned long remote_count, unsigned long flags) {
    if (process != getpid() || flags != 0) {
        errno = ENOSYS;
        return -1;
    }
    int file = memfd_create("process_vm_writev", MFD_CLOEXEC);
    if (file < 0) return -1;
    ssize_t moved = pwritev(file, local, (int)count, 0) < 0 ? -1 : preadv(file, remote, (int)remote_count, 0);
    close(file);
    return moved;
}
