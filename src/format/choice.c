/* Chooses a folder's checkpoint: as transformers or diffusers would, or else the only one that could be meant. */
#include "format/choice.h"

#include <stdlib.h>

#include "base/checked.h"
#include "format/path.h"

/* The names that each library looks for, in its own order. */
static const struct {
    const char *names[2];
    bool outranks_indexes; /* those of other names */
} libraries[] = {
    {{"model.safetensors", "model.safetensors.index.json"}, true},
    {{"diffusion_pytorch_model.safetensors.index.json", "diffusion_pytorch_model.safetensors"}, false},
};

/* What those libraries take if there is none of the above. */
static const char *const pickled_names[][2] = {
    {"pytorch_model.bin", "pytorch_model.bin.index.json"},
    {"diffusion_pytorch_model.bin.index.json", "diffusion_pytorch_model.bin"},
};

hr_status hr_folder_add(hr_folder *folder, const char *name) {
    hr_entry entry;

    HR_TRY(hr_entry_describe(&folder->arena, name, &entry));
    return HR_APPEND(&folder->entries, entry, folder->path);
}

hr_entry *hr_folder_find(const hr_folder *folder, const char *name) {
    return hr_list_search(&folder->entries, sizeof(hr_entry), name);
}

/* `*path` is NULL if the folder has no such file. */
static hr_status locate_if_there(hr_folder *folder, const char *name, const char **path) {
    *path = NULL;
    if (!folder->unlisted) return hr_folder_find(folder, name) ? folder->locate(folder, name, path) : HR_OK;

    hr_status status = folder->locate(folder, name, path);
    return status == HR_NOT_FOUND ? HR_OK : status;
}

static hr_status follow_config(hr_folder *folder, hr_checkpoint *checkpoint) {
    const char *path;

    HR_TRY(locate_if_there(folder, "config.json", &path));
    return path ? hr_config_weights(path, checkpoint, &folder->arena, &folder->name) : HR_OK;
}

/* The only name that is `wanted` but for its case; NULL if there are none or several. */
static const char *find_any_case(const hr_folder *folder, const char *wanted) {
    const char *found = NULL;

    HR_EACH(const hr_entry, entry, folder->entries) {
        if (!hr_equal_but_for_case(entry->name.data, wanted)) continue;
        if (found) return NULL;
        found = entry->name.data;
    }
    return found;
}

/* Exact names come first, as those are the ones that a save writes and removes. */
static hr_status find_either(hr_folder *folder, const char *const names[2]) {
    for (size_t i = 0; i < 2 && !folder->name; i++) {
        const char *path = NULL;

        if (folder->unlisted) HR_TRY(locate_if_there(folder, names[i], &path));
        if (path || hr_folder_find(folder, names[i])) folder->name = names[i];
    }
    for (size_t i = 0; i < 2 && !folder->name; i++) folder->name = find_any_case(folder, names[i]);
    return HR_OK;
}

/* An index of another model, where the name chosen is that of one file. */
static bool has_rival_index(const hr_folder *folder) {
    const hr_entry *chosen = hr_folder_find(folder, folder->name);

    if (!chosen || chosen->kind == HR_ENTRY_INDEX) return false;
    HR_EACH(const hr_entry, entry, folder->entries) {

        if (entry->kind != HR_ENTRY_INDEX || entry->nested || entry->role != HR_ROLE_MODEL) continue;
        if (!hr_starts_with(entry->stem, chosen->stem)) return true;
    }
    return false;
}

static hr_status follow_libraries(hr_folder *folder) {
    for (size_t i = 0; i < HR_COUNT(libraries) && !folder->name; i++) {
        HR_TRY(find_either(folder, libraries[i].names));
        if (folder->name && !libraries[i].outranks_indexes && has_rival_index(folder)) folder->name = NULL;
    }
    return HR_OK;
}

static hr_status find_pickled(hr_folder *folder) {
    for (size_t i = 0; i < HR_COUNT(pickled_names); i++) HR_TRY(find_either(folder, pickled_names[i]));
    return HR_OK;
}

static int by_checkpoint(const void *left, const void *right) {
    const hr_entry *a = left;
    const hr_entry *b = right;
    int order = hr_compare_names(&(hr_text){a->stem, a->plain_size}, &(hr_text){b->stem, b->plain_size});

    if (order == 0) order = strcmp(a->stem, b->stem);
    if (order == 0) order = (int)a->kind - (int)b->kind;
    if (order == 0) order = strcmp(a->series, b->series);
    return order ? order : hr_compare_names(a, b);
}

/* Whether `entry` is a part, a lesser form or a variant of the checkpoint that `leader` stands for. */
static bool follows(const hr_entry *entry, const hr_entry *leader) {
    if (strcmp(entry->stem, leader->stem) == 0) {
        if (entry->kind == HR_ENTRY_PICKLE && leader->kind == HR_ENTRY_PICKLE) return false;
        if (entry->kind != leader->kind || entry->kind == HR_ENTRY_SHARD || entry->kind > HR_ENTRY_GGUF) return true;
        return entry->kind == HR_ENTRY_GGUF && strcmp(entry->series, leader->series) == 0;
    }
    return leader->kind < HR_ENTRY_GGUF && hr_text_is((hr_text){entry->stem, entry->plain_size}, leader->stem);
}

static void group_entries(hr_folder *folder) {
    const hr_entry *leader = NULL;

    if (folder->entries.count == 0) return;
    qsort(folder->entries.items, folder->entries.count, sizeof(hr_entry), by_checkpoint);
    HR_EACH(hr_entry, entry, folder->entries) {
        entry->stands = entry->kind != HR_ENTRY_OTHER && !entry->claimed && !(leader && follows(entry, leader));
        if (entry->stands) leader = entry;
    }
    hr_list_sort(&folder->entries, sizeof(hr_entry));
}

/* One that is damaged or missing claims nothing, and says what is wrong with it if it is chosen. */
static hr_status claim_shards(hr_folder *folder, const char *index_name) {
    hr_index index = {0};
    const char *path;
    hr_status status = folder->locate(folder, index_name, &path);

    if (status == HR_OK) status = hr_index_open(folder->store, path, &index);
    for (size_t i = 0; status == HR_OK && i < index.shards.count; i++) {
        hr_entry *entry = hr_folder_find(folder, ((const hr_text *)index.shards.items)[i].data);

        if (entry && entry->kind != HR_ENTRY_INDEX) entry->claimed = true;
    }
    hr_index_free(&index);
    return status == HR_BAD_FILE || status == HR_NOT_FOUND ? HR_OK : status;
}

/* A shard may have any name, so indexes are read if a file that seems to stand alone could be one. */
static hr_status find_checkpoints(hr_folder *folder) {
    bool in_doubt = false;

    group_entries(folder);
    HR_EACH(const hr_entry, entry, folder->entries) {
        in_doubt |= entry->stands && !entry->nested && entry->kind > HR_ENTRY_INDEX && entry->kind < HR_ENTRY_GGUF;
    }
    if (!in_doubt) return HR_OK;
    HR_EACH(const hr_entry, entry, folder->entries) {
        if (entry->kind == HR_ENTRY_INDEX && !entry->nested) HR_TRY(claim_shards(folder, entry->name.data));
    }
    group_entries(folder);
    return HR_OK;
}

/* The only checkpoint in the folder itself that is no side file, if it is whole. */
static const hr_entry *find_only(const hr_folder *folder) {
    const hr_entry *only = NULL;

    HR_EACH(const hr_entry, entry, folder->entries) {
        if (!entry->stands || entry->nested || entry->kind > HR_ENTRY_PIECE || entry->role == HR_ROLE_SIDE) continue;
        if (only) return NULL;
        only = entry;
    }
    return only && only->kind != HR_ENTRY_SHARD && only->kind != HR_ENTRY_PIECE ? only : NULL;
}

/* Whether the folder could be of something other than its one add-on: of a model in any form or in a subfolder, or of
 * whatever a side file beside it belongs to. A trainer's pickled state does not count. */
static bool outranks_add_on(const hr_folder *folder) {
    HR_EACH(const hr_entry, entry, folder->entries) {
        bool loads = entry->kind < HR_ENTRY_PICKLE_INDEX;

        if (!entry->stands) continue;
        if (entry->role == HR_ROLE_MODEL && (loads || !entry->nested)) return true;
        if (entry->role == HR_ROLE_SIDE && loads && !entry->nested) return true;
    }
    return false;
}

/* How many checkpoints of these kinds and this role the folder itself has. `*last` is one of them. */
static size_t count_standing(const hr_folder *folder, hr_entry_kind from, hr_entry_kind to, hr_entry_role role,
                             const hr_entry **last) {
    size_t count = 0;

    HR_EACH(const hr_entry, entry, folder->entries) {
        if (!entry->stands || entry->nested || entry->kind < from || entry->kind > to || entry->role != role) continue;
        *last = entry;
        count++;
    }
    return count;
}

/* Suffixes such as .bin and .pt are given to all sorts of files, so these count only where no other format does. */
static hr_status choose_a_pickle(hr_folder *folder) {
    const hr_entry *only = NULL;

    if (count_standing(folder, HR_ENTRY_INDEX, HR_ENTRY_PIECE, HR_ROLE_MODEL, &only) > 0) return HR_OK;
    HR_TRY(find_pickled(folder));
    if (folder->name || count_standing(folder, HR_ENTRY_INDEX, HR_ENTRY_PIECE, HR_ROLE_ADD_ON, &only) > 0) return HR_OK;

    size_t count = count_standing(folder, HR_ENTRY_PICKLE_INDEX, HR_ENTRY_DISTRIBUTED, HR_ROLE_MODEL, &only);
    if (count == 0 && !outranks_add_on(folder)) {
        count = count_standing(folder, HR_ENTRY_PICKLE_INDEX, HR_ENTRY_DISTRIBUTED, HR_ROLE_ADD_ON, &only);
    }
    if (count == 1 && only->kind <= HR_ENTRY_PICKLE) folder->name = only->name.data;
    return HR_OK;
}

/* Large quantizations are published in subfolders, and the file beside those may be a draft model or an encoder. */
static bool has_gguf_below(const hr_folder *folder) {
    HR_EACH(const hr_entry, entry, folder->entries) {
        if (entry->nested && entry->kind == HR_ENTRY_GGUF && entry->role == HR_ROLE_MODEL) return true;
    }
    return false;
}

static hr_status choose_the_only_one(hr_folder *folder) {
    if (folder->unlisted) {
        return hr_fail(HR_NOT_FOUND, "%s: its files cannot be listed, and none has a usual name, so name the file",
                       folder->path);
    }
    HR_TRY(find_checkpoints(folder));

    const hr_entry *only = find_only(folder);
    const char *name = only ? only->name.data : NULL;
    bool is_model = only && only->role == HR_ROLE_MODEL;
    bool is_gguf = only && only->kind == HR_ENTRY_GGUF;
    bool is_pipeline = hr_folder_find(folder, "model_index.json") != NULL;

    if (!is_model || is_gguf || is_pipeline) {
        if (folder->descend) HR_TRY(folder->descend(folder));
        group_entries(folder);
    }
    if (is_pipeline || (is_gguf && has_gguf_below(folder))) return hr_folder_refuse(folder);
    if (!is_model) {
        HR_TRY(choose_a_pickle(folder));
        if (folder->name) return HR_OK;
        if (!name || outranks_add_on(folder)) return hr_folder_refuse(folder);
    }
    folder->name = name;
    return HR_OK;
}

hr_status hr_folder_decide(hr_folder *folder, hr_checkpoint *checkpoint) {
    hr_list_sort(&folder->entries, sizeof(hr_entry));
    HR_TRY(follow_config(folder, checkpoint));
    HR_TRY(follow_libraries(folder));
    /* A config.json shows that one of the libraries wrote the folder, and then its choice stands against any other. */
    if (folder->unlisted || hr_folder_find(folder, "config.json")) HR_TRY(find_pickled(folder));
    if (!folder->name) HR_TRY(choose_the_only_one(folder));
    return hr_path_join(&folder->arena, hr_text_of(folder->path), folder->name, &folder->choice);
}

void hr_folder_free(hr_folder *folder) {
    hr_list_free(&folder->entries);
    hr_arena_free(&folder->arena);
}
