/* A source behind the caller's functions. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/sized.h"
#include "source/source.h"

typedef struct callback_source {
    hr_source source;
    hr_source_callbacks callbacks;
} callback_source;

static hr_status call(const hr_source *source, uint64_t offset, void *to, size_t size) {
    const hr_source_callbacks *callbacks = &((const callback_source *)source)->callbacks;
    hr_status status = callbacks->read(callbacks->user, offset, to, size);

    if (status == HR_OK) return HR_OK;
    return hr_fail(status, "%s: its read function gave %s for %zu bytes from offset %" PRIu64, source->name,
                   hr_status_name(status), size, offset);
}

/* A call may be a request to a server, so small tensors share one by way of a buffer. */
static hr_status read_parts(const hr_reader *reader, uint64_t offset, hr_io_part *parts, size_t count) {
    size_t size = hr_io_size(parts, count);

    if (size == 0) return HR_OK;
    if (count == 1) return call(reader->source, offset, parts->iov_base, size);

    char *all = malloc(size);
    hr_status status = all ? call(reader->source, offset, all, size) : hr_fail_memory(reader->source->name);
    for (size_t i = 0, at = 0; i < count && status == HR_OK; at += parts[i++].iov_len) {
        memcpy(parts[i].iov_base, all + at, parts[i].iov_len);
    }
    free(all);
    return status;
}

static void close_callbacks(hr_source *source) {
    const hr_source_callbacks *callbacks = &((const callback_source *)source)->callbacks;

    if (callbacks->close) HR_QUIETLY(callbacks->close(callbacks->user));
}

hr_status hr_source_from_callbacks(const hr_source_callbacks *callbacks, hr_source **out) {
    static const hr_source_kind kind = {.read = read_parts, .close = close_callbacks};
    hr_source_callbacks ours;

    if (out) *out = NULL;
    if (!callbacks || !out) return hr_fail_null(!callbacks ? "callbacks" : "out");
    HR_TRY(hr_sized_read(callbacks, "hr_source_callbacks", &ours, sizeof ours));
    if (!ours.name || !ours.read) {
        return hr_fail_null(!ours.name ? "hr_source_callbacks.name" : "hr_source_callbacks.read");
    }
    if (ours.size > INT64_MAX) return hr_fail(HR_INVALID_ARGUMENT, "%s: its size overflows 63 bits", ours.name);
    HR_TRY(hr_source_create(&kind, sizeof(callback_source), ours.name, NULL, out));
    (*out)->size = ours.size;
    (*out)->traits = (hr_source_traits){.storage = HR_STORAGE_OTHER, .skip_gap = HR_STORAGE_GAP};
    ((callback_source *)*out)->callbacks = ours;
    return HR_OK;
}
