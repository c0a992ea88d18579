/* Chooses a folder's checkpoint: as transformers or diffusers would, or else the only one that is there. */
#include "format/folder.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "format/gguf/gguf.h"
#include "format/path.h"

enum { LONGEST_NAME = 1024 }; /* file systems stop at 255 characters */

typedef enum entry_kind { INDEX, SHARD, TENSORS, GGUF, LATER_GGUF_PART, PICKLE } entry_kind;

typedef struct folder_entry {
    hr_text name;
    const char *lower; /* the name in lower case */
    entry_kind kind;
    bool plain; /* its suffix is in lower case */
    bool used;
} folder_entry;

/* The first that matches counts. */
static const struct {
    const char *pattern;
    entry_kind kind;
} patterns[] = {
    {"*.safetensors.index.json", INDEX},
    {"*.safetensors.index.*.json", INDEX},
    {"*.safetensors", TENSORS},
    {"*.gguf", GGUF},
    {"*.bin", PICKLE},
    {"*.pt", PICKLE},
    {"*.pth", PICKLE},
    {"*.ckpt", PICKLE},
};

static bool is_numbered(const char *lower) {
    static const char of[] = "-of-";

    for (const char *at = lower; (at = strstr(at, of)); at++) {
        if (at > lower && isdigit((unsigned char)at[-1]) && isdigit((unsigned char)at[strlen(of)])) return true;
    }
    return false;
}

/* Not by tolower(), since in a Turkish locale 'I' does not become 'i'. */
static void make_lower(hr_text text, char *out) {
    for (size_t i = 0; i <= text.size; i++) {
        out[i] = (char)(text.data[i] >= 'A' && text.data[i] <= 'Z' ? text.data[i] - 'A' + 'a' : text.data[i]);
    }
}

static hr_status add_entry(void *context, const char *name) {
    hr_folder *folder = context;
    hr_text text = hr_text_of(name);
    char lower[LONGEST_NAME + 1];

    if (text.size > LONGEST_NAME) return HR_OK;
    make_lower(text, lower);
    for (size_t i = 0; i < HR_COUNT(patterns); i++) {
        /* FNM_PERIOD passes over hidden files, such as the ._NAME that macOS leaves beside each one. */
        if (fnmatch(patterns[i].pattern, lower, FNM_PERIOD) != 0) continue;

        hr_text kept = {lower, text.size};
        if (!hr_arena_keep(&folder->arena, &text) || !hr_arena_keep(&folder->arena, &kept)) {
            return hr_fail_memory(folder->path);
        }
        folder_entry *entry = hr_list_push(&folder->entries, sizeof *entry);
        if (!entry) return hr_fail_memory(folder->path);
        *entry = (folder_entry){.name = text, .lower = kept.data, .kind = patterns[i].kind};
        entry->plain = fnmatch(patterns[i].pattern, name, FNM_PERIOD) == 0;
        if (entry->kind == TENSORS && is_numbered(lower)) entry->kind = SHARD;
        return HR_OK;
    }
    return HR_OK;
}

static folder_entry *find_entry(const hr_folder *folder, const char *name) {
    hr_text key = hr_text_of(name);

    if (folder->entries.count == 0) return NULL;
    return bsearch(&key, folder->entries.items, folder->entries.count, sizeof(folder_entry), hr_compare_names);
}

/* The only name that is `lower` but for its case; NULL if there are none or several. */
static const char *find_any_case(const hr_folder *folder, const char *lower) {
    const folder_entry *entries = folder->entries.items;
    const char *found = NULL;

    for (size_t i = 0; i < folder->entries.count; i++) {
        if (strcmp(entries[i].lower, lower) != 0) continue;
        if (found) return NULL;
        found = entries[i].name.data;
    }
    return found;
}

/* For a variant, NAME.fp16.safetensors or NAME.safetensors.index.fp16.json, the full weights if they are there.
 * Any other name comes back as it is. */
static const char *prefer_full_weights(const hr_folder *folder, const char *name) {
    static const char single[] = ".safetensors";
    static const char index[] = ".safetensors.index.json";
    char lower[LONGEST_NAME + sizeof index];

    make_lower(hr_text_of(name), lower);
    char *rest = strstr(lower, single);
    if (!rest || strcmp(rest, index) == 0) return name;
    if (strcmp(rest, single) == 0) {
        *rest = '\0';
        rest = strrchr(lower, '.');
    } else if (strstr(rest, ".safetensors.index.") != rest) {
        rest = NULL;
    }
    if (!rest) return name;

    memcpy(rest, single, sizeof single);
    const char *full = find_any_case(folder, lower);
    memcpy(rest, index, sizeof index);
    if (!full) full = find_any_case(folder, lower);
    return full ? full : name;
}

/* The only plain entry of the first kind, in the order of entry_kind, that has any. NULL if that is a shard. */
static const folder_entry *find_only_plain(const hr_folder *folder) {
    const folder_entry *entries = folder->entries.items;
    const folder_entry *first = NULL;
    bool alone = false;

    for (size_t i = 0; i < folder->entries.count; i++) {
        if (!entries[i].plain || entries[i].kind > GGUF || (first && entries[i].kind > first->kind)) continue;
        alone = !first || entries[i].kind < first->kind;
        first = &entries[i];
    }
    return alone && first->kind != SHARD ? first : NULL;
}

/* The unused entries of some kinds. */
typedef struct selection {
    size_t count;
    const char *first;
    char names[HR_MESSAGE_SIZE / 2]; /* "a, b, c and 2 more" */
} selection;

static selection select_entries(const hr_folder *folder, entry_kind from, entry_kind to) {
    enum { ROOM_FOR_THE_REST = 32 };
    size_t most_shown = from == GGUF ? 32 : 6; /* a repository often has twenty quantizations */
    const folder_entry *entries = folder->entries.items;
    selection out = {0};
    size_t shown = 0;
    size_t length = 0;

    for (size_t i = 0; i < folder->entries.count; i++) {
        const folder_entry *entry = &entries[i];

        if (entry->used || entry->kind < from || entry->kind > to) continue;
        if (out.count++ == 0) out.first = entry->name.data;
        if (shown == most_shown || length + entry->name.size + ROOM_FOR_THE_REST > sizeof out.names) continue;
        length += (size_t)snprintf(out.names + length, sizeof out.names - length, "%s%s", shown++ > 0 ? ", " : "",
                                   entry->name.data);
    }
    if (shown < out.count) {
        (void)snprintf(out.names + length, sizeof out.names - length, " and %zu more", out.count - shown);
    }
    return out;
}

static hr_status fail_without_weights(const hr_folder *folder) {
    selection found = select_entries(folder, PICKLE, PICKLE);

    if (found.count > 0) {
        return hr_fail(HR_BAD_FILE, "%s: it holds only pickle files (%s); convert the model to safetensors",
                       folder->path, found.names);
    }
    return hr_fail(HR_NOT_FOUND, "%s: the folder holds no safetensors file, shard index or GGUF file", folder->path);
}

static hr_status choose_the_only_one(const hr_folder *folder, const char **name) {
    selection choices = select_entries(folder, INDEX, INDEX);

    if (choices.count == 0) {
        selection shards = select_entries(folder, SHARD, SHARD);

        choices = select_entries(folder, TENSORS, TENSORS);
        if (shards.count > 0) {
            return hr_fail(HR_NOT_FOUND, "%s: it has numbered shards (%s) but their index is missing%s%s", folder->path,
                           shards.names, choices.count > 0 ? "; fetch it, or name another checkpoint: " : "",
                           choices.names);
        }
    }
    if (choices.count == 0) choices = select_entries(folder, GGUF, GGUF);
    if (choices.count == 0) return fail_without_weights(folder);
    if (choices.count > 1) {
        return hr_fail(HR_BAD_FILE, "%s: it holds several checkpoints, so name one of them: %s", folder->path,
                       choices.names);
    }
    *name = prefer_full_weights(folder, choices.first);
    return HR_OK;
}

/* Exact names come first, as those are the ones that a save writes and removes. */
static const char *find_either(const hr_folder *folder, const char *first, const char *second) {
    if (find_entry(folder, first)) return first;
    if (find_entry(folder, second)) return second;

    const char *name = find_any_case(folder, first);
    return name ? name : find_any_case(folder, second);
}

static hr_status choose_name(hr_folder *folder, hr_checkpoint *checkpoint, const char **name) {
    const folder_entry *only = find_only_plain(folder);
    const char *config;

    HR_TRY(hr_path_join(&folder->arena, hr_text_of(folder->path), "config.json", &config));
    HR_TRY(hr_config_weights(config, checkpoint, &folder->arena, name));
    if (!*name) *name = find_either(folder, "model.safetensors", "model.safetensors.index.json");
    if (!*name && !(only && only->kind == INDEX)) {
        *name = find_either(folder, "diffusion_pytorch_model.safetensors.index.json",
                            "diffusion_pytorch_model.safetensors");
    }
    if (!*name && only) *name = prefer_full_weights(folder, only->name.data);
    return *name ? HR_OK : choose_the_only_one(folder, name);
}

/* A split model is one choice, for which the first of its parts that is there stands. */
static void group_gguf_parts(hr_folder *folder) {
    folder_entry *entries = folder->entries.items;

    for (size_t i = 0; i < folder->entries.count; i++) {
        const char *name = entries[i].name.data;
        const char *numbering = entries[i].kind == GGUF ? hr_gguf_numbering(name) : NULL;

        /* Sorting has put the names that start alike together. */
        for (size_t later = i + 1; numbering && later < folder->entries.count; later++) {
            if (strncmp(name, entries[later].name.data, (size_t)(numbering - name)) != 0) break;
            if (hr_gguf_same_model(name, entries[later].name.data)) entries[later].kind = LATER_GGUF_PART;
        }
    }
}

static void mark_used(hr_folder *folder, const char *path) {
    folder_entry *entry = find_entry(folder, path + hr_path_folder(path).size);

    if (entry) entry->used = true;
}

hr_status hr_folder_choose(const char *path, hr_checkpoint *checkpoint, hr_folder *folder) {
    const char *name = NULL;

    *folder = (hr_folder){.path = path};
    HR_TRY(hr_hub_snapshot(&folder->arena, &folder->path));
    HR_TRY(hr_folder_list(folder->path, add_entry, folder));
    if (folder->entries.count > 0) {
        qsort(folder->entries.items, folder->entries.count, sizeof(folder_entry), hr_compare_names);
    }
    group_gguf_parts(folder);
    HR_TRY(choose_name(folder, checkpoint, &name));
    return hr_path_join(&folder->arena, hr_text_of(folder->path), name, &folder->choice);
}

hr_status hr_folder_warn_of_strays(hr_folder *folder, hr_checkpoint *checkpoint) {
    mark_used(folder, folder->choice);
    for (size_t i = 0; i < checkpoint->files.count; i++) mark_used(folder, hr_checkpoint_file(checkpoint, i)->path);

    selection strays = select_entries(folder, INDEX, TENSORS);
    if (strays.count == 0 && hr_checkpoint_file(checkpoint, 0)->format == HR_FORMAT_GGUF) {
        strays = select_entries(folder, GGUF, LATER_GGUF_PART);
    }
    if (strays.count == 0) return HR_OK;
    return hr_catalogue_warn(checkpoint, "%s is the checkpoint, and other files in the folder are ignored: %s",
                             folder->choice, strays.names);
}

hr_status hr_folder_point_to_others(hr_folder *folder, hr_status status) {
    mark_used(folder, folder->choice);

    selection others = select_entries(folder, TENSORS, TENSORS);
    return others.count > 0 ? hr_fail(status, "%s; the folder also holds %s", hr_last_error(), others.names) : status;
}

bool hr_folder_has_moved_on(const hr_folder *folder, hr_checkpoint *checkpoint) {
    hr_folder again;
    bool moved =
        hr_folder_choose(folder->path, checkpoint, &again) == HR_OK && strcmp(again.choice, folder->choice) != 0;

    hr_folder_free(&again);
    return moved;
}

void hr_folder_free(hr_folder *folder) {
    hr_list_free(&folder->entries);
    hr_arena_free(&folder->arena);
}
