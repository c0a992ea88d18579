/* The operating system's files and folders. Failures name the path.
 * A descriptor is one that this layer gave, or a caller's own from the C runtime. */
#ifndef HR_BASE_OS_FILE_H
#define HR_BASE_OS_FILE_H

#include "headrace/status.h"

typedef enum hr_path_kind {
    HR_PATH_ABSENT,
    HR_PATH_BROKEN_LINK,
    HR_PATH_FILE,
    HR_PATH_FOLDER,
    HR_PATH_SPECIAL,
} hr_path_kind;

/* Enough to notice that a file was replaced or written to. */
typedef struct hr_file_identity {
    uint64_t volume;
    uint64_t node;
    uint64_t size;
    int64_t modified_seconds;
    int64_t modified_nanoseconds;
    uint64_t touched; /* the time of the last change of any kind, which no program can set back */
    uint64_t links;
    uint64_t mode;
    uint64_t owners;
} hr_file_identity;

#ifdef _WIN32
typedef struct hr_io_part {
    void *iov_base;
    size_t iov_len;
} hr_io_part;
#else
#include <sys/uio.h>
typedef struct iovec hr_io_part;
#endif

static inline size_t hr_io_size(const hr_io_part *parts, size_t count) {
    size_t size = 0;

    for (size_t i = 0; i < count; i++) size += parts[i].iov_len;
    return size;
}

/* Follows links. Fails only where it cannot tell, as without permission. */
hr_status hr_path_examine(const char *path, hr_path_kind *out);

/* `path` joined to the working folder unless it is absolute, with links left alone. Free it with free(). */
hr_status hr_path_absolute(const char *path, char **out);

/* Calls `visit` with the name of each entry but "." and "..", in no set order, until it fails. */
typedef hr_status hr_name_visitor(void *context, const char *name);
hr_status hr_folder_list(const char *path, hr_name_visitor *visit, void *context);

/* Opens a regular file for reading. Anything else is refused, and a pipe does not block. */
hr_status hr_file_open(const char *path, int *descriptor, hr_file_identity *identity);

/* Refuses anything but a regular file. */
hr_status hr_file_identify(int descriptor, const char *path, hr_file_identity *identity);

/* A number that changes when the open file gets another path or loses its own; 0 if the system will not say. */
uint64_t hr_file_place(int descriptor);

/* Whether its file system may give a file another `node` once nobody has it open, as FUSE does. */
bool hr_file_may_be_renumbered(int descriptor);

/* A watch sees this machine's writes to a file, through any name or descriptor. It is 0 where none can be had. */
typedef int hr_watch;
hr_watch hr_watch_begin(int descriptor);
void hr_watch_end(hr_watch watch);

/* False after a write. It may also be once the last of several links has gone, or if we may no longer read the file. */
bool hr_watch_stands(hr_watch watch, int descriptor);

/* Whether its file system is known to have no writer but this machine. */
bool hr_file_is_local(int descriptor);

/* Whether the file can still be replaced and removed while it is open. */
bool hr_file_may_be_held(int descriptor);

/* How many descriptors the process may have. */
size_t hr_descriptor_limit(void);

/* Accepts -1. */
void hr_file_close(int descriptor);

/* Reads exactly `size` bytes, through short reads and signals. An early end of the file is HR_BAD_FILE. */
hr_status hr_file_read(int descriptor, const char *path, uint64_t offset, void *to, size_t size);

/* The same, into up to HR_IO_PARTS places one after another. It uses `parts` up. */
enum { HR_IO_PARTS = 1024 };
hr_status hr_file_read_parts(int descriptor, const char *path, uint64_t offset, hr_io_part *parts, size_t count);

/* Reading past the page cache. Offsets, sizes and addresses must be multiples of HR_DIRECT_ALIGNMENT. */
enum { HR_DIRECT_ALIGNMENT = 4096 };

/* A second descriptor for the same file that bypasses the cache, or -1 where the file system refuses. */
int hr_file_reopen_direct(int descriptor);
bool hr_file_is_direct(int descriptor);

/* A second descriptor that uses the cache but reads only what is asked for, or -1. */
int hr_file_reopen_exact(int descriptor);

/* Reads at least `needed` of `size` bytes. Returns false, with no message, on any failure: file systems that take
 * the flag may still refuse the read, so the caller tries an ordinary read, which reports a real fault. */
bool hr_file_read_direct(int descriptor, uint64_t offset, void *to, size_t size, size_t needed);

typedef enum hr_storage {
    HR_STORAGE_MEMORY, /* as tmpfs */
    HR_STORAGE_DISK,   /* a local file system that we know */
    HR_STORAGE_OTHER,  /* network mounts among them */
} hr_storage;

hr_storage hr_file_storage(int descriptor);

typedef enum hr_residence { HR_CACHED, HR_NOT_CACHED, HR_CANNOT_TELL } hr_residence;

/* Whether a sample of the range's pages is in the page cache. It is right for any user who can read the file, which
 * mincore() is not. */
hr_residence hr_file_residence(int descriptor, uint64_t offset, size_t size);

/* A much cheaper test, for a byte that is expected in the page cache. If it is not there, a read of it may start. */
bool hr_file_has_cached(int descriptor, uint64_t offset);

/* Brings the range into the page cache in huge pages where the system can. That keeps up with the disk where ordinary
 * reads from many threads, which get small pages, fall a fifth short. It goes through a mapping, so it is not for
 * network mounts. It is only a hint: the read that follows reports any fault. */
void hr_file_prefetch(int descriptor, uint64_t offset, size_t size);

/* Likewise a hint, for exactly the range. The read that follows then starts no read-ahead. */
void hr_file_request(int descriptor, uint64_t offset, size_t size);

/* Drops the pages that the range touches from the page cache. */
void hr_file_evict(int descriptor, uint64_t offset, uint64_t size);

#endif
