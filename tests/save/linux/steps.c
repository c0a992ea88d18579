#include "save/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23 };

static int fail_with(int code) {
    errno = code;
    return -1;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
/* With ThreadSanitizer, the linker refuses these if they are hidden. */
#pragma GCC visibility push(default)
__typeof__(openat) __real_openat, __wrap_openat;
__typeof__(fallocate) __real_fallocate, __wrap_fallocate;
__typeof__(pwritev) __real_pwritev, __wrap_pwritev;
__typeof__(writev) __real_writev, __wrap_writev;
__typeof__(fsync) __wrap_fsync;
__typeof__(linkat) __real_linkat, __wrap_linkat;
__typeof__(renameat) __real_renameat, __wrap_renameat;
__typeof__(unlinkat) __real_unlinkat, __wrap_unlinkat;
__typeof__(madvise) __real_madvise, __wrap_madvise;
__typeof__(fstatfs) __real_fstatfs, __wrap_fstatfs;
#pragma GCC visibility pop

int __wrap_openat(int folder, const char *name, int flags, ...) {
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    va_list rest;

    if (!unnamed && !(flags & O_CREAT)) return __real_openat(folder, name, flags);
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t); // NOLINT(clang-analyzer-valist.Uninitialized): it is started above
    va_end(rest);
    if (unnamed || ((flags & O_EXCL) && strcmp(name, ".headrace.lock") != 0)) steps.created_mode |= mode;
    if (unnamed && steps.no_unnamed_files) return fail_with(EOPNOTSUPP);
    return step_fails() ? fail_with(ENOSPC) : __real_openat(folder, name, flags, mode);
}

int __wrap_fallocate(int descriptor, int mode, off_t offset, off_t size) {
    return step_fails() ? fail_with(ENOSPC) : __real_fallocate(descriptor, mode, offset, size);
}

ssize_t __wrap_pwritev(int descriptor, const struct iovec *parts, int count, off_t offset) {
    size_t number = ++steps.writes;

    if (step_fails()) return fail_with(ENOSPC);
    if (steps.in_order && offset > 0) return fail_with(EINVAL);
    for (int ms = 0; steps.stalls_write && number == 2 && steps.populated <= 3 && ms < 10000; ms++) usleep(1000);
    if (!steps.short_writes) return __real_pwritev(descriptor, parts, count, offset);
    if (number % 3 == 0) return fail_with(EINTR);

    struct iovec less[2] = {parts[0], parts[count > 1]};
    less[count > 1].iov_len -= less[count > 1].iov_len / 2;
    return __real_pwritev(descriptor, less, count > 1 ? 2 : 1, offset);
}

ssize_t __wrap_writev(int descriptor, const struct iovec *parts, int count) {
    return step_fails() ? fail_with(ENOSPC) : __real_writev(descriptor, parts, count);
}

/* It only takes note: thousands of real ones would take minutes. */
int __wrap_fsync(int descriptor) {
    struct stat facts;

    if (fstat(descriptor, &facts) != 0) return -1;
    return sync_fails(S_ISDIR(facts.st_mode), facts.st_ino) ? fail_with(ENOSPC) : 0;
}

int __wrap_linkat(int from_folder, const char *from, int folder, const char *name, int flags) {
    if (steps.no_links) return fail_with(EPERM);
    return link_fails(name) ? fail_with(ENOSPC) : __real_linkat(from_folder, from, folder, name, flags);
}

int __wrap_renameat(int from_folder, const char *from, int folder, const char *name) {
    struct stat facts = {0};

    if (steps.no_rename) return fail_with(ENOSYS);
    (void)fstatat(from_folder, from, &facts, 0);
    return rename_fails(facts.st_ino, name) ? fail_with(ENOSPC) : __real_renameat(from_folder, from, folder, name);
}

int __wrap_unlinkat(int folder, const char *name, int flags) {
    return removal_fails(name) ? fail_with(ENOSPC) : __real_unlinkat(folder, name, flags);
}

int __wrap_madvise(void *address, size_t size, int advice) {
    if (advice == POPULATE_WRITE && ++steps.populated > 3 && steps.no_pages) return fail_with(EFAULT);
    return __real_madvise(address, size, advice);
}

int __wrap_fstatfs(int descriptor, struct statfs *out) {
    int result = __real_fstatfs(descriptor, out);

    if (steps.shared) out->f_type = NFS_SUPER_MAGIC;
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
