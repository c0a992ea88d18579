/* A source whose header is being read, and what its first bytes say that it is. */
#ifndef HR_FORMAT_HEADER_H
#define HR_FORMAT_HEADER_H

#include "format/json.h"
#include "source/source.h"

typedef struct hr_store hr_store;

enum { HR_HEAD_SIZE = 256 };

typedef struct hr_header {
    const char *path;  /* borrowed */
    hr_source *source; /* owned; NULL once it has been taken */
    hr_reader reader;
    uint64_t size;               /* of the whole source */
    char head[HR_HEAD_SIZE + 1]; /* the first bytes, then NULs */
    size_t head_size;
    char *text; /* owned: what hr_header_read_json() read */
    size_t text_capacity;
} hr_header;

/* Close `header` whatever these return. The first takes `source`. */
hr_status hr_header_begin(hr_source *source, hr_header *header);
hr_status hr_header_open(const char *path, hr_header *header);
hr_status hr_header_open_in(hr_store *store, const char *path, hr_header *header); /* NULL for this machine */
void hr_header_close(hr_header *header);

/* Gives the source to the caller, who keeps it open for as long as the header. */
hr_source *hr_header_take_source(hr_header *header);

/* Starts a reader on a range of the file, valid until the header closes. A second call must name the same range. */
hr_status hr_header_read_json(hr_header *header, uint64_t offset, size_t size, hr_json_dialect dialect, hr_json *out);

/* The same for a whole file that Python wrote, up to the limit on an index. */
hr_status hr_header_read_document(hr_header *header, hr_json *out);

/* Whether the file starts as a JSON object does. No safetensors file can, as its bytes 4 to 7 are zero. */
bool hr_header_is_json(const hr_header *header);

/* Fails, for a file that should be of `format` and is not. It says what the file is instead, if it can tell. */
hr_status hr_header_refuse_as(const hr_header *header, const char *format);

/* Fails if the file is one of the things that people get in place of a checkpoint, and says which. A valid length
 * of a header can look like one of these, so ask only once the file has proved to be no safetensors file. */
hr_status hr_header_refuse_foreign(const hr_header *header);

#endif
