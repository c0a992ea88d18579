/* A load's use of one source. Its reader is open only from its first chunk to its last. */
#ifndef HR_LOAD_SOURCE_H
#define HR_LOAD_SOURCE_H

#include "source/source.h"

typedef struct hr_load_source {
    hr_source *source;
    bool owned;
    hr_mutex lock;
    size_t chunks_left;
    hr_reader reader;
    bool cold; /* on a local disk, to be cached, and not all cached yet */
} hr_load_source;

void hr_load_source_init(hr_load_source *self, hr_source *source, bool owned);
void hr_load_source_destroy(hr_load_source *self);

/* Round the reading of each of its `chunks_left` chunks. Thread-safe. */
hr_status hr_load_source_begin_chunk(hr_load_source *self, bool spare_cache);
hr_status hr_load_source_end_chunk(hr_load_source *self);

#endif
