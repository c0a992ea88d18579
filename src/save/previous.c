/* Reads the indexes and shards that a save finds, to tell what it replaces from what it must leave.
 *
 * It removes the shards of its own name that the old index lists, unless another index lists them too. Of those that
 * no index lists, it removes the ones whose tensors are all in the old index or the new checkpoint. It is refused if a
 * listed shard has a tensor that is in neither, or if its single file is a shard of another index. */
#include "save/previous.h"

#include <fnmatch.h>

#include "base/os_path.h"
#include "base/text.h"
#include "format/entry.h"

static const char plan[] = "the plan of a save";

/* What follows the stem in the name of one of its shards. Some publishers put ".safetensors" first. */
static const char *numbering_of(const hr_shard_set *set, const char *name, bool *interim) {
    if (!hr_take_word(&name, set->stem)) return "";
    *interim = fnmatch(".headrace-???????????????\?-*", name, FNM_PATHNAME) == 0;
    if (*interim) return name + strlen(".headrace-0123456789abcdef");
    return fnmatch(".safetensors-*", name, 0) == 0 ? name + strlen(".safetensors") : name;
}

static bool is_own_shard(const hr_shard_set *set, const char *name, bool *interim) {
    const char *rest = numbering_of(set, name, interim);
    uint64_t number;

    return hr_take_word(&rest, "-") && hr_take_number(&rest, &number) && hr_take_word(&rest, "-of-") &&
           hr_take_number(&rest, &number) && strcmp(rest, ".safetensors") == 0;
}

static bool is_own(const hr_shard_set *set, const char *name) {
    return is_own_shard(set, name, &(bool){false}) || hr_same_name(name, set->single.text);
}

/* Whether a failure to read a file lies in the file. Any other stops the save, which could not tell what to keep. */
static hr_status excuse(const hr_output_folder *folder, const char *name, hr_status status) {
    hr_path route = hr_output_route(folder, name);
    const char *cause = hr_last_error();

    if (status == HR_BAD_FILE || status == HR_NOT_FOUND) return HR_OK;
    if (status != HR_IO_ERROR) return status;
    if (hr_output_is_barred(folder, name)) return HR_OK;
    if (!hr_take_word(&cause, route.text)) return status;
    /* The route means nothing to the caller. */
    return hr_fail(status, "%s%s", hr_output_path(folder, name).text, cause);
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

static hr_status note_other_index(void *context, const char *name) {
    hr_previous *self = context;
    hr_index other = {0};

    if (hr_entry_kind_of(name) != HR_ENTRY_INDEX || hr_same_name(name, self->set->index.text)) return HR_OK;
    hr_status status = read_index(&self->set->folder, name, &other);
    for (size_t i = 0; status == HR_OK && i < other.shards.count; i++) {
        hr_text shard = ((const hr_text *)other.shards.items)[i];

        if (!is_own(self->set, shard.data)) continue;
        status = hr_arena_keep(&self->arena, &shard) ? HR_APPEND(&self->shared, shard, plan) : hr_fail_memory(plan);
    }
    hr_index_free(&other);
    return status;
}

hr_status hr_previous_find_shared(hr_previous *self) {
    self->shared.count = 0;
    HR_TRY(hr_output_list(&self->set->folder, note_other_index, self));
    hr_list_sort(&self->shared, sizeof(hr_text));
    return HR_OK;
}

bool hr_previous_is_shared(const hr_previous *self, const char *name) {
    return hr_list_search(&self->shared, sizeof(hr_text), name);
}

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
        *out = (verdict){UNIQUE, hr_shown(tensor->name)};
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
    bool listed = hr_list_search(&self->index.shards, sizeof(hr_text), name);
    *out = listed || fnmatch("-????\?-of-?????*.safetensors", name + strlen(self->set->stem), 0) == 0;
    if (!*out) return HR_OK;
    HR_TRY(judge(self, name, &found));
    *out = found.kind == SUPERSEDED || (found.kind == DAMAGED && (needed || listed));
    return HR_OK;
}

static hr_status check_nothing_is_lost(const hr_previous *self) {
    const hr_shard_set *set = self->set;
    verdict found;

    if (self->had_single && hr_previous_is_shared(self, set->single.text)) {
        return hr_fail(HR_BAD_FILE, "%s: another index in the folder lists it as a shard, so save under another name",
                       hr_output_path(&set->folder, set->single.text).text);
    }
    HR_EACH(const hr_text, shard, self->index.shards) {
        if (!is_own(set, shard->data) || hr_previous_is_shared(self, shard->data)) continue;
        HR_TRY(judge(self, shard->data, &found));
        if (found.kind != UNIQUE) continue;
        return hr_fail(HR_BAD_FILE,
                       "%s: the save would destroy its tensor '%s', which the index does not list; save that too (a "
                       "load gives it with include_unlisted), save elsewhere, or remove the file",
                       hr_output_path(&set->folder, shard->data).text, found.tensor.text);
    }
    return HR_OK;
}

hr_status hr_previous_survey(const hr_shard_set *set, hr_previous *out) {
    const hr_contents *contents = &set->saver->contents;

    *out = (hr_previous){.set = set};
    HR_TRY(hr_save_check_target(&set->folder, set->single.text, &out->had_single));
    HR_TRY(hr_save_check_target(&set->folder, set->index.text, &out->had_index));
    if (out->had_index) HR_TRY(read_index(&set->folder, set->index.text, &out->index));
    for (size_t i = 0; i < contents->count; i++) HR_TRY(HR_APPEND(&out->tensors, contents->tensors[i].name, plan));
    HR_TRY(hr_names_build(&out->new_names, &out->tensors, sizeof(hr_text), 0));
    HR_TRY(hr_previous_find_shared(out));
    return check_nothing_is_lost(out);
}

/* Tensors may change shards, so every new file is as private as the most private old one. */
hr_status hr_previous_access(const hr_previous *self, hr_access *tensors, hr_access *index) {
    const hr_shard_set *set = self->set;

    HR_TRY(hr_access_include(tensors, &set->folder, set->single.text));
    HR_EACH(const hr_text, shard, self->index.shards) HR_TRY(hr_access_include(tensors, &set->folder, shard->data));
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
