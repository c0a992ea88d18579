/* Lists a store's folder for the choice of its checkpoint. */
#include "format/folder.h"

#include "format/path.h"
#include "format/store/store.h"

static hr_status add_name(void *folder, const char *name) { return hr_folder_add(folder, name); }

static hr_status add_nested_name(void *folder, const char *name) {
    return hr_entry_kind_of(name) == HR_ENTRY_OTHER ? HR_OK : hr_folder_add(folder, name);
}

static hr_status locate(hr_folder *folder, const char *name, const char **out) {
    const char *path;

    HR_TRY(hr_path_join(&folder->arena, hr_text_of(folder->path), name, &path));
    if (folder->unlisted) HR_TRY(hr_store_probe(folder->store, path, false));
    *out = path;
    return HR_OK;
}

static hr_status descend(hr_folder *folder) {
    HR_TRY(hr_store_list(folder->store, folder->path, true, add_nested_name, folder));
    return folder->entries.count > 0 ? HR_OK
                                     : hr_fail(HR_NOT_FOUND, "%s: there is no such file or folder", folder->path);
}

hr_status hr_store_choose(const char *path, hr_checkpoint *checkpoint, hr_folder *folder) {
    *folder = (hr_folder){.path = path, .locate = locate, .descend = descend, .store = checkpoint->store};
    hr_status status = hr_store_list(folder->store, path, false, add_name, folder);

    folder->unlisted = status == HR_UNSUPPORTED;
    if (!folder->unlisted) HR_TRY(status);
    HR_TRY(hr_folder_decide(folder, checkpoint));
    folder->store->denied = false;
    return HR_OK;
}

hr_status hr_store_examine(hr_store *store, hr_path_kind *out) {
    const char *name = hr_store_name_of(store, store->path);
    bool looks_like_a_file = hr_entry_kind_of(name) != HR_ENTRY_OTHER;

    *out = HR_PATH_FOLDER;
    if (!*name || name[strlen(name) - 1] == '/') return HR_OK;
    hr_status status = hr_store_probe(store, store->path, looks_like_a_file);
    if (status == HR_OK) *out = HR_PATH_FILE;
    if (status == HR_OK) store->denied = false;
    return status == HR_NOT_FOUND && !looks_like_a_file ? HR_OK : status;
}
