/* The page cache, for the readers that have a descriptor. */
#include "base/checked.h"
#include "base/error.h"
#include "source/source.h"

/* Unmapping interrupts every thread, so a mapping's pages are dropped in large steps, behind the chunks that other
 * threads are likely to be reading. Each drop sweeps some earlier steps again, for what a straggler has brought back.
 */
enum { DROP_STEP = 32 * HR_MIB, CHUNKS_BEHIND = 16, SWEEP = 16 * DROP_STEP };

hr_residence hr_reader_residence(const hr_reader *reader, uint64_t offset, size_t size) {
    if (reader->source->traits.storage == HR_STORAGE_MEMORY) return HR_CACHED;
    return reader->cached >= 0 ? hr_file_residence(reader->cached, offset, size) : HR_NOT_CACHED;
}

bool hr_reader_has_cached(const hr_reader *reader, uint64_t offset) {
    if (reader->source->traits.storage == HR_STORAGE_MEMORY) return true;
    return reader->cached >= 0 && hr_file_has_cached(reader->cached, offset);
}

void hr_reader_prefetch(const hr_reader *reader, uint64_t offset, size_t size) {
    if (reader->cached >= 0) hr_file_prefetch(reader->cached, offset, size);
}

void hr_reader_request(const hr_reader *reader, uint64_t offset, size_t size) {
    if (reader->cached >= 0) hr_file_request(reader->cached, offset, size);
}

void hr_reader_evict(const hr_reader *reader, uint64_t offset, uint64_t size) {
    if (reader->cached >= 0) hr_file_evict(reader->cached, offset, size);
}

bool hr_reader_read_direct(const hr_reader *reader, uint64_t offset, void *to, size_t size, size_t needed) {
    return reader->direct >= 0 && hr_file_read_direct(reader->direct, offset, to, size, needed);
}

const hr_mapping *hr_reader_map(hr_reader *reader, uint64_t offset, uint64_t extent) {
    uint64_t end = hr_round_down(offset - hr_min(offset / CHUNKS_BEHIND, extent) * CHUNKS_BEHIND, DROP_STEP);

    if (reader->cached < 0) return NULL;
    hr_lock(&reader->mapping_lock);
    if (!reader->mapping_tried) (void)hr_mapping_open(reader->cached, reader->source->size, &reader->mapping);
    reader->mapping_tried = true;
    uint64_t begin = reader->dropped - hr_min(reader->dropped, SWEEP);
    bool drops = end > reader->dropped;
    if (drops) reader->dropped = end;
    hr_unlock(&reader->mapping_lock);

    if (!reader->mapping.pages) return NULL;
    if (drops) hr_mapping_drop(&reader->mapping, begin, end - begin);
    return &reader->mapping;
}

static bool open_quietly(hr_source *source, hr_reader *reader) {
    hr_status status;

    HR_QUIETLY(status = hr_reader_open(source, false, reader));
    return status == HR_OK;
}

bool hr_source_is_resident(hr_source *source, uint64_t offset, uint64_t size) {
    hr_reader reader;
    bool resident = open_quietly(source, &reader) && hr_reader_residence(&reader, offset, size) == HR_CACHED;

    hr_reader_close(&reader);
    return resident;
}

void hr_source_evict(hr_source *source, uint64_t offset, uint64_t size) {
    hr_reader reader;

    if (open_quietly(source, &reader)) hr_reader_evict(&reader, offset, size);
    hr_reader_close(&reader);
}
