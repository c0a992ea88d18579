/* Where a checkpoint's bytes are: in a file, in memory, or behind a function of yours. A source is one version of
 * those bytes. Give sources to hr_checkpoint_open_sources(). Every function here is thread-safe. */
#ifndef HEADRACE_SOURCE_H
#define HEADRACE_SOURCE_H

#include "headrace/status.h"

HR_BEGIN_DECLS

typedef struct hr_source hr_source;

/** Opens a regular file. Blocks. Failure: HR_NOT_FOUND or HR_IO_ERROR. */
HR_API hr_status hr_source_from_file(const char *path, hr_source **out);

/** Ownership: `data` is borrowed, and is read until the source closes. `name` stands for it in messages, and is
 *  copied. Does not block. */
HR_API hr_status hr_source_from_memory(const char *name, const void *data, size_t size, hr_source **out);

/** Bytes that you fetch, decrypt or unpack yourself. */
typedef struct hr_source_callbacks {
    size_t struct_size;
    const char *name; /**< Stands for the source in messages. It is copied. */
    uint64_t size;
    void *user;
    /** Fills all `size` bytes of `to`, which is host memory, from `offset`. The range is never empty and lies within
     *  the source. Many threads call it at once. Any status but HR_OK fails the call that needed the bytes, with that
     *  status. Return HR_BAD_FILE if the bytes are no longer those of the version that you first gave. */
    hr_status (*read)(void *user, uint64_t offset, void *to, size_t size);
    /** Optional. Called once, after the last read, when the source closes. */
    void (*close)(void *user);
} hr_source_callbacks;

/** Failure: `close` is not called. Does not block. */
HR_API hr_status hr_source_from_callbacks(const hr_source_callbacks *callbacks, hr_source **out);

/** Only for a source that no checkpoint has taken. Accepts NULL. */
HR_API void hr_source_close(hr_source *source);

HR_END_DECLS

#endif
