/* Changes a folder from its old checkpoint to the new one, so that a reader finds one of them whole after every step.
 * While both a single file and an index are there, readers take the one or the other by its name, and both are whole.
 * A sync of the folder comes between any two steps whose order matters.
 *
 * New shards first have interim names. Those stay after a crash, on a file system with no hard links, or when a file
 * that must be left has the usual name. */
#include <stdlib.h>

#include "base/error.h"
#include "base/os_path.h"
#include "save/previous.h"
#include "save/shards.h"

typedef struct change {
    hr_shard_set *set;
    hr_previous old;
    hr_naming *naming; /* under which the new shards are found */
    size_t placed;
    bool index_placed;
} change;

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

/* A name that an index lists is taken even if its file is missing: a new shard would complete that set. */
static hr_status find_taken_name(const change *self, bool old_index_stands, bool *taken) {
    const hr_shard_set *set = self->set;
    const hr_text *listed = self->old.index.shards.items;

    *taken = false;
    for (size_t i = 0; i < set->count && !*taken; i++) {
        HR_TRY(hr_save_check_target(&set->folder, set->usual.shards[i].text, taken));
        *taken |= hr_previous_is_shared(&self->old, set->usual.shards[i].text);
    }
    for (size_t i = 0; old_index_stands && i < self->old.index.shards.count && !*taken; i++) {
        *taken = is_among(set, &set->usual, listed[i].data);
    }
    return HR_OK;
}

static hr_status survey(change *self) {
    bool taken = false;

    HR_TRY(hr_previous_survey(self->set, &self->old));
    if (self->set->count > 1) HR_TRY(find_taken_name(self, true, &taken));
    self->naming = taken ? &self->set->interim : &self->set->usual;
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
    if (!self->old.had_single) return HR_OK;
    HR_TRY(hr_output_sync(&set->folder));
    return hr_output_remove(&set->folder, set->single.text);
}

/* The old checkpoint still stands. An index that it hid is gone for good, so ours stays in that one's place. */
static void withdraw(const change *self) {
    const hr_shard_set *set = self->set;

    if (!self->index_placed || (!self->old.had_index && hr_output_remove(&set->folder, set->index.text) == HR_OK)) {
        for (size_t i = 0; i < self->placed; i++) (void)hr_output_remove(&set->folder, self->naming->shards[i].text);
    }
}

/* The old checkpoint's shards, and those of a save that was killed. */
static hr_status remove_if_spent(void *context, const char *name) {
    const change *self = context;
    bool spent = false;

    if (is_among(self->set, self->naming, name)) return HR_OK;
    HR_TRY(hr_previous_is_spent(&self->old, name, is_among(self->set, &self->set->usual, name), &spent));
    return spent ? hr_output_remove(&self->set->folder, name) : HR_OK;
}

/* A shard needs both names until the index changes. Without hard links, or if a file that must stay has the usual name,
 * it keeps the interim one, which readers take just as well. */
static hr_status take_usual_names(const change *self) {
    hr_shard_set *set = self->set;
    bool linked = true;
    bool taken;

    HR_TRY(find_taken_name(self, false, &taken));
    if (taken) return HR_OK;
    for (size_t i = 0; i < set->count && linked; i++) {
        HR_TRY(hr_output_link(&set->folder, set->interim.shards[i].text, set->usual.shards[i].text, &linked));
    }
    if (!linked) return HR_OK;
    HR_TRY(hr_output_sync(&set->folder));
    HR_TRY(hr_draft_place(&set->usual.index, set->index.text));
    HR_TRY(hr_output_sync(&set->folder));
    for (size_t i = 0; i < set->count; i++) HR_TRY(hr_output_remove(&set->folder, set->interim.shards[i].text));
    return HR_OK;
}

static hr_status tidy(change *self) {
    hr_shard_set *set = self->set;

    HR_TRY(hr_output_sync(&set->folder));
    if (set->count == 1 && self->old.had_index) {
        HR_TRY(hr_output_remove(&set->folder, set->index.text));
        HR_TRY(hr_output_sync(&set->folder));
    }
    HR_TRY(hr_previous_find_shared(&self->old));
    HR_TRY(hr_output_list(&set->folder, remove_if_spent, self));
    return self->naming == &set->interim ? take_usual_names(self) : HR_OK;
}

hr_status hr_shard_set_commit(hr_shard_set *set) {
    change self = {.set = set};
    hr_status status = survey(&self);

    if (status == HR_OK) {
        status = set->count == 1 ? hr_draft_place(set->drafts, set->single.text) : switch_to_shards(&self);
    }
    if (status == HR_OK) {
        status = hr_save_after_replacing(tidy(&self));
    } else if (self.index_placed && self.old.had_index && strcmp(set->stem, HR_DEFAULT_STEM) != 0) {
        status = hr_save_after_replacing(status); /* under such a name the single file hides no index */
    } else {
        HR_QUIETLY(withdraw(&self));
    }
    hr_previous_free(&self.old);
    return status;
}
