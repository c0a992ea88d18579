/* A file whose header is about to be read, and what its first bytes say that it is. */
#ifndef HR_FORMAT_SOURCE_H
#define HR_FORMAT_SOURCE_H

#include "base/os_file.h"
#include "format/json.h"

enum { HR_HEAD_SIZE = 256 };

typedef struct hr_source {
    const char *path; /* borrowed */
    int descriptor;
    hr_file_identity identity;
    char head[HR_HEAD_SIZE + 1]; /* the first bytes, then NULs */
    size_t head_size;
    char *text; /* owned: what hr_source_read_json() read */
    size_t text_capacity;
} hr_source;

/* Close `source` whatever this returns. */
hr_status hr_source_open(const char *path, hr_source *source);
void hr_source_close(hr_source *source);

/* Whether `path` no longer leads to the file that a source found there. */
hr_status hr_source_is_replaced(const char *path, const hr_file_identity *before, bool *out);

/* Starts a reader on a range of the file, valid until the source closes. A second call must name the same range. */
hr_status hr_source_read_json(hr_source *source, uint64_t offset, size_t size, hr_json_dialect dialect, hr_json *out);

/* The same for a whole file that Python wrote, up to the limit on an index. */
hr_status hr_source_read_document(hr_source *source, hr_json *out);

/* Whether the file starts as a JSON object does. No safetensors file can, as its bytes 4 to 7 are zero. */
bool hr_source_is_json(const hr_source *source);

/* Whether it starts as GGUF does. No safetensors file can, as that would put its header over the limit. */
bool hr_source_is_gguf(const hr_source *source);

/* Fails, for a file that should be of `format` and is not. It says what the file is instead, if it can tell. */
hr_status hr_source_refuse_as(const hr_source *source, const char *format);

/* Fails if the file is one of the things that people get in place of a checkpoint, and says which. A valid length
 * of a header can look like one of these, so ask only once the file has proved to be no safetensors file. */
hr_status hr_source_refuse_foreign(const hr_source *source);

#endif
