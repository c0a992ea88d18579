#include "load/source.h"

#include <stdio.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"

/* Unmapping interrupts every thread, so a mapping's pages are dropped in large steps, behind the chunks that other
 * threads are likely to be reading. Each drop sweeps some earlier steps again, for what a straggler has brought back.
 */
enum { DROP_STEP = 32 * HR_MIB, CHUNKS_BEHIND = 16, SWEEP = 16 * DROP_STEP };

void hr_load_source_init(hr_load_source *source, const char *path, int descriptor) {
    *source = (hr_load_source){.path = path, .borrowed = path ? -1 : descriptor, .cached = -1, .direct = -1};
    if (!path) {
        (void)snprintf(source->label, sizeof source->label, "descriptor %d", descriptor);
        source->path = source->label;
    }
    hr_mutex_init(&source->lock);
}

static void close_owned(const hr_load_source *source, int *descriptor) {
    if (*descriptor != source->borrowed) hr_file_close(*descriptor);
    *descriptor = -1;
}

static void close_source(hr_load_source *source) {
    hr_mapping_close(&source->mapping);
    close_owned(source, &source->cached);
    close_owned(source, &source->direct);
    source->is_open = false;
}

void hr_load_source_destroy(hr_load_source *source) {
    close_source(source);
    hr_mutex_destroy(&source->lock);
}

static hr_status open_plain(hr_load_source *source, hr_file_identity *identity) {
    if (source->path != source->label) return hr_file_open(source->path, &source->cached, identity);
    source->cached = source->borrowed;
    return hr_file_identify(source->borrowed, source->path, identity);
}

hr_status hr_load_source_identify(hr_load_source *source) {
    hr_status status = open_plain(source, &source->identity);

    close_source(source);
    return status;
}

bool hr_load_source_is_resident(hr_load_source *source, uint64_t offset, uint64_t size) {
    hr_file_identity now;
    hr_message message;

    hr_message_save(&message);
    bool resident = open_plain(source, &now) == HR_OK && (hr_file_storage(source->cached) == HR_STORAGE_MEMORY ||
                                                          hr_file_residence(source->cached, offset, size) == HR_CACHED);
    close_source(source);
    hr_message_restore(&message);
    return resident;
}

static hr_status check_unchanged(const hr_load_source *source, const hr_file_identity *now) {
    if (hr_file_unchanged(&source->identity, now)) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: it was %s after it was validated; open it again", source->path,
                   now->size < source->identity.size ? "truncated" : "replaced or written to");
}

static hr_status open_source(hr_load_source *source, bool spare_cache) {
    hr_file_identity now;

    HR_TRY(open_plain(source, &now));
    HR_TRY(check_unchanged(source, &now));
    bool given_direct = hr_file_is_direct(source->cached);
    hr_storage storage = source->storage = hr_file_storage(source->cached);
    source->spares_cache = given_direct || (spare_cache && storage != HR_STORAGE_MEMORY);
    source->cold = !source->spares_cache && storage == HR_STORAGE_DISK && source->chunks_left > 1 &&
                   hr_file_residence(source->cached, 0, now.size) == HR_NOT_CACHED;
    if (!source->spares_cache) return HR_OK;

    source->direct = given_direct ? source->cached : hr_file_reopen_direct(source->cached);
    /* Read-ahead would cache bytes that no chunk then evicts. The caller's own descriptor is not ours to change. */
    int exact = hr_file_reopen_exact(source->cached);
    if (exact >= 0) {
        close_owned(source, &source->cached);
        source->cached = exact;
    }
    return HR_OK;
}

hr_status hr_load_source_begin_chunk(hr_load_source *source, bool spare_cache) {
    hr_status status = HR_OK;

    hr_lock(&source->lock);
    if (!source->is_open) status = open_source(source, spare_cache);
    source->is_open = true;
    if (status != HR_OK) close_source(source);
    hr_unlock(&source->lock);
    return status;
}

hr_status hr_load_source_end_chunk(hr_load_source *source) {
    hr_status status = HR_OK;
    hr_file_identity now;

    hr_lock(&source->lock);
    if (--source->chunks_left == 0) {
        status = hr_file_identify(source->cached, source->path, &now);
        if (status == HR_OK) status = check_unchanged(source, &now);
        close_source(source);
    }
    hr_unlock(&source->lock);
    return status;
}

const hr_mapping *hr_load_source_map(hr_load_source *source, uint64_t offset, uint64_t extent) {
    uint64_t end = hr_round_down(offset - hr_min(offset / CHUNKS_BEHIND, extent) * CHUNKS_BEHIND, DROP_STEP);

    hr_lock(&source->lock);
    if (!source->mapping_tried) (void)hr_mapping_open(source->cached, source->identity.size, &source->mapping);
    source->mapping_tried = true;
    uint64_t begin = source->dropped - hr_min(source->dropped, SWEEP);
    bool drops = end > source->dropped;
    if (drops) source->dropped = end;
    hr_unlock(&source->lock);

    if (!source->mapping.pages) return NULL;
    if (drops) hr_mapping_drop(&source->mapping, begin, end - begin);
    return &source->mapping;
}
