/* Changes a folder from its old checkpoint to the new one, so that a reader finds one of them whole after every step.
 * Readers take the single file if there is one, and else the index. So the change is one of three steps: a new single
 * file arrives; a new index arrives; or the old single file, which hid the new index, goes. A sync of the folder comes
 * between any two steps whose order matters. */
#include <fnmatch.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/os_path.h"
#include "format/index.h"
#include "save/shards.h"

typedef struct change {
    hr_shard_set *set;
    hr_index old; /* empty if there is none that can be read */
    bool had_single;
    bool had_index;
    hr_naming *naming; /* under which the new shards are found */
    size_t placed;
    bool index_placed;
} change;

/* A damaged or forbidden index is replaced like any other, but cannot say which files are its shards. One that the
 * system fails to read this time stops the save, which would leave those behind for good. */
static hr_status read_old_index(change *self) {
    hr_path path = hr_output_route(&self->set->folder, self->set->index.text);
    hr_message message;
    hr_header source;

    hr_message_save(&message);
    hr_status status = hr_header_open(path.text, &source);
    if (status == HR_OK) status = hr_index_read(&source, &self->old);
    hr_header_close(&source);
    self->old.path = NULL;
    if (status == HR_OUT_OF_MEMORY) return status;
    if (status == HR_IO_ERROR && !hr_output_is_barred(&self->set->folder, self->set->index.text)) {
        if (strncmp(hr_last_error(), path.text, strlen(path.text)) != 0) return status;
        /* The route means nothing to the caller. */
        return hr_fail(status, "%s%s", hr_output_path(&self->set->folder, self->set->index.text).text,
                       hr_last_error() + strlen(path.text));
    }
    if (status != HR_OK) self->old.shards.count = 0;
    hr_message_restore(&message);
    return HR_OK;
}

/* Whether the system takes `name` for a file of the new checkpoint under `naming`. */
static bool is_among(const hr_shard_set *set, const hr_naming *naming, const char *name) {
    const char *total = strrchr(name, '-');
    const size_t before_total = strlen("-of");

    if (set->count == 1) return hr_same_name(name, set->single.text);
    if (!total || (size_t)(total - name) < before_total) return false;

    const char *digits = total - before_total;
    while (digits > name && digits[-1] != '-') digits--;
    size_t number = strtoull(digits, NULL, 10);
    return number >= 1 && number <= set->count && hr_same_name(name, naming->shards[number - 1].text);
}

static hr_status survey(change *self) {
    hr_shard_set *set = self->set;
    bool taken = false;

    HR_TRY(hr_save_check_target(&set->folder, set->single.text, &self->had_single));
    HR_TRY(hr_save_check_target(&set->folder, set->index.text, &self->had_index));
    if (self->had_index) HR_TRY(read_old_index(self));
    for (size_t i = 0; set->count > 1 && i < set->count && !taken; i++) {
        HR_TRY(hr_save_check_target(&set->folder, set->usual.shards[i].text, &taken));
    }
    /* A name that the old index lists is taken even if its file is missing: a new shard would complete the set. */
    const hr_text *listed = self->old.shards.items;
    for (size_t i = 0; set->count > 1 && i < self->old.shards.count && !taken; i++) {
        taken = is_among(set, &set->usual, listed[i].data);
    }
    self->naming = taken ? &set->interim : &set->usual;
    return HR_OK;
}

static hr_status switch_to_shards(change *self) {
    hr_shard_set *set = self->set;

    for (; self->placed < set->count; self->placed++) {
        HR_TRY(hr_draft_place(&set->drafts[self->placed], self->naming->shards[self->placed].text));
    }
    HR_TRY(hr_output_sync(&set->folder));
    HR_TRY(hr_draft_place(&self->naming->index, set->index.text));
    self->index_placed = true;
    if (!self->had_single) return HR_OK;
    HR_TRY(hr_output_sync(&set->folder));
    return hr_output_remove(&set->folder, set->single.text);
}

/* The old checkpoint still stands. An index that it hid is gone for good, so ours stays in that one's place. */
static void withdraw(const change *self) {
    const hr_shard_set *set = self->set;
    hr_message message;

    hr_message_save(&message);
    if (!self->index_placed || (!self->had_index && hr_output_remove(&set->folder, set->index.text) == HR_OK)) {
        for (size_t i = 0; i < self->placed; i++) (void)hr_output_remove(&set->folder, self->naming->shards[i].text);
    }
    hr_message_restore(&message);
}

static bool is_new(const change *self, const char *name) { return is_among(self->set, self->naming, name); }

/* An index may name any file, so only what can be a shard of this folder goes. */
static hr_status remove_old_shards(const change *self) {
    const hr_text *shards = self->old.shards.items;

    for (size_t i = 0; i < self->old.shards.count; i++) {
        if (fnmatch("*.safetensors", shards[i].data, FNM_PATHNAME) != 0 || is_new(self, shards[i].data)) continue;
        HR_TRY(hr_output_remove(&self->set->folder, shards[i].data));
    }
    return HR_OK;
}

/* A shard needs both names until the index changes. Without hard links it keeps the interim one, which readers take
 * just as well. */
static hr_status take_usual_names(change *self) {
    hr_shard_set *set = self->set;
    bool linked = true;

    for (size_t i = 0; i < set->count; i++) HR_TRY(hr_output_remove(&set->folder, set->usual.shards[i].text));
    for (size_t i = 0; i < set->count && linked; i++) {
        HR_TRY(hr_output_link(&set->folder, set->interim.shards[i].text, set->usual.shards[i].text, &linked));
    }
    if (!linked) return HR_OK;
    HR_TRY(hr_output_sync(&set->folder));
    HR_TRY(hr_draft_place(&set->usual.index, set->index.text));
    self->naming = &set->usual;
    return hr_output_sync(&set->folder);
}

/* Ours, and those of a save that was killed. */
static hr_status remove_if_interim(void *context, const char *name) {
    const change *self = context;
    size_t stem_size = strlen(self->set->stem);

    if (strncmp(name, self->set->stem, stem_size) != 0 || is_new(self, name)) return HR_OK;
    if (fnmatch(".headrace-????????????????"
                "-[0-9]*-of-[0-9]*.safetensors",
                name + stem_size, 0) != 0)
        return HR_OK;
    return hr_output_remove(&self->set->folder, name);
}

static hr_status tidy(change *self) {
    hr_shard_set *set = self->set;

    HR_TRY(hr_output_sync(&set->folder));
    HR_TRY(remove_old_shards(self));
    /* After its shards, so that it still lists them for the next save if this one is killed. */
    if (set->count == 1 && self->had_index) HR_TRY(hr_output_remove(&set->folder, set->index.text));
    if (self->naming == &set->interim) HR_TRY(take_usual_names(self));
    return hr_folder_list(hr_output_route(&set->folder, ".").text, remove_if_interim, self);
}

hr_status hr_shard_set_commit(hr_shard_set *set) {
    change self = {.set = set};
    hr_status status = survey(&self);

    if (status == HR_OK) {
        status = set->count == 1 ? hr_draft_place(set->drafts, set->single.text) : switch_to_shards(&self);
    }
    if (status == HR_OK) {
        status = hr_save_after_replacing(tidy(&self));
    } else {
        withdraw(&self);
    }
    hr_index_free(&self.old);
    return status;
}
