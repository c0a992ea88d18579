/* Where bytes are. A source is one version of them: it is opened once, and closed by its one owner. It is read through
 * readers, of which it may have many at once. Everything here is thread-safe but the calls that open and close. */
#ifndef HR_SOURCE_SOURCE_H
#define HR_SOURCE_SOURCE_H

#include "base/os_mapping.h"
#include "base/os_thread.h"
#include "headrace/source.h"

/* The `skip_gap` of a disk, and of any storage that tells us no better. */
enum { HR_STORAGE_GAP = 128 * 1024 };

typedef struct hr_source_traits {
    hr_storage storage;
    bool only_direct; /* every read passes the page cache by, as on a caller's O_DIRECT descriptor */
    size_t best_read; /* the least bytes that a read should ask for, or 0 if it has no wish */
    size_t depth;     /* how many reads are worth having under way, or 0 if it has no wish */
    size_t skip_gap;  /* the widest gap that costs less to read than to skip, where it is not cached */
    /* Not 0 if it is on a server, where one request can serve a thread's consecutive reads: the most bytes worth
     * announcing. `depth` is then a limit too. */
    size_t longest_request;
} hr_source_traits;

/* How a wait for a server learns that its bytes are no longer wanted. A zeroed one never stops. */
typedef struct hr_stop {
    bool (*keep_going)(void *user);
    void *user;
} hr_stop;

/* Failure: HR_CANCELLED. */
hr_status hr_stop_check(hr_stop stop, const char *name);

/* One user's way to a source, such as a load's. A zeroed one is closed. It may hold descriptors of its own, so among
 * many sources keep open only the readers that are in use. */
typedef struct hr_reader {
    hr_source *source; /* borrowed; NULL if it is closed */
    bool spares_cache; /* what is not in the page cache yet is not to be */
    hr_stop stop;      /* its user may set this once it is open */

    /* Of a file. */
    int cached; /* for reads through the page cache, or -1 */
    int direct; /* for reads past it, or -1 */
    hr_mutex mapping_lock;
    hr_mapping mapping;
    bool mapping_tried;
    uint64_t dropped; /* of the mapping, from its start */
} hr_reader;

/* What a kind of source does. All but `read` are optional. */
typedef struct hr_source_kind {
    hr_status (*open_reader)(hr_reader *reader, bool spare_cache);
    void (*close_reader)(hr_reader *reader); /* also after `open_reader` has failed */
    hr_status (*read)(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count);
    /* Absent where `read` itself fails rather than give bytes of another version. */
    hr_status (*check)(const hr_reader *reader);
    void (*announce)(const hr_reader *reader, uint64_t begin, uint64_t end);
    hr_status (*settle)(const hr_reader *reader);
    hr_status (*is_replaced)(hr_source *source, bool *out);
    void (*close)(hr_source *source); /* frees what it holds, and not the source */
} hr_source_kind;

/* The start of each kind's own struct. These fields never change. */
struct hr_source {
    const hr_source_kind *kind;
    const char *name;    /* for messages: as the caller spelled it */
    const char *address; /* where it is from any working folder; else the same as `name` */
    bool has_address;    /* so its neighbours, such as shards, can be found by their names */
    uint64_t size;
    char version[104]; /* hr_file_info's `stamp` */
    hr_source_traits traits;
};

/* For a kind: a zeroed struct of `size` bytes that starts with an hr_source, with copies of the two texts. `address`
 * may be NULL. */
hr_status hr_source_create(const hr_source_kind *kind, size_t size, const char *name, const char *address,
                           hr_source **out);

/* The descriptor is borrowed until the source closes, and its position and flags stay as they are. */
hr_status hr_source_from_descriptor(int descriptor, hr_source **out);

/* Whether its address now leads to another version, or to nothing. The source itself may still be good. */
hr_status hr_source_is_replaced(hr_source *source, bool *out);

/* For a source that has no reader at hand. Any fault is left for a read to report, and the message stays. */
bool hr_source_is_resident(hr_source *source, uint64_t offset, uint64_t size);
void hr_source_evict(hr_source *source, uint64_t offset, uint64_t size);

/* Fails if the source is no longer the version that was opened. After a failure `reader` is closed. */
hr_status hr_reader_open(hr_source *source, bool spare_cache, hr_reader *reader);
void hr_reader_close(hr_reader *reader);

/* These read exactly the bytes asked for, which must lie within the source. The second fills up to HR_IO_PARTS places
 * one after another, and uses `parts` up. */
hr_status hr_reader_read(const hr_reader *reader, uint64_t offset, void *to, size_t size);
hr_status hr_reader_read_parts(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count);

/* Fails unless all that was read before this call is of the version that was opened. Nobody may be given bytes that
 * it has not vouched for. For a file it costs one fstat(). */
hr_status hr_reader_check(const hr_reader *reader);

/* One checked read, through a reader of its own. */
hr_status hr_source_read(hr_source *source, uint64_t offset, void *to, size_t size);

/* A hint that this thread's next reads go through the range in order. */
void hr_reader_announce(const hr_reader *reader, uint64_t begin, uint64_t end);

/* For the end of a load: fails if the source has a hash, has been read whole, and does not match. */
hr_status hr_source_settle(hr_source *source, hr_stop stop);

/* The page cache, as os_file.h has it. A source in memory is always cached, and any other that is no file never is. */
hr_residence hr_reader_residence(const hr_reader *reader, uint64_t offset, size_t size);
bool hr_reader_has_cached(const hr_reader *reader, uint64_t offset);
void hr_reader_prefetch(const hr_reader *reader, uint64_t offset, size_t size);
void hr_reader_request(const hr_reader *reader, uint64_t offset, size_t size);
void hr_reader_evict(const hr_reader *reader, uint64_t offset, uint64_t size);
bool hr_reader_read_direct(const hr_reader *reader, uint64_t offset, void *to, size_t size, size_t needed);

/* The whole file, mapped, or NULL. The caller is about to read `extent` bytes from `offset`, and pages far behind that
 * leave the resident set. */
const hr_mapping *hr_reader_map(hr_reader *reader, uint64_t offset, uint64_t extent);

#endif
