/* A shard index: which file holds each tensor. */
#ifndef HR_FORMAT_INDEX_H
#define HR_FORMAT_INDEX_H

#include "format/builder.h"

typedef struct hr_index_entry {
    hr_text tensor;
    hr_text file;
    uint32_t shard; /* the place of that file among the shards */
    bool found;     /* in that shard */
} hr_index_entry;

/* A zeroed one is empty. */
typedef struct hr_index {
    const char *path;   /* borrowed */
    hr_arena arena;     /* owns every string */
    hr_list placements; /* of hr_index_entry */
    hr_names names;     /* of the placements */
    hr_list shards;     /* of hr_text: each file once, relative to the index's folder, sorted */
} hr_index;

/* The header may close afterwards. Free `index` whatever these return. */
hr_status hr_index_read(hr_header *header, hr_index *index);
hr_status hr_index_open(hr_store *store, const char *path, hr_index *index);
void hr_index_free(hr_index *index);

/* Adds every shard to an empty catalogue, with each tensor taken from where the index places it. */
hr_status hr_index_read_shards(hr_index *index, hr_checkpoint *checkpoint);

#endif
