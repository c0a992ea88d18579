/* What torch.save wrote before PyTorch 1.6: five pickles in a row, and then each storage after its count of elements.
 */
#include <inttypes.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/torch/torch.h"

enum { MAGIC, VERSION, SYSTEM, CONTENTS, KEYS, PICKLE_COUNT };

bool hr_torch_is_legacy(const hr_header *header) {
    static const char magic[] = "\x8A\x0A\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19.";
    enum { PROTO_SIZE = 2, FRAME_SIZE = 9 };
    const char *head = header->head;

    if (hr_starts_with(header->head, "L119547037146038801333356L\n.")) return true; /* protocol 1 */
    return head[0] == '\x80' &&
           memcmp(head + PROTO_SIZE + (head[PROTO_SIZE] == '\x95' ? FRAME_SIZE : 0), magic, sizeof magic - 1) == 0;
}

/* Nothing says how long the pickles are, so it reads more until they end. `ends` are offsets in the file. */
static hr_status fetch_pickles(hr_torch_file *file, hr_text *bytes, size_t ends[PICKLE_COUNT]) {
    size_t most = hr_min(file->header->size, HR_MAX_PICKLE_SIZE);
    size_t found = 0;

    *bytes = (hr_text){"", 0};
    for (size_t at = 0, size = 0; found < PICKLE_COUNT; at += size) {
        HR_TRY(hr_pickle_measure(file->path, (hr_text){bytes->data + at, bytes->size - at}, &size));
        if (size > 0) {
            ends[found++] = at + size;
        } else if (bytes->size < most) {
            hr_arena_free(&file->arena);
            HR_TRY(hr_torch_fetch(file, 0, hr_clamp(8 * bytes->size, (size_t)2 * HR_WINDOW_SIZE, most), bytes));
        } else if (most < file->header->size) {
            return hr_fail(HR_BAD_FILE, "%s: its pickle is over the limit of %d bytes", file->path, HR_MAX_PICKLE_SIZE);
        } else {
            return hr_fail(HR_BAD_FILE, "%s: it is truncated: it ends within its pickle", file->path);
        }
    }
    return HR_OK;
}

static hr_status place_storage(hr_torch_file *file, hr_value key, uint64_t *at) {
    size_t place = key.kind == HR_VALUE_TEXT ? hr_names_find(&file->storage_names, hr_value_text(key)) : HR_NO_ITEM;
    hr_torch_storage *storage = place == HR_NO_ITEM ? NULL : (hr_torch_storage *)file->storages.items + place;
    uint64_t count;

    if (!storage || storage->offset > 0) {
        return hr_fail(HR_BAD_FILE, "%s: it lists a storage twice, or one that its pickle does not use", file->path);
    }
    storage->offset = *at + sizeof count;
    if (!hr_fits(storage->offset, storage->size, file->header->size)) {
        return hr_fail(HR_BAD_FILE, "%s: it is truncated: it ends within the %" PRIu64 " bytes of storage '%s'",
                       file->path, storage->size, hr_shorten(key.data, key.size).text);
    }
    *at = storage->offset + storage->size;
    if (!hr_torch_can_probe(file)) return HR_OK;
    HR_TRY(hr_reader_read(&file->header->reader, storage->offset - sizeof count, &count, sizeof count));
    if (count == storage->count) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: its pickle gives storage '%s' %" PRIu64 " elements, but the file has %" PRIu64,
                   file->path, hr_shorten(key.data, key.size).text, storage->count, count);
}

static hr_status place_storages(hr_torch_file *file, hr_value keys, uint64_t at) {
    size_t placed = 0;

    for (const hr_batch *batch = keys.kind == HR_VALUE_LIST ? keys.node->first : NULL; batch; batch = batch->next) {
        for (size_t i = 0; i < batch->count; i++, placed++) HR_TRY(place_storage(file, batch->values[i], &at));
    }
    if (placed < file->storages.count)
        return hr_fail(HR_BAD_FILE, "%s: a storage of its pickle is missing", file->path);
    return hr_catalogue_check_surplus(file->checkpoint, file->path, file->header->size - at);
}

static hr_text between(hr_text bytes, const size_t *ends, size_t number) {
    return (hr_text){bytes.data + ends[number - 1], ends[number] - ends[number - 1]};
}

/* The data is little-endian whatever the third pickle says of the machine that wrote it. */
hr_status hr_torch_read_legacy(hr_torch_file *file) {
    size_t ends[PICKLE_COUNT];
    hr_pickle keys;
    hr_text bytes;

    HR_TRY(fetch_pickles(file, &bytes, ends));
    file->pickle_offset = ends[CONTENTS - 1];
    HR_TRY(hr_pickle_read(file->path, between(bytes, ends, CONTENTS), &file->pickle));
    HR_TRY(hr_torch_find_storages(file));

    hr_status status = hr_pickle_read(file->path, between(bytes, ends, KEYS), &keys);
    if (status == HR_OK) status = place_storages(file, keys.root, ends[KEYS]);
    hr_pickle_free(&keys);
    return status;
}
