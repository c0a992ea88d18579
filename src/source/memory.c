/* A source in the caller's memory. */
#include <string.h>

#include "base/error.h"
#include "source/source.h"

typedef struct memory_source {
    hr_source source;
    const char *data; /* borrowed */
} memory_source;

static hr_status read_memory(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count) {
    const char *data = ((const memory_source *)reader->source)->data;

    for (size_t i = 0; i < count; offset += parts[i++].iov_len) {
        memcpy(parts[i].iov_base, data + offset, parts[i].iov_len);
    }
    return HR_OK;
}

hr_status hr_source_from_memory(const char *name, const void *data, size_t size, hr_source **out) {
    static const hr_source_kind kind = {.read = read_memory};

    if (out) *out = NULL;
    if (!name || (!data && size > 0) || !out) return hr_fail_null(!name ? "name" : !out ? "out" : "data");
    HR_TRY(hr_source_create(&kind, sizeof(memory_source), name, NULL, out));
    (*out)->size = size;
    (*out)->traits.storage = HR_STORAGE_MEMORY;
    ((memory_source *)*out)->data = data;
    return HR_OK;
}
