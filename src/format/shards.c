/* Joins the shards of an index into one catalogue. The index decides which copy of a tensor counts. */
#include "base/text.h"
#include "format/format.h"
#include "format/index.h"
#include "format/path.h"
#include "format/store/store.h"

/* Oddities of one kind get one warning, however many there are. */
typedef struct oddity {
    size_t count;
    hr_tensor_info first;
} oddity;

static void note(oddity *kind, const hr_tensor_info *tensor) {
    if (kind->count++ == 0) kind->first = *tensor;
}

static hr_text shard_name(const hr_index *index, size_t shard) { return ((const hr_text *)index->shards.items)[shard]; }

static hr_status warn(const hr_index *index, hr_checkpoint *checkpoint, const oddity *kind, const char *what) {
    if (kind->count == 0) return HR_OK;
    return hr_catalogue_warn(checkpoint, "%s: %s (%zu in all, such as '%s' in %s)", index->path, what, kind->count,
                             hr_shown(kind->first.name).text, hr_shown(shard_name(index, kind->first.file)).text);
}

static hr_status read_shard(hr_index *index, size_t shard, hr_checkpoint *checkpoint) {
    const char *path;

    HR_TRY(hr_path_join(&index->arena, hr_path_folder(index->path), shard_name(index, shard).data, &path));
    hr_status status = hr_format_read_path(checkpoint, path);
    if (status == HR_NOT_FOUND && hr_store_lacks(checkpoint->store, path)) {
        return hr_fail(status, "%s: its shard %s is missing, so the download is incomplete", index->path,
                       hr_shown(shard_name(index, shard)).text);
    }
    return status;
}

/* Indexes and shards are mostly sorted by name, so the entry after the last one found is worth a look first. */
static size_t find_placement(const hr_index *index, hr_text name, size_t last) {
    const hr_index_entry *placements = index->placements.items;

    if (last < index->placements.count - 1 && hr_text_equal(placements[last + 1].tensor, name)) return last + 1;
    return hr_names_find(&index->names, name);
}

/* Drops the tensors from `first` on that the index places in another shard, and marks those that it omits. */
static void apply_index(hr_index *index, hr_checkpoint *checkpoint, size_t first, oddity *stale) {
    hr_tensor_info *tensors = checkpoint->tensors.items;
    hr_index_entry *placements = index->placements.items;
    size_t kept = first;
    size_t place = HR_NO_ITEM;

    for (size_t i = first; i < checkpoint->tensors.count; i++) {
        place = find_placement(index, tensors[i].name, place);
        if (place == HR_NO_ITEM) {
            tensors[i].unlisted = true;
        } else if (placements[place].shard == tensors[i].file) {
            placements[place].found = true;
        } else {
            note(stale, &tensors[i]);
            continue;
        }
        tensors[kept++] = tensors[i];
    }
    checkpoint->tensors.count = kept;
}

static hr_status check_all_found(const hr_index *index) {
    HR_EACH(const hr_index_entry, entry, index->placements) {
        if (entry->found) continue;
        return hr_fail(HR_BAD_FILE, "%s: it places tensor '%s' in %s, which does not hold it", index->path,
                       hr_shown(entry->tensor).text, hr_shown(entry->file).text);
    }
    return HR_OK;
}

/* Names the tensors of all shards, which drops all but the last copy of an unlisted one. */
static hr_status settle_unlisted(const hr_index *index, hr_checkpoint *checkpoint) {
    size_t before = checkpoint->tensors.count;
    oddity unlisted = {0};

    HR_TRY(hr_catalogue_name_tensors(checkpoint, 0));
    HR_EACH(const hr_tensor_info, tensor, checkpoint->tensors) {
        if (tensor->unlisted) note(&unlisted, tensor);
    }
    HR_TRY(warn(index, checkpoint, &unlisted, "tensors that the index does not list are loaded only on request"));
    if (before == checkpoint->tensors.count) return HR_OK;
    return hr_catalogue_warn(checkpoint,
                             "%s: where several shards hold an unlisted tensor the later file wins, and the other "
                             "copies are ignored (%zu in all)",
                             index->path, before - checkpoint->tensors.count);
}

hr_status hr_index_read_shards(hr_index *index, hr_checkpoint *checkpoint) {
    oddity stale = {0};

    HR_TRY(
        hr_store_open_ahead(checkpoint->store, hr_path_folder(index->path), index->shards.items, index->shards.count));
    for (size_t shard = 0; shard < index->shards.count; shard++) {
        size_t first = checkpoint->tensors.count;

        HR_TRY(read_shard(index, shard, checkpoint));
        apply_index(index, checkpoint, first, &stale);
    }
    HR_TRY(check_all_found(index));
    HR_TRY(warn(index, checkpoint, &stale, "stale copies of tensors that the index places elsewhere are ignored"));
    return settle_unlisted(index, checkpoint);
}
