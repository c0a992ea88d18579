/* Reads the indexes and shards that a save finds, to tell what it replaces from what it must leave.
 *
 * It removes the shards of its own name that the old index lists, unless another index lists them too. Of those that
 * no index lists, it removes the ones whose tensors are all in the old index or the new checkpoint. It is refused if a
 * listed shard has a tensor that is in neither, or if its single file is a shard of another index. */
#include "save/previous.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/os_path.h"
#include "base/text.h"
#include "format/entry.h"

/* What follows the stem in the name of one of its shards. Some publishers put ".safetensors" first. */
static const char *numbering_of(const hr_shard_set *set, const char *name, bool *interim) {
    size_t stem_size = strlen(set->stem);

    if (strncmp(name, set->stem, stem_size) != 0) return "";
    name += stem_size;
    *interim = fnmatch(".headrace-???????????????\?-*", name, FNM_PATHNAME) == 0;
    if (*interim) return name + strlen(".headrace-0123456789abcdef");
    return fnmatch(".safetensors-*", name, 0) == 0 ? name + strlen(".safetensors") : name;
}

static bool skip_number_after(const char **text, const char *mark) {
    if (strncmp(*text, mark, strlen(mark)) != 0) return false;

    size_t digits = strspn(*text + strlen(mark), "0123456789");
    *text += strlen(mark) + digits;
    return digits > 0;
}

static bool is_own_shard(const hr_shard_set *set, const char *name, bool *interim) {
    const char *rest = numbering_of(set, name, interim);

    return skip_number_after(&rest, "-") && skip_number_after(&rest, "-of-") && strcmp(rest, ".safetensors") == 0;
}

static bool is_own(const hr_shard_set *set, const char *name) {
    return is_own_shard(set, name, &(bool){false}) || hr_same_name(name, set->single.text);
}

/* Whether a failure to read a file lies in the file. Any other stops the save, which could not tell what to keep. */
static hr_status excuse(const hr_output_folder *folder, const char *name, hr_status status) {
    hr_path route = hr_output_route(folder, name);

    if (status == HR_BAD_FILE || status == HR_NOT_FOUND) return HR_OK;
    if (status != HR_IO_ERROR) return status;
    if (hr_output_is_barred(folder, name)) return HR_OK;
    if (strncmp(hr_last_error(), route.text, strlen(route.text)) != 0) return status;
    /* The route means nothing to the caller. */
    return hr_fail(status, "%s%s", hr_output_path(folder, name).text, hr_last_error() + strlen(route.text));
}

/* One that is damaged or forbidden lists nothing. */
static hr_status read_index(const hr_output_folder *folder, const char *name, hr_index *out) {
    hr_message message;

    hr_message_save(&message);
    hr_status status = hr_index_open(NULL, hr_output_route(folder, name).text, out);
    out->path = NULL;
    if (status == HR_OK) return HR_OK;
    hr_index_free(out);
    *out = (hr_index){0};
    HR_TRY(excuse(folder, name, status));
    hr_message_restore(&message);
    return HR_OK;
}

static hr_status push_text(hr_list *list, hr_text text) {
    hr_text *place = hr_list_push(list, sizeof text);

    if (!place) return hr_fail_memory("the plan of a save");
    *place = text;
    return HR_OK;
}

static hr_status note_other_index(void *context, const char *name) {
    hr_previous *self = context;
    hr_index other = {0};

    if (hr_entry_kind_of(name) != HR_ENTRY_INDEX || hr_same_name(name, self->set->index.text)) return HR_OK;
    hr_status status = read_index(&self->set->folder, name, &other);
    for (size_t i = 0; status == HR_OK && i < other.shards.count; i++) {
        hr_text shard = ((const hr_text *)other.shards.items)[i];

        if (!is_own(self->set, shard.data)) continue;
        status = hr_arena_keep(&self->arena, &shard) ? push_text(&self->shared, shard) : hr_fail_memory("a path");
    }
    hr_index_free(&other);
    return status;
}

static bool holds(const hr_list *sorted, const char *name) {
    hr_text key = hr_text_of(name);

    return sorted->count > 0 && bsearch(&key, sorted->items, sorted->count, sizeof key, hr_compare_names);
}

hr_status hr_previous_find_shared(hr_previous *self) {
    self->shared.count = 0;
    HR_TRY(hr_folder_list(hr_output_route(&self->set->folder, ".").text, note_other_index, self));
    if (self->shared.count > 0) qsort(self->shared.items, self->shared.count, sizeof(hr_text), hr_compare_names);
    return HR_OK;
}

bool hr_previous_is_shared(const hr_previous *self, const char *name) { return holds(&self->shared, name); }

typedef struct verdict {
    enum { SUPERSEDED, DAMAGED, FORBIDDEN, UNIQUE } kind;
    hr_short_text tensor; /* for UNIQUE: one that neither the old index lists nor the new checkpoint holds */
} verdict;

static hr_status judge(const hr_previous *self, const char *name, verdict *out) {
    const hr_checkpoint_options options = {
        .struct_size = sizeof options, .single_file = true, .ignore_trailing_bytes = HR_ON};
    const hr_output_folder *folder = &self->set->folder;
    const hr_tensor_info *tensor;
    hr_checkpoint *shard;
    hr_message message;

    hr_message_save(&message);
    hr_status status = hr_checkpoint_open(hr_output_route(folder, name).text, &options, &shard);
    out->kind = status == HR_OK ? SUPERSEDED : status == HR_IO_ERROR ? FORBIDDEN : DAMAGED;
    for (size_t i = 0; out->kind == SUPERSEDED && (tensor = hr_checkpoint_tensor(shard, i)); i++) {
        if (hr_names_find(&self->index.names, tensor->name) != HR_NO_ITEM) continue;
        if (hr_names_find(&self->new_names, tensor->name) != HR_NO_ITEM) continue;
        *out = (verdict){UNIQUE, hr_shorten(tensor->name.data, tensor->name.size)};
    }
    hr_checkpoint_close(shard);
    HR_TRY(excuse(folder, name, status));
    hr_message_restore(&message);
    return HR_OK;
}

hr_status hr_previous_is_spent(const hr_previous *self, const char *name, bool needed, bool *out) {
    bool interim = false;
    verdict found;

    *out = is_own_shard(self->set, name, &interim) && !hr_previous_is_shared(self, name);
    /* Only a save gives interim names, and it lists every tensor that it writes. */
    if (!*out || interim) return HR_OK;

    /* With a shorter number, as in "epoch-3-of-10", a file that the index does not list is a checkpoint of its own. */
    bool listed = holds(&self->index.shards, name);
    *out = listed || fnmatch("-????\?-of-?????*.safetensors", name + strlen(self->set->stem), 0) == 0;
    if (!*out) return HR_OK;
    HR_TRY(judge(self, name, &found));
    *out = found.kind == SUPERSEDED || (found.kind == DAMAGED && (needed || listed));
    return HR_OK;
}

static hr_status check_nothing_is_lost(const hr_previous *self) {
    const hr_shard_set *set = self->set;
    const hr_text *shards = self->index.shards.items;
    verdict found;

    if (self->had_single && hr_previous_is_shared(self, set->single.text)) {
        return hr_fail(HR_BAD_FILE, "%s: another index in the folder lists it as a shard, so save under another name",
                       hr_output_path(&set->folder, set->single.text).text);
    }
    for (size_t i = 0; i < self->index.shards.count; i++) {
        if (!is_own(set, shards[i].data) || hr_previous_is_shared(self, shards[i].data)) continue;
        HR_TRY(judge(self, shards[i].data, &found));
        if (found.kind != UNIQUE) continue;
        return hr_fail(HR_BAD_FILE,
                       "%s: the save would destroy its tensor '%s', which the index does not list; save that too (a "
                       "load gives it with include_unlisted), save elsewhere, or remove the file",
                       hr_output_path(&set->folder, shards[i].data).text, found.tensor.text);
    }
    return HR_OK;
}

hr_status hr_previous_survey(const hr_shard_set *set, hr_previous *out) {
    *out = (hr_previous){.set = set};
    HR_TRY(hr_save_check_target(&set->folder, set->single.text, &out->had_single));
    HR_TRY(hr_save_check_target(&set->folder, set->index.text, &out->had_index));
    if (out->had_index) HR_TRY(read_index(&set->folder, set->index.text, &out->index));
    for (size_t i = 0; i < set->contents->count; i++) HR_TRY(push_text(&out->tensors, set->contents->tensors[i].name));
    HR_TRY(hr_names_build(&out->new_names, &out->tensors, sizeof(hr_text), 0));
    HR_TRY(hr_previous_find_shared(out));
    return check_nothing_is_lost(out);
}

/* Tensors may change shards, so every new file is as private as the most private old one. */
hr_status hr_previous_access(const hr_previous *self, hr_access *tensors, hr_access *index) {
    const hr_shard_set *set = self->set;
    const hr_text *shards = self->index.shards.items;

    HR_TRY(hr_access_include(tensors, &set->folder, set->single.text));
    for (size_t i = 0; i < self->index.shards.count; i++)
        HR_TRY(hr_access_include(tensors, &set->folder, shards[i].data));
    for (size_t i = 0; i < set->count; i++) HR_TRY(hr_access_include(tensors, &set->folder, set->usual.shards[i].text));
    HR_TRY(hr_access_include(index, &set->folder, set->index.text));
    if (!index->known) *index = *tensors;
    if (!tensors->known) *tensors = *index;
    return HR_OK;
}

void hr_previous_free(hr_previous *self) {
    hr_names_free(&self->new_names);
    hr_list_free(&self->tensors);
    hr_list_free(&self->shared);
    hr_arena_free(&self->arena);
    hr_index_free(&self->index);
}
