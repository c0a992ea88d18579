/* Writing a file from many threads, and naming it once it is whole, on Linux. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/linux/descriptor.h"
#include "base/os_memory.h"
#include "output.h"

/* MADV_POPULATE_WRITE, which headers from before Linux 5.14 lack. */
enum { POPULATE_WRITE = 23 };

/* The system zeroes new pages. This many are still in the CPU's cache when we fill them. */
static const size_t populate_step = 256 * HR_KIB;
static const size_t smallest_mapped_file = 8 * HR_MIB;

static hr_status fail(const hr_draft *draft, const char *action) {
    return hr_output_fail(draft->folder, draft->target, action);
}

static hr_status create_file(hr_draft *draft, mode_t mode) {
    const int named = O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC;
    int folder = draft->folder->descriptor;

    if (draft->folder->no_rename) {
        draft->descriptor = openat(folder, draft->target, named, mode);
        draft->exposed = draft->descriptor >= 0;
        return draft->exposed ? HR_OK : fail(draft, "create it");
    }
    draft->descriptor = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
    /* Without /proc, a file with no name could never get one. */
    if (draft->descriptor >= 0 && access(hr_path_of(draft->descriptor).text, F_OK) == 0) return HR_OK;
    hr_file_close(draft->descriptor);

    hr_name_draft(draft->hidden, sizeof draft->hidden);
    draft->descriptor = openat(folder, draft->hidden, named, mode);
    if (draft->descriptor >= 0) return HR_OK;
    draft->hidden[0] = '\0';
    return fail(draft, "create it");
}

/* Passing the limit would raise SIGXFSZ, which ends the process. */
static hr_status check_size_limit(const hr_draft *draft) {
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || draft->size <= limit.rlim_cur) return HR_OK;
    return hr_fail(HR_IO_ERROR, "%s: its %" PRIu64 " bytes are over the process's file size limit of %" PRIu64,
                   hr_output_path(draft->folder, draft->target).text, draft->size, (uint64_t)limit.rlim_cur);
}

/* A file system in memory that has no limit counts no blocks. */
static hr_status check_room(const hr_draft *draft) {
    struct statfs facts;

    if (fstatfs(draft->descriptor, &facts) != 0 || facts.f_blocks == 0) return HR_OK;
    if (draft->size / (uint64_t)facts.f_bsize <= facts.f_bavail) return HR_OK;
    errno = ENOSPC;
    return fail(draft, "write it");
}

/* A disk then refuses at once what it has no room for, and lays the file out in order however the threads arrive. In
 * memory it would allocate every page on this one thread. */
static hr_status reserve(const hr_draft *draft) {
    if (draft->in_memory) return check_room(draft);
    if (fallocate(draft->descriptor, 0, 0, (off_t)draft->size) == 0) return HR_OK;
    return errno == ENOSPC || errno == EDQUOT || errno == EFBIG ? fail(draft, "write it") : HR_OK;
}

/* Only in memory: elsewhere writeback protects pages again, and the next fault on a full disk raises SIGBUS. */
static void map(hr_draft *draft) {
    if (!draft->in_memory || draft->size < smallest_mapped_file) return;
    if (ftruncate(draft->descriptor, (off_t)draft->size) != 0) return;
    void *mapping = mmap(NULL, draft->size, PROT_READ | PROT_WRITE, MAP_SHARED, draft->descriptor, 0);
    if (mapping == MAP_FAILED) return;
    (void)madvise(mapping, draft->size, MADV_DONTFORK);
    draft->mapping = mapping;
}

static void unmap(hr_draft *draft) {
    if (draft->mapping) (void)munmap(draft->mapping, draft->size);
    draft->mapping = NULL;
}

hr_status hr_draft_create(hr_output_folder *folder, const char *target, uint64_t size, const hr_access *access,
                          hr_draft *out) {
    *out = (hr_draft){.folder = folder, .target = target, .descriptor = -1, .size = size};
    HR_TRY(check_size_limit(out));
    HR_TRY(create_file(out, access->known ? 0600 : 0666));
    if (access->known && !hr_access_apply(access, out->descriptor)) return fail(out, "keep its permissions");
    out->in_memory = hr_file_storage(out->descriptor) == HR_STORAGE_MEMORY;
    /* It grows as it is written, so one that is cut off under its final name is seen to be truncated. */
    out->in_order = folder->in_order;
    if (out->in_order) return HR_OK;
    map(out);
    return reserve(out);
}

static hr_status fail_to_write(const hr_draft *draft) {
    if (errno == EINVAL || errno == ESPIPE || errno == EOPNOTSUPP || errno == ENOSYS || errno == EPERM) {
        draft->folder->in_order = true;
    }
    return fail(draft, "write it");
}

static hr_status write_parts(const hr_draft *draft, uint64_t offset, hr_io_part *parts, size_t count) {
    for (size_t put = 0; hr_io_advance(&parts, &count, put); offset += put) {
        ssize_t result = draft->in_order ? writev(draft->descriptor, parts, (int)count)
                                         : pwritev(draft->descriptor, parts, (int)count, (off_t)offset);

        if (result == 0) errno = ENOSPC;
        if (result <= 0 && errno != EINTR) return fail_to_write(draft);
        put = result < 0 ? 0 : (size_t)result;
    }
    return HR_OK;
}

/* False if the pages cannot be had. Asking for them first makes that a result, where a store would raise SIGBUS. */
static bool copy_to_mapping(const hr_draft *draft, uint64_t offset, size_t size, const hr_io_part *parts) {
    uint64_t first = hr_round_down(offset, hr_page_size());
    uint64_t end = offset + size;
    uint64_t ready = first;
    size_t taken = 0;

    while (offset < end) {
        if (offset >= ready) {
            size_t step = hr_min(populate_step, end - ready);

            if (madvise(draft->mapping + ready, step, POPULATE_WRITE) != 0) break;
            ready += step;
        }
        for (; taken == parts->iov_len; parts++) taken = 0;
        size_t piece = hr_min(parts->iov_len - taken, ready - offset);
        memcpy(draft->mapping + offset, (const char *)parts->iov_base + taken, piece);
        offset += piece;
        taken += piece;
    }
    /* The pages stay in the file, and stop counting as the process's memory. */
    (void)madvise(draft->mapping + first, end - first, MADV_DONTNEED);
    return offset == end;
}

/* The write call is twice as fast as a mapping but holds the file's lock, so one thread uses it and the others map. */
hr_status hr_draft_write(hr_draft *draft, uint64_t offset, hr_io_part *parts, size_t count) {
    size_t size = hr_io_size(parts, count);
    bool busy = atomic_exchange(&draft->writing, true);

    if (busy && draft->mapping && copy_to_mapping(draft, offset, size, parts)) return HR_OK;
    hr_status status = write_parts(draft, offset, parts, count);
    if (!busy) draft->writing = false;

    /* The disk starts now, so that the sync, which cannot be cancelled, has little left to do. */
    if (status == HR_OK && !draft->in_memory && size >= HR_MIB) {
        (void)sync_file_range(draft->descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    }
    return status;
}

hr_status hr_draft_sync(hr_draft *draft) {
    unmap(draft);
    while (fsync(draft->descriptor) != 0) {
        if (errno == EINVAL) break; /* the file system has no such thing */
        if (errno != EINTR) return fail(draft, "sync it");
    }
    return HR_OK;
}

hr_status hr_draft_close(hr_draft *draft) {
    int descriptor = draft->descriptor;

    if (descriptor < 0) return HR_OK;
    if (!draft->hidden[0] && !draft->exposed) {
        hr_name_draft(draft->hidden, sizeof draft->hidden);
        if (linkat(AT_FDCWD, hr_path_of(descriptor).text, draft->folder->descriptor, draft->hidden,
                   AT_SYMLINK_FOLLOW)) {
            draft->hidden[0] = '\0';
            return fail(draft, "create it");
        }
    }
    draft->descriptor = -1;
    /* Some network file systems store the file only now. */
    return close(descriptor) == 0 || errno == EINTR ? HR_OK : fail(draft, "write it");
}

hr_status hr_draft_place(hr_draft *draft, const char *name) {
    int folder = draft->folder->descriptor;

    hr_output_renew_lock(draft->folder);
    HR_TRY(hr_draft_close(draft));
    if (!draft->exposed && renameat(folder, draft->hidden, folder, name) != 0) {
        if (hr_lacks_rename(draft->folder, name)) draft->folder->in_order = draft->folder->no_rename = true;
        return fail(draft, "replace it");
    }
    draft->exposed = false;
    draft->hidden[0] = '\0';
    return HR_OK;
}

void hr_draft_discard(hr_draft *draft) {
    if (!draft->folder) return;
    unmap(draft);
    hr_file_close(draft->descriptor);
    if (draft->hidden[0]) (void)unlinkat(draft->folder->descriptor, draft->hidden, 0);
    if (draft->exposed) (void)unlinkat(draft->folder->descriptor, draft->target, 0);
    draft->folder = NULL;
}
