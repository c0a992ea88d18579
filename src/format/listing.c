/* The choice within a caller's listing, and the files that the chosen checkpoint is made of. */
#include "headrace/listing.h"

#include "base/sized.h"
#include "format/choice.h"
#include "format/path.h"

/* One folder of a listing. */
typedef struct place {
    hr_listing listing;
    hr_text prefix; /* its path from the root, with no slash at the end */
} place;

static hr_status from_root(hr_folder *folder, const char *name, const char **out) {
    return hr_path_join(&folder->arena, ((const place *)folder->user)->prefix, name, out);
}

static hr_status locate(hr_folder *folder, const char *name, const char **out) {
    const hr_listing *listing = &((const place *)folder->user)->listing;
    const char *path = NULL;

    HR_TRY(from_root(folder, name, &name));
    hr_status status = listing->fetch(listing->user, name, &path);
    if (status != HR_OK) return hr_fail(status, "%s: cannot fetch %s", listing->address, name);
    if (!path) return hr_fail_null("the path that fetch gave");

    hr_text kept = hr_text_of(path);
    if (!hr_arena_keep(&folder->arena, &kept)) return hr_fail_memory("a path");
    *out = kept.data;
    return HR_OK;
}

static hr_status take(hr_folder *folder, const char *name) {
    const hr_listing *listing = &((const place *)folder->user)->listing;

    if (!folder->unlisted && !hr_folder_find(folder, name)) {
        return hr_fail(HR_NOT_FOUND, "%s: it lacks %s, which its config.json or index names", folder->path, name);
    }
    HR_TRY(from_root(folder, name, &name));
    hr_status status = listing->take(listing->user, name);
    return status == HR_OK ? HR_OK : hr_fail(status, "%s: the caller did not take %s", listing->address, name);
}

static hr_status take_shards(hr_folder *folder) {
    hr_index index = {0};
    const char *path;
    hr_status status = locate(folder, folder->name, &path);

    if (status == HR_OK) status = hr_index_open(NULL, path, &index);
    for (size_t i = 0; status == HR_OK && i < index.shards.count; i++) {
        const char *shard = ((const hr_text *)index.shards.items)[i].data;

        status = hr_path_join(&folder->arena, hr_path_folder(folder->name), shard, &path);
        if (status == HR_OK) status = take(folder, path);
    }
    hr_index_free(&index);
    return status;
}

static hr_status take_checkpoint(hr_folder *folder) {
    const hr_entry *chosen = hr_folder_find(folder, folder->name);
    const hr_entry *entries = folder->entries.items;

    HR_TRY(take(folder, folder->name));
    if (hr_is_index(hr_entry_kind_of(folder->name))) return take_shards(folder);
    for (size_t i = 0; chosen && chosen->kind == HR_ENTRY_GGUF && i < folder->entries.count; i++) {
        if (&entries[i] != chosen && strcmp(entries[i].series, chosen->series) == 0) {
            HR_TRY(take(folder, entries[i].name.data));
        }
    }
    return HR_OK;
}

static bool names_a_file(const hr_listing *listing, const char *within) {
    for (size_t i = 0; listing->names && i < listing->count; i++) {
        if (strcmp(listing->names[i], within) == 0) return true;
    }
    return !listing->names && hr_entry_kind_of(within) != HR_ENTRY_OTHER;
}

static hr_status add_names(hr_folder *folder, const place *where) {
    hr_text prefix = where->prefix;

    for (size_t i = 0; where->listing.names && i < where->listing.count; i++) {
        const char *name = where->listing.names[i];

        if (prefix.size > 0 && (strncmp(name, prefix.data, prefix.size) != 0 || name[prefix.size] != '/')) continue;
        name += prefix.size + (prefix.size > 0);
        /* As on disk, hidden files and folders are passed over. */
        if (name[0] != '.' && !hr_path_escape(name)) HR_TRY(hr_folder_add(folder, name));
    }
    hr_folder_sort(folder);
    return HR_OK;
}

static hr_status choose(hr_folder *folder, place *where, const char *within, hr_checkpoint *warnings) {
    bool is_file = names_a_file(&where->listing, within);
    const char *address = where->listing.address;

    if (within[0]) HR_TRY(hr_path_join(&folder->arena, hr_text_of(address), within, &address));
    if (hr_path_escape(within)) return hr_fail(HR_INVALID_ARGUMENT, "%s: it %s", address, hr_path_escape(within));
    where->prefix = hr_text_of(is_file ? "" : within);
    while (where->prefix.size > 0 && within[where->prefix.size - 1] == '/') where->prefix.size--;
    folder->path = is_file ? where->listing.address : address;
    HR_TRY(add_names(folder, where));
    if (is_file) {
        HR_TRY(hr_advise_by_name(address, HR_OK));
        folder->name = within;
    } else if (within[0] && !folder->unlisted && folder->entries.count == 0) {
        return hr_fail(HR_NOT_FOUND, "%s: there is no such file or folder", address);
    } else {
        HR_TRY(hr_folder_decide(folder, warnings));
    }
    return take_checkpoint(folder);
}

hr_status hr_listing_choose(const hr_listing *listing, const char *within) {
    place where = {0};
    hr_checkpoint *warnings;

    if (!listing || !within) return hr_fail_null(!listing ? "listing" : "within");
    HR_TRY(hr_sized_read(listing, "hr_listing", &where.listing, sizeof where.listing));
    listing = &where.listing;
    if (!listing->address) return hr_fail_null("address");
    if (!listing->fetch || !listing->take) return hr_fail_null(!listing->fetch ? "fetch" : "take");
    for (size_t i = 0; listing->names && i < listing->count; i++) {
        if (!listing->names[i]) return hr_fail_null("one of the names");
    }
    HR_TRY(hr_catalogue_create(listing->address, &warnings));

    hr_folder folder = {.locate = locate, .unlisted = !listing->names, .user = &where};
    hr_status status = choose(&folder, &where, within, warnings);
    hr_folder_free(&folder);
    hr_checkpoint_close(warnings);
    return status;
}
