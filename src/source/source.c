/* What all kinds of source share. */
#include "source/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

hr_status hr_source_create(const hr_source_kind *kind, size_t size, const char *name, const char *address,
                           hr_source **out) {
    size_t name_size = strlen(name) + 1;
    size_t address_size = address ? strlen(address) + 1 : 0;
    hr_source *source = *out = calloc(1, size + name_size + address_size);

    if (!source) return hr_fail_memory(name);
    char *texts = (char *)source + size;
    source->kind = kind;
    source->name = memcpy(texts, name, name_size);
    source->address = address ? memcpy(texts + name_size, address, address_size) : source->name;
    source->has_address = address != NULL;
    return HR_OK;
}

void hr_source_close(hr_source *source) {
    if (source && source->kind->close) source->kind->close(source);
    free(source);
}

hr_status hr_source_is_replaced(hr_source *source, bool *out) {
    *out = false;
    return source->kind->is_replaced ? source->kind->is_replaced(source, out) : HR_OK;
}

hr_status hr_reader_open(hr_source *source, bool spare_cache, hr_reader *reader) {
    *reader = (hr_reader){.source = source, .cached = -1, .direct = -1};
    hr_mutex_init(&reader->mapping_lock);

    hr_status status = source->kind->open_reader ? source->kind->open_reader(reader, spare_cache) : HR_OK;
    if (status != HR_OK) hr_reader_close(reader);
    return status;
}

void hr_reader_close(hr_reader *reader) {
    if (!reader->source) return;
    if (reader->source->kind->close_reader) reader->source->kind->close_reader(reader);
    hr_mutex_destroy(&reader->mapping_lock);
    reader->source = NULL;
}

hr_status hr_reader_read(const hr_reader *reader, uint64_t offset, void *to, size_t size) {
    hr_io_part part = {.iov_base = to, .iov_len = size};

    return size > 0 ? hr_reader_read_parts(reader, offset, &part, 1) : HR_OK;
}

hr_status hr_reader_read_parts(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count) {
    return reader->source->kind->read(reader, offset, parts, count);
}

hr_status hr_reader_check(const hr_reader *reader) {
    return reader->source->kind->check ? reader->source->kind->check(reader) : HR_OK;
}

hr_status hr_source_read(hr_source *source, uint64_t offset, void *to, size_t size) {
    hr_reader reader;

    HR_TRY(hr_reader_open(source, false, &reader));
    hr_status status = hr_reader_read(&reader, offset, to, size);
    if (status == HR_OK) status = hr_reader_check(&reader);
    hr_reader_close(&reader);
    return status;
}

void hr_reader_announce(const hr_reader *reader, uint64_t begin, uint64_t end) {
    if (reader->source->kind->announce) reader->source->kind->announce(reader, begin, end);
}

hr_status hr_source_settle(hr_source *source, hr_stop stop) {
    hr_reader reader;

    if (!source->kind->settle) return HR_OK;
    HR_TRY(hr_reader_open(source, false, &reader));
    reader.stop = stop;
    hr_status status = source->kind->settle(&reader);
    hr_reader_close(&reader);
    return status;
}

hr_status hr_stop_check(hr_stop stop, const char *name) {
    return !stop.keep_going || stop.keep_going(stop.user) ? HR_OK : hr_fail(HR_CANCELLED, "%s: cancelled", name);
}
