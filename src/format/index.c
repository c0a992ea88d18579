/* Parses a shard index. Where a key repeats the last wins, as in Python, which writes and reads these files. */
#include "format/index.h"

#include "format/bounds.h"
#include "format/path.h"

static const char map_key[] = "weight_map";

typedef hr_status entry_keeper(const char *path, hr_list *list, hr_index_entry entry);

static hr_status keep_placement(const char *path, hr_list *placements, hr_index_entry entry) {
    return HR_APPEND(placements, entry, path);
}

/* Drops the repeats from a list of files' names. */
static hr_status count_shards(const char *path, hr_list *files) {
    hr_names unique = {0};

    HR_TRY(hr_names_build(&unique, files, sizeof(hr_text), 0));
    hr_names_free(&unique);
    if (files->count <= HR_MAX_SHARDS) return HR_OK;
    return hr_fail(HR_BAD_FILE, "%s: the index is over the limit of %d shards", path, HR_MAX_SHARDS);
}

static hr_status keep_file(const char *path, hr_list *files, hr_index_entry entry) {
    if (files->count > 0 && hr_text_equal(((hr_text *)files->items)[files->count - 1], entry.file)) return HR_OK;

    HR_TRY(HR_APPEND(files, entry.file, path));
    return files->count > (size_t)HR_MAX_SHARDS * 5 / 2 ? count_shards(path, files) : HR_OK;
}

/* `count` takes in the maps that this one replaces, so that repeating the key buys no more work. */
static hr_status read_map(const char *path, hr_json *json, entry_keeper *keep, hr_list *entries, size_t *count) {
    hr_index_entry entry = {0};

    entries->count = 0;
    hr_json_enter_object(json);
    while (hr_json_next_key(json, &entry.tensor) && hr_json_string(json, &entry.file)) {
        if (++*count > HR_MAX_TENSORS) {
            return hr_fail(HR_BAD_FILE, "%s: the index is over the limit of %d tensors", path, HR_MAX_TENSORS);
        }
        HR_TRY(keep(path, entries, entry));
    }
    return HR_OK;
}

static hr_status fail_in_json(const hr_header *header, const hr_json *json) {
    return hr_fail(HR_BAD_FILE, "%s: the index is %s at byte %zu: %s", header->path,
                   json->fault_offset == header->size ? "truncated" : "invalid", json->fault_offset, json->fault);
}

static hr_status read_placements(hr_header *header, hr_list *placements) {
    bool has_map = false;
    size_t count = 0;
    hr_json json;
    hr_text key;

    HR_TRY(hr_header_read_document(header, &json));
    hr_json_enter_object(&json);
    while (hr_json_next_key(&json, &key)) {
        if (hr_text_is(key, map_key)) {
            has_map = true;
            HR_TRY(read_map(header->path, &json, keep_placement, placements, &count));
        } else {
            hr_json_skip(&json);
        }
    }
    if (!hr_json_finish(&json)) return fail_in_json(header, &json);
    if (!has_map) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is JSON with no weight_map, so neither a shard index nor a safetensors file",
                       header->path);
    }
    return placements->count > 0 ? HR_OK : hr_fail(HR_BAD_FILE, "%s: the index lists no tensors", header->path);
}

/* Looks for a limit that is passed, or a map that is cut off. It does not check all that it passes, so it leaves other
 * faults to the reading, which names the first. */
static hr_status survey(hr_header *header) {
    hr_list files = {0};
    hr_status status = HR_OK;
    size_t count = 0;
    hr_json json;

    HR_TRY(hr_header_read_document(header, &json));
    hr_json_enter_object(&json);
    while (status == HR_OK && hr_json_seek_key(&json, map_key)) {
        status = read_map(header->path, &json, keep_file, &files, &count);
    }
    bool refused = json.fault == hr_json_too_deep || (json.fault && json.fault_offset == header->size);
    if (status == HR_OK) status = refused ? fail_in_json(header, &json) : count_shards(header->path, &files);
    hr_list_free(&files);
    return status;
}

/* Gives each entry the plain spelling of its file, and lists the files. Neighbours mostly share one. */
static hr_status list_shards(hr_index *index, hr_names *shard_names) {
    hr_text spelling = {0};
    hr_text plain = {0};

    HR_EACH(hr_index_entry, entry, index->placements) {
        if (!spelling.data || !hr_text_equal(entry->file, spelling)) {
            spelling = plain = entry->file;
            HR_TRY(hr_path_confine(&index->arena, index->path, &plain));
            HR_TRY(HR_APPEND(&index->shards, plain, index->path));
        }
        entry->file = plain;
    }
    HR_TRY(count_shards(index->path, &index->shards));
    hr_list_sort(&index->shards, sizeof(hr_text));
    return hr_names_build(shard_names, &index->shards, sizeof(hr_text), 0);
}

static hr_status place_tensors(hr_index *index, const hr_names *shard_names) {
    hr_index_entry *entries = index->placements.items;
    size_t shard = 0;

    for (size_t i = 0; i < index->placements.count; i++) {
        hr_index_entry *entry = &entries[i];

        if (i == 0 || entry->file.data != entry[-1].file.data) shard = hr_names_find(shard_names, entry->file);
        entry->shard = (uint32_t)shard;
        if (!hr_arena_keep(&index->arena, &entry->tensor)) return hr_fail_memory(index->path);
    }
    return HR_OK;
}

hr_status hr_index_read(hr_header *header, hr_index *index) {
    hr_names shard_names = {0};

    *index = (hr_index){.path = header->path};
    if (header->size > HR_SURVEY_SIZE) HR_TRY(survey(header));
    HR_TRY(read_placements(header, &index->placements));
    /* Repeats go first, as a file that only a replaced entry names is no shard. */
    HR_TRY(hr_names_build(&index->names, &index->placements, sizeof(hr_index_entry), 0));

    hr_status status = list_shards(index, &shard_names);
    if (status == HR_OK) status = place_tensors(index, &shard_names);
    hr_names_free(&shard_names);
    return status;
}

hr_status hr_index_open(hr_store *store, const char *path, hr_index *index) {
    hr_header header;
    hr_status status = hr_header_open_in(store, path, &header);

    *index = (hr_index){0};
    if (status == HR_OK) status = hr_index_read(&header, index);
    hr_header_close(&header);
    return status;
}

void hr_index_free(hr_index *index) {
    hr_list_free(&index->shards);
    hr_names_free(&index->names);
    hr_list_free(&index->placements);
    hr_arena_free(&index->arena);
}
