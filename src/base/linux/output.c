/* The folder of a save, on Linux. */
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/linux/descriptor.h"
#include "base/os_thread.h"
#include "base/text.h"

enum { STALE_LOCK_SECONDS = 60 };
static const char lock_name[] = ".headrace.lock";

static int open_folder(const char *path) {
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    /* One may be allowed to write to a folder and not to list it. */
    return descriptor < 0 && errno == EACCES ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : descriptor;
}

/* EINVAL: the file system cannot sync a folder. EBADF: we may not list it. */
static bool sync_folder(int descriptor) {
    while (fsync(descriptor) != 0) {
        if (errno != EINTR) return errno == EINVAL || errno == EBADF;
    }
    return true;
}

static hr_status make_folder(const char *path) {
    char above[sizeof(hr_path) + 4];

    if (access(path, F_OK) == 0) return HR_OK;
    if (mkdir(path, 0777) != 0) return errno == EEXIST ? HR_OK : hr_fail_system(path, "make the folder");
    (void)snprintf(above, sizeof above, "%s/..", path);
    int descriptor = open_folder(above);
    hr_status status = descriptor >= 0 && sync_folder(descriptor) ? HR_OK : hr_fail_system(path, "sync the new folder");
    hr_file_close(descriptor);
    return status;
}

static hr_status make_folders(hr_path path) {
    for (char *slash = path.text; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        HR_TRY(make_folder(path.text));
    }
    return HR_OK;
}

bool hr_lacks_rename(const hr_output_folder *folder, const char *name) {
    int code = errno;
    bool lacks = code == ENOSYS || code == EOPNOTSUPP || code == EXDEV ||
                 (code == EPERM && faccessat(folder->descriptor, name, F_OK, 0) != 0);

    errno = code;
    return lacks;
}

/* Object stores are mounted through FUSE, and to learn their limits from a draft would cost its upload. FUSE lets one
 * write at a time into a file anyway. The empty file has a fixed name, as some mounts let nothing be removed. */
static void learn_limits(hr_output_folder *folder) {
    static const char probe[] = ".headrace.probe";
    char renamed[sizeof((hr_draft){0}.hidden)];
    struct statfs facts;

    if (fstatfs(folder->descriptor, &facts) != 0 || facts.f_type != FUSE_SUPER_MAGIC) return;
    folder->in_order = true;
    hr_name_draft(renamed, sizeof renamed);
    hr_file_close(openat(folder->descriptor, probe, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666));
    bool moved = renameat(folder->descriptor, probe, folder->descriptor, renamed) == 0;
    folder->no_rename = !moved && hr_lacks_rename(folder, renamed);
    (void)unlinkat(folder->descriptor, moved ? renamed : probe, 0);
}

hr_status hr_output_open(const char *path, size_t size, bool create, hr_output_folder *out) {
    HR_TRY(hr_output_begin(path, size, out));
    if (create) HR_TRY(make_folders(out->path));

    out->descriptor = open_folder(hr_output_name(out));
    if (out->descriptor >= 0) {
        learn_limits(out);
        return HR_OK;
    }
    bool absent = errno == ENOENT;
    hr_status status = hr_fail_system(hr_output_name(out), "open the folder");
    return absent ? HR_NOT_FOUND : status;
}

void hr_output_renew_lock(const hr_output_folder *folder) {
    if (folder->lock >= 0) (void)futimens(folder->lock, NULL);
}

void hr_output_unlock(hr_output_folder *folder) {
    if (folder->lock < 0) return;
    /* One that must stay is made stale, so that nobody waits for it. */
    if (unlinkat(folder->descriptor, lock_name, 0) != 0) (void)futimens(folder->lock, (struct timespec[2]){0});
    (void)flock(folder->lock, LOCK_UN); /* closing would leave it to a child that was forked meanwhile */
    close(folder->lock);
    folder->lock = -1;
}

hr_path hr_output_route(const hr_output_folder *folder, const char *name) {
    hr_descriptor_path held = hr_path_of(folder->descriptor);
    hr_path out;

    hr_output_renew_lock(folder);
    (void)snprintf(out.text, sizeof out.text, "%.4000s/%s",
                   access(held.text, F_OK) == 0 ? held.text : hr_output_name(folder), name);
    return out;
}

/* The last holder removes the file, which we may have opened just before. If the system cannot say, trying again might
 * never end. */
static bool was_removed(const hr_output_folder *folder, int lock) {
    struct stat held;
    struct stat named;

    if (fstat(lock, &held) == 0 && fstatat(folder->descriptor, lock_name, &named, 0) == 0)
        return held.st_ino != named.st_ino;
    return errno == ENOENT || errno == ESTALE;
}

static bool take_lock(const hr_output_folder *folder, int lock) {
    return flock(lock, LOCK_EX | LOCK_NB) == 0 ? !was_removed(folder, lock) : errno != EWOULDBLOCK;
}

static bool is_fresh(int lock) {
    struct stat facts;

    return fstat(lock, &facts) == 0 && labs(time(NULL) - facts.st_mtime) <= STALE_LOCK_SECONDS;
}

/* The lock is a file of our own, because the program that started us may hold one on the folder. A network file system
 * may keep flock() to each machine. So there only the file's maker holds it, for as long as it renews it. A stale one
 * is removed, and all who waited try again to make the next. */
bool hr_output_try_lock(hr_output_folder *folder) {
    const int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int lock = openat(folder->descriptor, lock_name, O_RDWR | O_CREAT | O_EXCL | flags, 0666);
    bool found = lock < 0 && errno == EEXIST;

    if (found) lock = openat(folder->descriptor, lock_name, O_RDWR | flags);
    if (found && lock < 0 && errno == EACCES) lock = openat(folder->descriptor, lock_name, O_RDONLY | flags);
    if (lock < 0) return !found || (errno != ENOENT && errno != ESTALE);

    bool may_be_foreign = found && !hr_file_is_local(lock);
    bool ours = !(may_be_foreign && is_fresh(lock)) && take_lock(folder, lock);
    if (ours && may_be_foreign) ours = unlinkat(folder->descriptor, lock_name, 0) != 0 && errno != ENOENT;
    if (ours) {
        folder->lock = lock;
    } else {
        close(lock);
    }
    return ours;
}

hr_status hr_output_examine(const hr_output_folder *folder, const char *name, hr_path_kind *out) {
    struct stat facts;

    *out = HR_PATH_ABSENT;
    hr_output_renew_lock(folder);
    if (fstatat(folder->descriptor, name, &facts, AT_SYMLINK_NOFOLLOW) != 0) {
        return errno == ENOENT ? HR_OK : hr_output_fail(folder, name, "examine it");
    }
    *out = S_ISREG(facts.st_mode) || S_ISLNK(facts.st_mode) ? HR_PATH_FILE
           : S_ISDIR(facts.st_mode)                         ? HR_PATH_FOLDER
                                                            : HR_PATH_SPECIAL;
    return HR_OK;
}

bool hr_output_is_barred(const hr_output_folder *folder, const char *name) {
    struct stat facts;

    if (fstatat(folder->descriptor, name, &facts, 0) != 0) return errno == EACCES || errno == ELOOP;
    return !S_ISREG(facts.st_mode) || (faccessat(folder->descriptor, name, R_OK, AT_EACCESS) != 0 && errno == EACCES);
}

hr_status hr_output_link(const hr_output_folder *folder, const char *from, const char *to, bool *linked) {
    hr_output_renew_lock(folder);
    *linked = linkat(folder->descriptor, from, folder->descriptor, to, 0) == 0;
    if (*linked || errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS || errno == EMLINK) return HR_OK;
    return hr_output_fail(folder, to, "create it");
}

hr_status hr_output_remove(const hr_output_folder *folder, const char *name) {
    hr_output_renew_lock(folder);
    if (unlinkat(folder->descriptor, name, 0) == 0 || errno == ENOENT) return HR_OK;
    return hr_output_fail(folder, name, "remove it");
}

hr_status hr_output_sync(const hr_output_folder *folder) {
    return sync_folder(folder->descriptor) ? HR_OK : hr_fail_system(hr_output_name(folder), "sync the folder");
}

/* How the names of drafts start, for all processes that can see each other's ids: those of one boot and namespace. */
typedef struct draft_prefix {
    char text[40];
    bool known;
} draft_prefix;

static draft_prefix local_prefix(void) {
    int descriptor = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    char boot[9] = "";
    struct stat space = {0};
    draft_prefix out;

    out.known =
        descriptor >= 0 && read(descriptor, boot, sizeof boot - 1) > 0 && stat("/proc/self/ns/pid", &space) == 0;
    hr_file_close(descriptor);
    (void)snprintf(out.text, sizeof out.text, ".headrace-%s%" PRIx64 "-", boot, (uint64_t)space.st_ino);
    return out;
}

void hr_name_draft(char *out, size_t capacity) {
    (void)snprintf(out, capacity, "%s%d-%s.part", local_prefix().text, (int)getpid(), hr_token_make().text);
}

bool hr_draft_is_abandoned(const hr_output_folder *folder, const char *name) {
    draft_prefix prefix = local_prefix();
    struct stat facts;

    if (prefix.known && hr_starts_with(name, prefix.text)) {
        return kill((pid_t)strtol(name + strlen(prefix.text), NULL, 10), 0) != 0 && errno == ESRCH;
    }
    return fstatat(folder->descriptor, name, &facts, AT_SYMLINK_NOFOLLOW) == 0 &&
           time(NULL) - facts.st_mtime > HR_ABANDONED_SECONDS;
}

uint64_t hr_unique_number(void) {
    uint64_t value = 0;

    return getrandom(&value, sizeof value, GRND_NONBLOCK) == sizeof value ? value
                                                                          : hr_now_ns() ^ (uint64_t)getpid() << 42;
}
