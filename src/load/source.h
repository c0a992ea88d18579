/* A file that a load reads. It is open only from its first chunk to its last, so thousands of shards need few
 * descriptors, and it must be at both moments what it was when it was validated. */
#ifndef HR_LOAD_SOURCE_H
#define HR_LOAD_SOURCE_H

#include "base/os_file.h"
#include "base/os_mapping.h"
#include "base/os_thread.h"

typedef struct hr_load_source {
    const char *path; /* borrowed; for a caller's descriptor, `label` */
    char label[32];
    int borrowed; /* the caller's descriptor, or -1 */
    hr_file_identity identity;

    hr_mutex lock;
    size_t chunks_left;
    bool is_open;
    hr_storage storage;
    bool spares_cache; /* what is not cached yet is not to be */
    bool cold;         /* on a local disk, to be cached, and not all cached yet */
    int cached;        /* for reads through the page cache; owned unless it is `borrowed` */
    int direct;        /* for reads past it, or -1; owned unless it is `borrowed` */
    hr_mapping mapping;
    bool mapping_tried;
    uint64_t dropped; /* of the mapping, from its start */
} hr_load_source;

/* With a NULL `path` the source is `descriptor`. The caller fills `identity`. */
void hr_load_source_init(hr_load_source *source, const char *path, int descriptor);
void hr_load_source_destroy(hr_load_source *source);

/* Fills `identity` from the file as it is now. */
hr_status hr_load_source_identify(hr_load_source *source);

/* Whether the range is in memory already. For a source that is not open. Any fault is left for the load to report. */
bool hr_load_source_is_resident(hr_load_source *source, uint64_t offset, uint64_t size);

/* Round the reading of each of its `chunks_left` chunks. Thread-safe. */
hr_status hr_load_source_begin_chunk(hr_load_source *source, bool spare_cache);
hr_status hr_load_source_end_chunk(hr_load_source *source);

/* Between those two: the whole file, mapped, or NULL. The chunk spans `extent` bytes from `offset`. Thread-safe. */
const hr_mapping *hr_load_source_map(hr_load_source *source, uint64_t offset, uint64_t extent);

#endif
