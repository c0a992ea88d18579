/* Refuses a save that a load of its folder would pass by. */
#include "save/readers.h"

#include <stdio.h>

#include "base/error.h"
#include "base/os_path.h"
#include "format/folder.h"
#include "format/path.h"

static bool is_default(const char *name) {
    return hr_same_name(name, HR_DEFAULT_STEM ".safetensors") ||
           hr_same_name(name, HR_DEFAULT_STEM ".safetensors.index.json");
}

/* Under any name but the default, an index comes before the single file. */
static hr_status check_no_index(const hr_output_folder *folder, const char *saved) {
    char index[256]; /* no longer name can be there */
    hr_path_kind kind;

    if (hr_entry_kind_of(saved) != HR_ENTRY_SAFETENSORS) return HR_OK;
    if ((size_t)snprintf(index, sizeof index, "%s.index.json", saved) >= sizeof index) return HR_OK;
    HR_TRY(hr_output_examine(folder, index, &kind));
    if (kind != HR_PATH_FILE) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: a load of the folder would take this index and not the save; replace that checkpoint with a "
                   "sharded save of its name, or remove the index first",
                   hr_output_path(folder, index).text);
}

static hr_status find_detour(const char *folder, const char *saved, const char *removed, hr_checkpoint *warnings,
                             hr_arena *arena) {
    bool is_model = is_default(saved);
    const char *named = NULL;
    const char *path = folder;

    if (is_model) HR_TRY(hr_hub_snapshot(arena, &path));
    if (path != folder) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it is a repository in a Hugging Face cache, where a load takes %s; save to "
                       "another folder",
                       folder, path);
    }
    HR_TRY(hr_path_join(arena, hr_text_of(folder), "config.json", &path));
    hr_status status = hr_config_weights(path, warnings, arena, &named);
    if (status != HR_OK) return is_model || status == HR_OUT_OF_MEMORY ? status : HR_OK;
    if (!named || hr_same_name(named, saved) || !(is_model || hr_same_name(named, removed))) return HR_OK;
    return hr_fail(HR_BAD_FILE,
                   "%s: its transformers_weights names %s, so a load of the folder would not give this save; remove "
                   "that key, or set it to %s",
                   path, named, saved);
}

hr_status hr_save_check_readers(const hr_output_folder *folder, const char *saved, const char *removed) {
    const char *path = hr_output_name(folder);
    hr_checkpoint *warnings;
    hr_arena arena = {0};

    if (!removed && !is_default(saved)) return check_no_index(folder, saved);
    HR_TRY(hr_catalogue_create(path, &warnings));
    hr_status status = find_detour(path, saved, removed, warnings, &arena);
    hr_arena_free(&arena);
    hr_checkpoint_close(warnings);
    return status;
}
