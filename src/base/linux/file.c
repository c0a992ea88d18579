#include "base/os_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/linux/descriptor.h"
#include "base/os_memory.h"
#include "base/os_private.h"

/* MADV_POPULATE_READ, which headers from before Linux 5.14 lack. */
enum { POPULATE_READ = 22 };

/* File systems that older headers do not name. */
#define FUSE_MAGIC 0x65735546
#define CIFS_MAGIC 0xFF534D42
#define SMB2_MAGIC 0xFE534D42
#define EXFAT_MAGIC 0x2011BAB0
#define ZFS_MAGIC 0x2FC12FC1

hr_status hr_fail_system(const char *path, const char *action) {
    int code = errno;
    char buffer[128];

    return hr_fail_errno(code == ENOMEM ? HR_OUT_OF_MEMORY : HR_IO_ERROR, code, "%s: cannot %s: %s", path, action,
                         strerror_r(code, buffer, sizeof buffer));
}

hr_status hr_path_examine(const char *path, hr_path_kind *out) {
    struct stat facts;

    if (stat(path, &facts) == 0) {
        *out = S_ISREG(facts.st_mode) ? HR_PATH_FILE : S_ISDIR(facts.st_mode) ? HR_PATH_FOLDER : HR_PATH_SPECIAL;
        return HR_OK;
    }
    if (errno != ENOENT && errno != ENOTDIR) return hr_fail_on_path(path, "open it");
    *out = lstat(path, &facts) == 0 ? HR_PATH_BROKEN_LINK : HR_PATH_ABSENT;
    return HR_OK;
}

hr_status hr_path_absolute(const char *path, char **out) {
    if (path[0] == '/') {
        *out = strdup(path);
    } else {
        char *folder = getcwd(NULL, 0);

        *out = NULL;
        if (!folder) return hr_fail_on_path(path, "find the working folder");
        if (asprintf(out, "%s/%s", folder, path) < 0) *out = NULL;
        free(folder);
    }
    return *out ? HR_OK : hr_fail_memory("a path");
}

hr_status hr_folder_list(const char *path, hr_name_visitor *visit, void *context) {
    DIR *folder = opendir(path);
    hr_status status = HR_OK;

    if (!folder) return hr_fail_on_path(path, "list it");
    while (status == HR_OK) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            if (errno != 0) status = hr_fail_on_path(path, "list it");
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) status = visit(context, entry->d_name);
    }
    closedir(folder);
    return status;
}

static int open_for_reading(const char *path, int flags) {
    int descriptor;

    do descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | flags);
    while (descriptor < 0 && errno == EINTR);
    return descriptor;
}

hr_status hr_file_open(const char *path, int *descriptor, hr_file_identity *identity) {
    *descriptor = open_for_reading(path, O_NONBLOCK);
    if (*descriptor < 0) return hr_fail_on_path(path, "open it");

    hr_status status = hr_file_identify(*descriptor, path, identity);
    if (status == HR_OK && fcntl(*descriptor, F_SETFL, 0) != 0) status = hr_fail_on_path(path, "open it");
    if (status != HR_OK) {
        close(*descriptor);
        *descriptor = -1;
    }
    return status;
}

hr_status hr_file_identify(int descriptor, const char *path, hr_file_identity *identity) {
    struct stat facts;

    if (fstat(descriptor, &facts) != 0) return hr_fail_on_path(path, "examine it");
    if (S_ISDIR(facts.st_mode)) return hr_fail_errno(HR_IO_ERROR, EISDIR, "%s: it is a folder, not a file", path);
    if (!S_ISREG(facts.st_mode)) return hr_fail(HR_IO_ERROR, "%s: it is a pipe, socket or device, not a file", path);
    *identity =
        (hr_file_identity){.volume = facts.st_dev,
                           .node = facts.st_ino,
                           .size = (uint64_t)facts.st_size,
                           .modified_seconds = facts.st_mtim.tv_sec,
                           .modified_nanoseconds = facts.st_mtim.tv_nsec,
                           .touched = (uint64_t)facts.st_ctim.tv_sec * 1000000000 + (uint64_t)facts.st_ctim.tv_nsec,
                           .links = facts.st_nlink,
                           .mode = facts.st_mode,
                           .owners = (uint64_t)facts.st_uid << 32 | facts.st_gid};
    return HR_OK;
}

hr_descriptor_path hr_path_of(int descriptor) {
    hr_descriptor_path path;

    (void)snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", descriptor);
    return path;
}

uint64_t hr_file_place(int descriptor) {
    char path[PATH_MAX];
    ssize_t size = readlink(hr_path_of(descriptor).text, path, sizeof path);

    return size > 0 ? hr_fingerprint(path, (size_t)size) : 0;
}

static unsigned long file_system_of(int descriptor) {
    struct statfs facts;

    return fstatfs(descriptor, &facts) == 0 ? (unsigned long)facts.f_type : 0;
}

bool hr_file_may_be_renumbered(int descriptor) {
    switch (file_system_of(descriptor)) {
    case FUSE_MAGIC:
    case CIFS_MAGIC:
    case SMB2_MAGIC:
    case EXFAT_MAGIC:
    case MSDOS_SUPER_MAGIC:
    case V9FS_MAGIC: return true;
    default: return false;
    }
}

bool hr_file_is_local(int descriptor) {
    unsigned long kind = file_system_of(descriptor);

    return kind == BTRFS_SUPER_MAGIC || kind == ZFS_MAGIC || hr_file_storage(descriptor) != HR_STORAGE_OTHER;
}

bool hr_file_may_be_held(int descriptor) {
    (void)descriptor;
    return true;
}

size_t hr_descriptor_limit(void) {
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}

void hr_file_close(int descriptor) {
    if (descriptor >= 0) close(descriptor);
}

bool hr_io_advance(hr_io_part **parts, size_t *count, size_t size) {
    for (; *count > 0 && (*parts)->iov_len <= size; ++*parts, --*count) size -= (*parts)->iov_len;
    if (*count > 0) **parts = (hr_io_part){(char *)(*parts)->iov_base + size, (*parts)->iov_len - size};
    return *count > 0;
}

hr_status hr_file_read_parts(int descriptor, const char *path, uint64_t offset, hr_io_part *parts, size_t count) {
    for (size_t got = 0; hr_io_advance(&parts, &count, got); offset += got) {
        ssize_t result = preadv(descriptor, parts, (int)count, (off_t)offset);

        if (result < 0 && errno != EINTR) return hr_fail_on_path(path, "read it");
        if (result == 0) {
            return hr_fail(HR_BAD_FILE, "%s: it was truncated while being read, and has no byte %" PRIu64, path,
                           offset);
        }
        got = result < 0 ? 0 : (size_t)result;
    }
    return HR_OK;
}

static int reopen(int descriptor, int flags) { return open_for_reading(hr_path_of(descriptor).text, flags); }

int hr_file_reopen_direct(int descriptor) { return reopen(descriptor, O_DIRECT); }

bool hr_file_is_direct(int descriptor) {
    int flags = fcntl(descriptor, F_GETFL);

    return flags >= 0 && (flags & O_DIRECT) != 0;
}

int hr_file_reopen_exact(int descriptor) {
    int second = reopen(descriptor, 0);

    if (second >= 0) posix_fadvise(second, 0, 0, POSIX_FADV_RANDOM);
    return second;
}

bool hr_file_read_direct(int descriptor, uint64_t offset, void *to, size_t size, size_t needed) {
    for (size_t got = 0; got < needed;) {
        hr_io_part rest = {.iov_base = (char *)to + got, .iov_len = size - got};
        ssize_t result = preadv(descriptor, &rest, 1, (off_t)(offset + got));

        if (result > 0) {
            got += (size_t)result;
        } else if (result == 0 || errno != EINTR) {
            return false;
        }
    }
    return true;
}

hr_storage hr_file_storage(int descriptor) {
    switch (file_system_of(descriptor)) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC: return HR_STORAGE_MEMORY;
    case OVERLAYFS_SUPER_MAGIC: /* a mapping of it is one of the layer below */
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC: return HR_STORAGE_DISK;
    default: return HR_STORAGE_OTHER;
    }
}

/* mincore() tells a user who does not own the file that all is cached, but its "no" is always true. */
static bool known_absent(int descriptor, uint64_t offset) {
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, descriptor, (off_t)hr_round_down(offset, hr_page_size()));
    unsigned char resident = 1;

    if (page == MAP_FAILED) return errno == ENODEV; /* a mount that uses no page cache */
    bool absent = mincore(page, 1, &resident) == 0 && !(resident & 1);
    munmap(page, 1);
    return absent;
}

/* For overlayfs, FUSE and others that have no RWF_NOWAIT: whether a plain read gets by without storage. */
static hr_residence probe_by_reading(int descriptor, const hr_io_part *byte, uint64_t offset) {
    struct rusage before;
    struct rusage after;

    if (getrusage(RUSAGE_THREAD, &before) != 0 || preadv2(descriptor, byte, 1, (off_t)offset, 0) != 1 ||
        getrusage(RUSAGE_THREAD, &after) != 0) {
        return HR_CANNOT_TELL;
    }
    return after.ru_inblock == before.ru_inblock && after.ru_nvcsw == before.ru_nvcsw ? HR_CACHED : HR_NOT_CACHED;
}

static hr_residence probe(int descriptor, uint64_t offset) {
    char byte;
    hr_io_part part = {.iov_base = &byte, .iov_len = 1};
    ssize_t result = preadv2(descriptor, &part, 1, (off_t)offset, RWF_NOWAIT);

    if (result < 0 && errno == EOPNOTSUPP) return probe_by_reading(descriptor, &part, offset);
    return result == 1 ? HR_CACHED : result < 0 && errno == EAGAIN ? HR_NOT_CACHED : HR_CANNOT_TELL;
}

bool hr_file_has_cached(int descriptor, uint64_t offset) { return probe(descriptor, offset) == HR_CACHED; }

hr_residence hr_file_residence(int descriptor, uint64_t offset, size_t size) {
    /* Not the ends: their pages are shared with the neighbouring ranges, which may just have been evicted. */
    const uint64_t samples[] = {offset + size / 2, offset + size / 8, offset + size / 8 * 7};

    /* The probes below start a read, and find the page if that ends at once, as it does for a hole. */
    if (known_absent(descriptor, samples[0])) return HR_NOT_CACHED;
    for (size_t i = 0; i < HR_COUNT(samples); i++) {
        hr_residence found = probe(descriptor, samples[i]);

        if (found != HR_CACHED) return found;
    }
    return HR_CACHED;
}

void hr_file_prefetch(int descriptor, uint64_t offset, size_t size) {
    /* A huge page is what one page of page table maps. With pages of 64 KiB, each fault would read 512 MiB or more. */
    if (hr_page_size() / sizeof(uint64_t) * hr_page_size() != HR_HUGE_PAGE) return;
    for (uint64_t at = hr_round_down(offset, HR_HUGE_PAGE); at < offset + size; at += HR_HUGE_PAGE) {
        void *mapping = mmap(NULL, HR_HUGE_PAGE, PROT_READ, MAP_SHARED, descriptor, (off_t)at);

        if (mapping == MAP_FAILED) return;
        /* Or the fault would read the next huge page too, which is another thread's. */
        madvise(mapping, HR_HUGE_PAGE, MADV_RANDOM);
        /* Unlike touching the page, this cannot raise a signal if the file has shrunk. */
        bool fetched = madvise(mapping, HR_HUGE_PAGE, MADV_HUGEPAGE) == 0 && madvise(mapping, 1, POPULATE_READ) == 0;
        munmap(mapping, HR_HUGE_PAGE);
        if (!fetched) return;
    }
}

void hr_file_request(int descriptor, uint64_t offset, size_t size) {
    const size_t step = 128 * HR_KIB; /* the kernel cuts a request to its window for read-ahead */

    for (size_t at = 0; at < size; at += step)
        posix_fadvise(descriptor, (off_t)(offset + at), (off_t)hr_min(step, size - at), POSIX_FADV_WILLNEED);
}

void hr_file_evict(int descriptor, uint64_t offset, uint64_t size) {
    uint64_t first = hr_round_down(offset, hr_page_size());

    posix_fadvise(descriptor, (off_t)first, (off_t)(hr_round_up(offset + size, hr_page_size()) - first),
                  POSIX_FADV_DONTNEED);
}
