#include "save/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { POPULATE_WRITE = 23, REMEMBERED = 512 };

step_plan steps;

static ino_t synced_files[REMEMBERED];
static size_t synced_count;
static bool shards_unsynced;
static bool switch_unsynced;

void reset_steps(void) {
    steps = (step_plan){0};
    synced_count = 0;
    shards_unsynced = switch_unsynced = false;
}

bool switch_is_synced(void) { return !switch_unsynced; }

static int fail_with(int code) {
    errno = code;
    return -1;
}

static bool step_fails(bool removal) {
    size_t number = ++steps.taken;

    if (number == steps.killing) (void)raise(SIGKILL);
    return number == steps.failing || (steps.lasting && number > steps.failing && !removal);
}

static bool naming_fails(bool removal) {
    if (steps.before_each) steps.before_each();
    return step_fails(removal);
}

static bool was_synced(int folder, const char *name) {
    struct stat facts;

    if (fstatat(folder, name, &facts, 0) != 0) return false;
    for (size_t i = 0; i < synced_count; i++) {
        if (synced_files[i] == facts.st_ino) return true;
    }
    return false;
}

static bool is_shard(const char *name) { return strstr(name, "-of-") != NULL; }

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
/* With ThreadSanitizer, the linker refuses these if they are hidden. */
#pragma GCC visibility push(default)
__typeof__(openat) __real_openat, __wrap_openat;
__typeof__(fallocate) __real_fallocate, __wrap_fallocate;
__typeof__(pwritev) __real_pwritev, __wrap_pwritev;
__typeof__(fsync) __wrap_fsync;
__typeof__(linkat) __real_linkat, __wrap_linkat;
__typeof__(renameat) __real_renameat, __wrap_renameat;
__typeof__(unlinkat) __real_unlinkat, __wrap_unlinkat;
__typeof__(madvise) __real_madvise, __wrap_madvise;
#pragma GCC visibility pop

int __wrap_openat(int folder, const char *name, int flags, ...) {
    bool unnamed = (flags & O_TMPFILE) == O_TMPFILE;
    va_list rest;

    if (!unnamed && !(flags & O_CREAT)) return __real_openat(folder, name, flags);
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t); // NOLINT(clang-analyzer-valist.Uninitialized): it is started above
    va_end(rest);
    if (unnamed && steps.no_unnamed_files) return fail_with(EOPNOTSUPP);
    return step_fails(false) ? fail_with(ENOSPC) : __real_openat(folder, name, flags, mode);
}

int __wrap_fallocate(int descriptor, int mode, off_t offset, off_t size) {
    return step_fails(false) ? fail_with(ENOSPC) : __real_fallocate(descriptor, mode, offset, size);
}

ssize_t __wrap_pwritev(int descriptor, const struct iovec *parts, int count, off_t offset) {
    size_t number = ++steps.writes;

    if (step_fails(false)) return fail_with(ENOSPC);
    if (!steps.short_writes) return __real_pwritev(descriptor, parts, count, offset);
    if (number % 3 == 0) return fail_with(EINTR);

    struct iovec less[2] = {parts[0], parts[count > 1]};
    less[count > 1].iov_len -= less[count > 1].iov_len / 2;
    return __real_pwritev(descriptor, less, count > 1 ? 2 : 1, offset);
}

/* It only takes note: thousands of real ones would take minutes. */
int __wrap_fsync(int descriptor) {
    struct stat facts;

    if (step_fails(false)) return fail_with(ENOSPC);
    if (fstat(descriptor, &facts) != 0) return -1;
    if (S_ISDIR(facts.st_mode)) {
        shards_unsynced = switch_unsynced = false;
    } else if (synced_count < REMEMBERED) {
        synced_files[synced_count++] = facts.st_ino;
    }
    return 0;
}

int __wrap_linkat(int from_folder, const char *from, int folder, const char *name, int flags) {
    if (steps.no_links) return fail_with(EPERM);
    if (naming_fails(false)) return fail_with(ENOSPC);
    if (is_shard(name)) shards_unsynced = true;
    return __real_linkat(from_folder, from, folder, name, flags);
}

int __wrap_renameat(int from_folder, const char *from, int folder, const char *name) {
    if (naming_fails(false)) return fail_with(ENOSPC);
    if (!was_synced(from_folder, from) || (!is_shard(name) && shards_unsynced)) steps.out_of_order = true;
    *(is_shard(name) ? &shards_unsynced : &switch_unsynced) = true;
    return __real_renameat(from_folder, from, folder, name);
}

int __wrap_unlinkat(int folder, const char *name, int flags) {
    if (naming_fails(true)) {
        steps.removal_failed = true;
        return fail_with(ENOSPC);
    }
    if (name[0] != '.' && switch_unsynced) steps.out_of_order = true;
    if (strcmp(name, "model.safetensors") == 0) switch_unsynced = true;
    return __real_unlinkat(folder, name, flags);
}

int __wrap_madvise(void *address, size_t size, int advice) {
    if (advice == POPULATE_WRITE && ++steps.populated > 3 && steps.no_pages) return fail_with(EFAULT);
    return __real_madvise(address, size, advice);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
