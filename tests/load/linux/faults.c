#include "load/faults.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/uio.h>
#include <unistd.h>

fault_plan faults;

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

static void linger(int descriptor) {
    size_t at_once = ++faults.reading_now;
    size_t most = faults.most_at_once;

    while (at_once > most && !atomic_compare_exchange_weak(&faults.most_at_once, &most, at_once)) continue;
    if (faults.sleep_us) usleep((useconds_t)faults.sleep_us);
    while (descriptor == faults.hold_descriptor) usleep(1000);
    faults.reading_now--;
}

ssize_t __wrap_preadv(int descriptor, const struct iovec *parts, int count, off_t offset) {
    size_t number = ++faults.reads;
    bool direct = (fcntl(descriptor, F_GETFL) & O_DIRECT) != 0;

    linger(descriptor);
    if (direct && faults.refuse_direct_read) return fail_with(EINVAL);
    if (direct) faults.direct_reads++;
    if (faults.failing_read != 0 && number >= faults.failing_read) return fail_with(EIO);
    if (!faults.short_reads) return __real_preadv(descriptor, parts, count, offset);
    if (number % 3 == 0) return fail_with(EINTR);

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
