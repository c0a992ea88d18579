/* A repository in a Hugging Face cache: refs/main holds the name of a folder in snapshots/. */
#include "base/os_path.h"
#include "format/folder.h"
#include "format/path.h"

typedef struct snapshot_search {
    hr_arena *arena;
    hr_text name; /* of the last one seen */
    size_t count;
} snapshot_search;

static hr_status count_snapshot(void *context, const char *name) {
    snapshot_search *search = context;

    if (name[0] == '.') return HR_OK;
    search->count++;
    search->name = hr_text_of(name);
    return hr_arena_keep(search->arena, &search->name) ? HR_OK : hr_fail_memory("a path");
}

/* A download of one commit by its hash leaves no ref. */
static hr_status find_only_snapshot(hr_arena *arena, const char *snapshots, hr_text *name) {
    snapshot_search search = {.arena = arena};

    HR_TRY(hr_folder_list(snapshots, count_snapshot, &search));
    if (search.count == 0) return hr_fail(HR_NOT_FOUND, "%s: it is empty, so the download is incomplete", snapshots);
    if (search.count > 1) {
        return hr_fail(HR_BAD_FILE,
                       "%s: it holds %zu snapshots and no refs/main chooses, so name one of them, such as %s",
                       snapshots, search.count, search.name.data);
    }
    *name = search.name;
    return HR_OK;
}

hr_status hr_hub_read_ref(hr_arena *arena, const char *path, hr_text *name) {
    hr_header header;
    hr_status status = hr_header_open(path, &header);

    if (status == HR_OK) {
        header.head[strcspn(header.head, " \r\n")] = '\0';
        *name = hr_text_of(header.head);
        status = hr_path_confine(arena, path, name);
    }
    hr_header_close(&header);
    return status;
}

static hr_status examine(hr_arena *arena, const char *folder, const char *name, const char **path, hr_path_kind *kind) {
    HR_TRY(hr_path_join(arena, hr_text_of(folder), name, path));
    return hr_path_examine(*path, kind);
}

static bool has_repository_name(const char *path) {
    size_t at = strlen(path);

    while (at > 0 && hr_is_separator(path[at - 1])) at--;
    while (at > 0 && !hr_is_separator(path[at - 1])) at--;
    return hr_starts_with(path + at, "models--");
}

hr_status hr_hub_snapshot(hr_arena *arena, const char **path) {
    const char *snapshots;
    const char *ref;
    hr_path_kind kind;
    hr_text name;

    /* A training run may keep a folder called snapshots too, so a ref or the repository's name must agree. */
    HR_TRY(examine(arena, *path, "snapshots", &snapshots, &kind));
    if (kind != HR_PATH_FOLDER) return HR_OK;
    HR_TRY(examine(arena, *path, "refs/main", &ref, &kind));
    if (kind == HR_PATH_ABSENT && !has_repository_name(*path)) return HR_OK;

    HR_TRY(kind == HR_PATH_ABSENT ? find_only_snapshot(arena, snapshots, &name) : hr_hub_read_ref(arena, ref, &name));
    HR_TRY(examine(arena, snapshots, name.data, path, &kind));
    if (kind == HR_PATH_FOLDER) return HR_OK;
    return hr_fail(HR_NOT_FOUND, "%s: the snapshot is missing, so the download is incomplete", *path);
}
