#include "inject.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "ledger.h"
#include "sim/control.h"

static const struct {
    const char *name;
    int code;
} kinds[FAULT_KINDS] = {
    [FAULT_DRIVER] = {"driver", 0},       [FAULT_PIN] = {"pin", 0},
    [FAULT_MEMORY] = {"memory", ENOMEM},  [FAULT_THREAD] = {"thread", EAGAIN},
    [FAULT_OPEN] = {"open", EMFILE},      [FAULT_EXAMINE] = {"stat", EIO},
    [FAULT_READ] = {"read", EIO},         [FAULT_WRITE] = {"write", ENOSPC},
    [FAULT_SYNC] = {"sync", EIO},         [FAULT_NAME] = {"rename", EIO},
    [FAULT_INTERRUPT] = {"EINTR", EINTR}, [FAULT_SHORT] = {"short", 0},
};

static _Atomic fault_kind planned = FAULT_KINDS;
static _Atomic uint64_t first, calls, met, evicted;
static atomic_bool lasts, window;
static void (*_Atomic interposed)(void);
static _Thread_local bool in_action;

const char *fault_name(fault_kind kind) { return kinds[kind].name; }
int fault_errno(fault_kind kind) { return kinds[kind].code; }
void fault_window(bool open) { window = open; }
uint64_t faults_met(void) { return met + sim_summarize().injected_failures; }
uint64_t bytes_evicted(void) { return evicted; }

void fault_lift(void) {
    planned = FAULT_KINDS;
    interposed = NULL;
    sim_fail(SIM_ANY, 0, SIM_ONCE);
}

void fault_plan(fault_kind kind, uint64_t nth, bool lasting) {
    fault_lift();
    sim_reset();
    calls = met = evicted = 0;
    first = nth;
    lasts = lasting;
    planned = kind;
    if (kind <= FAULT_PIN) sim_fail(kind == FAULT_PIN ? SIM_PIN : SIM_ANY, nth, lasting ? SIM_FROM_THEN_ON : SIM_ONCE);
}

void fault_interpose(uint64_t nth, void (*action)(void)) {
    fault_plan(FAULT_KINDS, nth, false);
    interposed = action;
}

static bool is_due(void) {
    if (!window || in_action) return false;
    uint64_t number = ++calls;
    bool due = number == first || (lasts && number > first);
    met += due;
    return due;
}

static bool fails(fault_kind kind) {
    if (planned != kind || !is_due()) return false;
    errno = kinds[kind].code;
    return true;
}

static bool file_fails(fault_kind kind) {
    void (*action)(void) = interposed;

    if (action && is_due()) {
        in_action = true;
        action();
        in_action = false;
    }
    return fails(kind);
}

static bool slow_call_fails(fault_kind kind) { return file_fails(kind) || fails(FAULT_INTERRUPT); }

static ssize_t move_parts(__typeof__(preadv) *move, int descriptor, const struct iovec *parts, int count, off_t at) {
    if (!fails(FAULT_SHORT)) return move(descriptor, parts, count, at);
    return move(descriptor, &(struct iovec){parts->iov_base, (parts->iov_len + 1) / 2}, 1, at);
}

static void *note_resized(uintptr_t old, void *block) {
    if (block) ledger_remove_block(old);
    return ledger_add_block(block);
}

static mode_t mode_of(int flags, va_list rest) {
    // NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): the callers start it
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses): the linker's names
/* With ThreadSanitizer, the linker refuses these if they are hidden. */
#pragma GCC visibility push(default)

/* CMakeLists.txt finds the names by these two macros. */
#define WRAP(result, name, ...)                                                                                        \
    __typeof__(name) __real_##name, __wrap_##name;                                                                     \
    result __wrap_##name(__VA_ARGS__)
#define WRAP_PLAIN(result, name, parameters, arguments, fault, failure)                                                \
    __typeof__(name) __real_##name, __wrap_##name;                                                                     \
    result __wrap_##name parameters { return fault ? failure : __real_##name arguments; }
#define ALLOCATED(call) (fails(FAULT_MEMORY) ? NULL : ledger_add_block(call))

WRAP(void *, malloc, size_t size) { return ALLOCATED(__real_malloc(size)); }
WRAP(void *, calloc, size_t count, size_t size) { return ALLOCATED(__real_calloc(count, size)); }
WRAP(void *, aligned_alloc, size_t alignment, size_t size) { return ALLOCATED(__real_aligned_alloc(alignment, size)); }
WRAP(char *, strdup, const char *text) { return ALLOCATED(__real_strdup(text)); }
WRAP(char *, strndup, const char *text, size_t most) { return ALLOCATED(__real_strndup(text, most)); }
WRAP(char *, getcwd, char *to, size_t size) {
    return to ? __real_getcwd(to, size) : ALLOCATED(__real_getcwd(to, size));
}

WRAP(void *, realloc, void *old, size_t size) {
    uintptr_t address = (uintptr_t)old;

    return fails(FAULT_MEMORY) ? NULL : note_resized(address, __real_realloc(old, size));
}

WRAP(void *, reallocarray, void *old, size_t count, size_t size) {
    uintptr_t address = (uintptr_t)old;

    return fails(FAULT_MEMORY) ? NULL : note_resized(address, __real_reallocarray(old, count, size));
}

WRAP(void, free, void *block) {
    ledger_remove_block((uintptr_t)block);
    __real_free(block);
}

WRAP(void *, mmap, void *address, size_t size, int protection, int flags, int descriptor, off_t offset) {
    void *pages = fails(FAULT_MEMORY) ? MAP_FAILED : __real_mmap(address, size, protection, flags, descriptor, offset);

    if (pages != MAP_FAILED) ledger_count_pages(size, 1);
    return pages;
}

WRAP(int, munmap, void *pages, size_t size) {
    ledger_count_pages(size, -1);
    return __real_munmap(pages, size);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    int code = fails(FAULT_THREAD) ? EAGAIN : __real_pthread_create(thread, attributes, run, argument);

    ledger_count_threads(code == 0);
    return code;
}

WRAP(int, pthread_join, pthread_t thread, void **result) {
    ledger_count_threads(-1);
    return __real_pthread_join(thread, result);
}

WRAP(int, open, const char *path, int flags, ...) {
    va_list rest;

    va_start(rest, flags);
    mode_t mode = mode_of(flags, rest);
    va_end(rest);
    /* Only a file's opening can wait, and so be interrupted. */
    return (flags & O_DIRECTORY ? file_fails : slow_call_fails)(FAULT_OPEN) ? -1 : __real_open(path, flags, mode);
}

WRAP(int, openat, int folder, const char *name, int flags, ...) {
    va_list rest;

    va_start(rest, flags);
    mode_t mode = mode_of(flags, rest);
    va_end(rest);
    return file_fails(FAULT_OPEN) ? -1 : __real_openat(folder, name, flags, mode);
}

WRAP(ssize_t, preadv, int descriptor, const struct iovec *parts, int count, off_t offset) {
    return slow_call_fails(FAULT_READ) ? -1 : move_parts(__real_preadv, descriptor, parts, count, offset);
}

WRAP(ssize_t, pwritev, int descriptor, const struct iovec *parts, int count, off_t offset) {
    return slow_call_fails(FAULT_WRITE) ? -1 : move_parts(__real_pwritev, descriptor, parts, count, offset);
}

WRAP(ssize_t, write, int descriptor, const void *data, size_t size) {
    if (slow_call_fails(FAULT_WRITE)) return -1;
    return __real_write(descriptor, data, fails(FAULT_SHORT) ? (size + 1) / 2 : size);
}

/* No run loses power, so none waits for the disk. */
WRAP(int, fsync, int descriptor) {
    (void)descriptor;
    return slow_call_fails(FAULT_SYNC) ? -1 : 0;
}

WRAP(int, posix_fadvise, int descriptor, off_t offset, off_t size, int advice) {
    if (advice == POSIX_FADV_DONTNEED) evicted += (uint64_t)size;
    return __real_posix_fadvise(descriptor, offset, size, advice);
}

WRAP_PLAIN(int, posix_spawn,
           (pid_t * child, const char *path, const posix_spawn_file_actions_t *actions,
            const posix_spawnattr_t *attributes, char *const arguments[], char *const variables[]),
           (child, path, actions, attributes, arguments, variables), fails(FAULT_THREAD), EAGAIN)
WRAP_PLAIN(void *, tsearch, (const void *key, void **tree, __compar_fn_t compare), (key, tree, compare),
           fails(FAULT_MEMORY), NULL)
WRAP_PLAIN(FILE *, open_memstream, (char **data, size_t *size), (data, size), fails(FAULT_MEMORY), NULL)
WRAP_PLAIN(FILE *, fopen, (const char *path, const char *mode), (path, mode), fails(FAULT_OPEN), NULL)
WRAP_PLAIN(int, memfd_create, (const char *name, unsigned flags), (name, flags), fails(FAULT_OPEN), -1)
WRAP_PLAIN(DIR *, opendir, (const char *path), (path), file_fails(FAULT_OPEN), NULL)
WRAP_PLAIN(struct dirent *, readdir, (DIR * folder), (folder), file_fails(FAULT_READ), NULL)
WRAP_PLAIN(int, stat, (const char *path, struct stat *out), (path, out), file_fails(FAULT_EXAMINE), -1)
WRAP_PLAIN(int, fstat, (int descriptor, struct stat *out), (descriptor, out), file_fails(FAULT_EXAMINE), -1)
WRAP_PLAIN(int, fstatat, (int folder, const char *name, struct stat *out, int flags), (folder, name, out, flags),
           file_fails(FAULT_EXAMINE), -1)
WRAP_PLAIN(int, fallocate, (int descriptor, int mode, off_t offset, off_t size), (descriptor, mode, offset, size),
           slow_call_fails(FAULT_WRITE), -1)
WRAP_PLAIN(int, renameat, (int from, const char *old, int to, const char *name), (from, old, to, name),
           file_fails(FAULT_NAME), -1)
WRAP_PLAIN(int, linkat, (int from, const char *old, int to, const char *name, int flags), (from, old, to, name, flags),
           file_fails(FAULT_NAME), -1)
WRAP_PLAIN(int, unlinkat, (int folder, const char *name, int flags), (folder, name, flags), file_fails(FAULT_NAME), -1)
WRAP_PLAIN(int, mkdir, (const char *path, mode_t mode), (path, mode), file_fails(FAULT_NAME), -1)
WRAP_PLAIN(int, mkdirat, (int folder, const char *name, mode_t mode), (folder, name, mode), file_fails(FAULT_NAME), -1)

#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
