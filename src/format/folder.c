/* Lists a local folder for the choice of its checkpoint, and reports on the files that the choice left out. */
#include "format/folder.h"

#include "format/path.h"

enum { MOST_SUBFOLDERS = 1000 };

static hr_status add_name(void *folder, const char *name) {
    return name[0] == '.' ? HR_OK : hr_folder_add(folder, name);
}

static hr_status locate(hr_folder *folder, const char *name, const char **out) {
    return hr_path_join(&folder->arena, hr_text_of(folder->path), name, out);
}

typedef struct subfolder {
    hr_folder *parent;
    hr_text name;
} subfolder;

static hr_status add_nested_name(void *context, const char *name) {
    const subfolder *within = context;

    if (hr_entry_kind_of(name) == HR_ENTRY_OTHER) return HR_OK;
    HR_TRY(hr_path_join(&within->parent->arena, within->name, name, &name));
    return hr_folder_add(within->parent, name);
}

/* One level down, passing over what cannot be listed. */
static hr_status descend(hr_folder *folder) {
    size_t count = folder->entries.count;

    for (size_t i = 0, tried = 0; i < count && tried < MOST_SUBFOLDERS; i++) {
        const hr_entry *entry = (const hr_entry *)folder->entries.items + i;
        subfolder within = {folder, entry->name};
        const char *path;

        if (entry->kind != HR_ENTRY_OTHER) continue;
        tried++;
        HR_TRY(locate(folder, within.name.data, &path));
        if (hr_folder_list(path, add_nested_name, &within) == HR_OUT_OF_MEMORY) return HR_OUT_OF_MEMORY;
    }
    return HR_OK;
}

hr_status hr_folder_choose(const char *path, hr_checkpoint *checkpoint, hr_folder *folder) {
    if (checkpoint->store) return hr_store_choose(path, checkpoint, folder);
    *folder = (hr_folder){.path = path, .locate = locate, .descend = descend};
    HR_TRY(hr_hub_snapshot(&folder->arena, &folder->path));
    HR_TRY(hr_folder_list(folder->path, add_name, folder));
    return hr_folder_decide(folder, checkpoint);
}

static void claim(hr_folder *folder, const char *path) {
    hr_entry *entry = hr_folder_find(folder, path + hr_path_folder(path).size);

    if (entry) entry->claimed = true;
}

static hr_roll list_unclaimed(const hr_folder *folder, hr_entry_kind from, hr_entry_kind to) {
    hr_roll out = {0};

    HR_EACH(const hr_entry, entry, folder->entries) {
        if (!entry->claimed && !entry->nested && entry->kind >= from && entry->kind <= to)
            hr_roll_add(&out, entry->name);
    }
    return out;
}

hr_status hr_folder_warn_of_strays(hr_folder *folder, hr_checkpoint *checkpoint) {
    bool is_gguf = hr_checkpoint_file(checkpoint, 0)->format == HR_FORMAT_GGUF;

    claim(folder, folder->choice);
    for (size_t i = 0; i < checkpoint->files.count; i++) claim(folder, hr_checkpoint_file(checkpoint, i)->path);

    hr_roll strays = list_unclaimed(folder, HR_ENTRY_INDEX, is_gguf ? HR_ENTRY_GGUF : HR_ENTRY_SHARD);
    if (strays.count == 0) return HR_OK;
    return hr_catalogue_warn(checkpoint, "%s is the checkpoint, and other files in the folder are ignored: %s",
                             folder->choice, strays.text);
}

hr_status hr_folder_point_to_others(hr_folder *folder, hr_status status) {
    claim(folder, folder->choice);

    hr_roll others = list_unclaimed(folder, HR_ENTRY_SAFETENSORS, HR_ENTRY_SAFETENSORS);
    return others.count > 0 ? hr_fail(status, "%s; the folder also holds %s", hr_last_error(), others.text) : status;
}

bool hr_folder_has_moved_on(const hr_folder *folder, hr_checkpoint *checkpoint) {
    hr_folder again;
    bool moved =
        hr_folder_choose(folder->path, checkpoint, &again) == HR_OK && strcmp(again.choice, folder->choice) != 0;

    hr_folder_free(&again);
    return moved;
}

static hr_status adopt_if_equal(void *wanted, const char *name) {
    if (hr_equal_but_for_case(wanted, name)) memcpy(wanted, name, strlen(name) + 1);
    return HR_OK;
}

hr_status hr_folder_match_case(char *path) {
    hr_text within = hr_path_folder(path);
    hr_arena arena = {0};
    const char *folder;
    hr_path_kind kind;

    HR_TRY(hr_path_examine(path, &kind));
    if (kind != HR_PATH_ABSENT) return HR_OK;
    hr_status status = hr_path_join(&arena, within, ".", &folder);
    if (status == HR_OK) status = hr_folder_list(folder, adopt_if_equal, path + within.size);
    hr_arena_free(&arena);
    return status;
}
