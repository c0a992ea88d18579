#include "source/http/blob.h"

#include <string.h>

void hr_blob_init(hr_blob *blob, const char *folder, const char *name, uint64_t size, hr_bytes head) {
    *blob = (hr_blob){.path = folder, .name = name, .head = head, .size = size, .failed = !folder};
    hr_mutex_init(&blob->lock);
    hr_condition_init(&blob->idle);
}

static void close_draft(hr_blob *blob) {
    hr_draft_discard(&blob->draft);
    if (blob->begun) hr_output_close(&blob->folder);
    blob->begun = false;
}

void hr_blob_free(hr_blob *blob) {
    close_draft(blob);
    hr_source_close(blob->published);
    hr_condition_destroy(&blob->idle);
    hr_mutex_destroy(&blob->lock);
}

static bool put(hr_blob *blob, uint64_t offset, const void *data, size_t size) {
    hr_io_part part = {.iov_base = (void *)(uintptr_t)data, .iov_len = size}; /* NOLINT(performance-no-int-to-ptr) */

    return size == 0 || hr_draft_write(&blob->draft, offset, &part, 1) == HR_OK;
}

/* Under the lock. Slices of many shards must leave descriptors for the connections. */
static bool begin(hr_blob *blob) {
    if (blob->begun || blob->failed) return !blob->failed;
    blob->begun = true;
    blob->failed = hr_output_open(blob->path, strlen(blob->path), true, &blob->folder) != HR_OK ||
                   (size_t)blob->folder.descriptor >= hr_descriptor_limit() / 4 * 3 ||
                   hr_draft_create(&blob->folder, blob->name, blob->size, &(hr_access){0}, &blob->draft) != HR_OK ||
                   !put(blob, 0, blob->head.data, blob->head.size);
    if (blob->failed) close_draft(blob);
    return !blob->failed;
}

static void leave(hr_blob *blob, bool failed) {
    hr_lock(&blob->lock);
    blob->failed |= failed;
    if (--blob->users == 0) hr_wake_all(&blob->idle);
    hr_unlock(&blob->lock);
}

bool hr_blob_write(hr_blob *blob, uint64_t offset, const void *data, size_t size) {
    hr_lock(&blob->lock);
    bool usable = begin(blob);
    blob->users++;
    hr_unlock(&blob->lock);

    bool written = usable && put(blob, offset, data, size);
    leave(blob, !written);
    return written;
}

hr_status hr_blob_read(hr_blob *blob, uint64_t offset, void *to, size_t size) {
    hr_lock(&blob->lock);
    while (blob->closing) hr_wait(&blob->idle, &blob->lock);
    hr_source *published = blob->published;
    int descriptor = blob->begun ? blob->draft.descriptor : -1;
    blob->users++;
    hr_unlock(&blob->lock);

    hr_status status = published ? hr_source_read(published, offset, to, size)
                                 : hr_file_read(descriptor, blob->name, offset, to, size);
    leave(blob, false);
    return status;
}

bool hr_blob_publish(hr_blob *blob) {
    hr_lock(&blob->lock);
    blob->closing = true;
    while (blob->users > 0) hr_wait(&blob->idle, &blob->lock);
    bool placed =
        begin(blob) && hr_draft_sync(&blob->draft) == HR_OK && hr_draft_place(&blob->draft, blob->name) == HR_OK;
    if (placed) (void)hr_source_from_file(hr_output_path(&blob->folder, blob->name).text, &blob->published);
    close_draft(blob);
    blob->failed = true;
    blob->closing = false;
    hr_wake_all(&blob->idle);
    hr_unlock(&blob->lock);
    return placed;
}
