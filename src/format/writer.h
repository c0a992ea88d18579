/* The text of a safetensors header and of a shard index, as their reference writers lay it out. */
#ifndef HR_FORMAT_WRITER_H
#define HR_FORMAT_WRITER_H

#include "headrace/save.h"

/* A zeroed one is empty. Free `data` with free(). */
typedef struct hr_document {
    char *data;
    size_t size;
    size_t capacity;
    bool failed; /* memory ran out */
} hr_document;

typedef struct hr_written_tensor {
    hr_text name;
    const hr_named_tensor *given;
    uint64_t size;
    size_t shard;
    uint64_t offset; /* from the end of the header */
} hr_written_tensor;

typedef struct hr_written_pair {
    hr_text key;
    hr_text value;
} hr_written_pair;

/* All that is to be written, checked. It borrows the caller's names and shapes. A zeroed one is empty. */
typedef struct hr_contents {
    hr_written_tensor *tensors; /* at first in the caller's order */
    size_t count;
    uint64_t bytes;
    hr_written_pair *metadata; /* sorted */
    size_t metadata_count;
    bool has_metadata;
} hr_contents;

/* Refuses whatever would give a file that cannot be read. Free `out` whatever this returns. */
hr_status hr_contents_gather(const hr_named_tensor *tensors, size_t count, const hr_save_options *options,
                             hr_contents *out);
void hr_contents_free(hr_contents *contents);

/* Gives each tensor its shard, as transformers would, and returns how many there are: at least 1. */
size_t hr_contents_split(hr_contents *contents, uint64_t max_shard_size);

/* Sorts the tensors by shard and then as they lie in the file, and gives each its offset. */
void hr_contents_arrange(hr_contents *contents);

/* All of a file that comes before its data, for `count` arranged tensors from `first`. */
hr_status hr_write_header(const hr_contents *contents, size_t first, size_t count, hr_document *out);

typedef struct hr_file_name {
    char text[256];
} hr_file_name;

/* `shards` has the name of each shard. */
hr_status hr_write_index(const hr_contents *contents, const hr_file_name *shards, hr_document *out);

#endif
