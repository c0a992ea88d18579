#include "load/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/uio.h>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
/* With ThreadSanitizer, the linker refuses these if they are hidden. */
#pragma GCC visibility push(default)
__typeof__(preadv) __real_preadv, __wrap_preadv;
__typeof__(open) __real_open, __wrap_open;
__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
#pragma GCC visibility pop

static ssize_t fail_with(int code) {
    errno = code;
    return -1;
}

ssize_t __wrap_preadv(int descriptor, const struct iovec *parts, int count, off_t offset) {
    read_fate fate = begin_read(descriptor, (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0);

    if (fate == READ_WHOLE) return __real_preadv(descriptor, parts, count, offset);
    if (fate != READ_SHORT) return fail_with(fate == READ_REFUSED ? EINVAL : fate == READ_FAILED ? EIO : EINTR);

    struct iovec less[2] = {parts[0], parts[count > 1]};
    less[count > 1].iov_len -= less[count > 1].iov_len / 2;
    return __real_preadv(descriptor, less, count > 1 ? 2 : 1, offset);
}

int __wrap_open(const char *path, int flags, ...) {
    if ((flags & O_DIRECT) && faults.refuse_direct_open) return (int)fail_with(EINVAL);
    return __real_open(path, flags, 0600);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return faults.no_threads ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
