/* A file on its way into a cache. Nothing touches the disk before the first write, and it has no name until it is
 * published. A cache that is full or read-only only makes the calls return false. Thread-safe. */
#ifndef HR_SOURCE_HTTP_BLOB_H
#define HR_SOURCE_HTTP_BLOB_H

#include "base/os_output.h"
#include "source/source.h"

typedef struct hr_blob {
    const char *path; /* borrowed, like the next two: of its folder, or NULL if there is no cache */
    const char *name;
    hr_bytes head;
    uint64_t size;

    hr_mutex lock; /* over what follows */
    hr_condition idle;
    size_t users; /* of the draft */
    bool begun;
    bool failed;
    bool closing;
    hr_output_folder folder;
    hr_draft draft;
    hr_source *published; /* owned */
} hr_blob;

/* `head` is the file's start, which need not be written. */
void hr_blob_init(hr_blob *blob, const char *folder, const char *name, uint64_t size, hr_bytes head);
void hr_blob_free(hr_blob *blob);

/* After one failure, all later writes fail. What was written before can still be read. */
bool hr_blob_write(hr_blob *blob, uint64_t offset, const void *data, size_t size);
hr_status hr_blob_read(hr_blob *blob, uint64_t offset, void *to, size_t size);

/* Once all of it is written: stores it, and gives it its name in one step. */
bool hr_blob_publish(hr_blob *blob);

#endif
