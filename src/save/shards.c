/* A sharded save, up to the point where every byte is stored and nothing in the folder has changed. */
#include "save/shards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/os_path.h"
#include "base/os_thread.h"
#include "base/text.h"
#include "format/bounds.h"
#include "format/path.h"
#include "save/previous.h"

enum { LONGEST_STEM = 180, MOST_OPEN_DRAFTS = 64, LOCK_PAUSE_MS = 20 };
static const uint64_t default_shard_size = 50000000000; /* transformers' */

static hr_status check_stem(const char *stem) {
    hr_text name = hr_text_of(stem);

    if (name.size == 0 || name.size > LONGEST_STEM || stem[0] == '.' || strchr(stem, '/') || !hr_is_utf8(name)) {
        return hr_fail(HR_INVALID_ARGUMENT,
                       "the name '%s' must be 1 to %d bytes of UTF-8, with no slash and no dot first",
                       hr_shown(name).text, LONGEST_STEM);
    }
    const char *fault = hr_name_fault(stem, name.size);
    if (!fault) fault = hr_path_escape(stem);
    return fault ? hr_fail(HR_INVALID_ARGUMENT, "the name '%s' %s", hr_shown(name).text, fault) : HR_OK;
}

static hr_status name_files(hr_shard_set *set) {
    const size_t room = sizeof(hr_file_name);
    hr_token token = hr_token_make();

    set->drafts = calloc(set->count, sizeof *set->drafts);
    set->usual.shards = calloc(set->count, room);
    set->interim.shards = calloc(set->count, room);
    if (!set->drafts || !set->usual.shards || !set->interim.shards) return hr_fail_memory("the plan of a save");

    (void)snprintf(set->single.text, room, "%s.safetensors", set->stem);
    (void)snprintf(set->index.text, room, "%s.safetensors.index.json", set->stem);
    for (size_t i = 0; i < set->count; i++) {
        (void)snprintf(set->usual.shards[i].text, room, "%s-%05zu-of-%05zu.safetensors", set->stem, i + 1, set->count);
        (void)snprintf(set->interim.shards[i].text, room, "%s.headrace-%s-%05zu-of-%05zu.safetensors", set->stem,
                       token.text, i + 1, set->count);
    }
    if (set->count == 1) set->usual.shards[0] = set->single;
    return HR_OK;
}

static hr_status plan(hr_saver *saver, hr_shard_set *set) {
    uint64_t limit = saver->options.max_shard_size;
    hr_contents *contents = &saver->contents;

    set->stem = saver->options.name ? saver->options.name : HR_DEFAULT_STEM;
    HR_TRY(check_stem(set->stem));
    set->count = hr_contents_split(contents, limit ? limit : default_shard_size);
    if (set->count > HR_MAX_SHARDS) {
        return hr_fail(HR_INVALID_ARGUMENT, "%zu shards are over the limit of %d", set->count, HR_MAX_SHARDS);
    }
    if (set->count * contents->metadata_count > HR_MAX_METADATA) {
        return hr_fail(HR_INVALID_ARGUMENT, "the limit is %d metadata keys in all shards", HR_MAX_METADATA);
    }
    hr_contents_arrange(contents);
    return name_files(set);
}

static hr_status check_targets(const hr_shard_set *set) {
    bool exists;

    for (size_t i = 0; i < set->count; i++) {
        HR_TRY(hr_save_check_target(&set->folder, set->usual.shards[i].text, &exists));
    }
    HR_TRY(hr_save_check_target(&set->folder, set->single.text, &exists));
    return hr_save_check_target(&set->folder, set->index.text, &exists);
}

static hr_status draft_shards(hr_saver *saver, hr_shard_set *set) {
    const hr_contents *contents = &saver->contents;
    size_t end = 0;

    for (size_t i = 0; i < set->count; i++) {
        size_t first = end;

        while (end < contents->count && contents->tensors[end].shard == i) end++;
        HR_TRY(hr_saver_draft(saver, first, end - first, &set->folder, set->usual.shards[i].text, &set->drafts[i]));
        if (i >= MOST_OPEN_DRAFTS || set->folder.no_rename) HR_TRY(hr_draft_close(&set->drafts[i]));
    }
    return HR_OK;
}

static hr_status draft_index(const hr_saver *saver, hr_shard_set *set, hr_naming *naming) {
    hr_document text = {0};
    hr_status status = hr_write_index(&saver->contents, naming->shards, &text);

    if (status == HR_OK)
        status = hr_draft_create(&set->folder, set->index.text, text.size, &set->index_access, &naming->index);
    if (status == HR_OK) status = hr_draft_write(&naming->index, 0, &(hr_io_part){text.data, text.size}, 1);
    free(text.data);
    return status == HR_OK ? hr_draft_sync(&naming->index) : status;
}

static hr_status lock(hr_saver *saver, hr_shard_set *set, hr_status (*report)(hr_saver *)) {
    while (!hr_output_try_lock(&set->folder)) {
        hr_sleep(LOCK_PAUSE_MS);
        HR_TRY(report(saver));
    }
    return HR_OK;
}

/* Refuses now what the commit would refuse, and learns who may read the new files. */
static hr_status look_ahead(hr_saver *saver, hr_shard_set *set) {
    hr_previous previous;

    HR_TRY(lock(saver, set, hr_saver_report));
    hr_status status = hr_previous_survey(set, &previous);
    if (status == HR_OK) status = hr_previous_access(&previous, &saver->access, &set->index_access);
    hr_previous_free(&previous);
    hr_output_unlock(&set->folder);
    return status;
}

static hr_status replace_checkpoint(hr_saver *saver, hr_shard_set *set) {
    HR_TRY(look_ahead(saver, set));
    hr_output_sweep(&set->folder, SIZE_MAX);
    HR_TRY(draft_shards(saver, set));
    /* Both now, so that a disk that fills up cannot stop the change half way. */
    if (set->count > 1) HR_TRY(draft_index(saver, set, &set->usual));
    if (set->count > 1) HR_TRY(draft_index(saver, set, &set->interim));
    HR_TRY(hr_saver_last_call(saver));
    HR_TRY(lock(saver, set, hr_saver_last_call));
    return hr_shard_set_commit(set);
}

/* Without rename each file is written under its final name, which nothing has yet. The index comes last. */
static hr_status add_checkpoint(hr_saver *saver, hr_shard_set *set) {
    HR_TRY(draft_shards(saver, set));
    HR_TRY(hr_saver_last_call(saver));
    if (set->count > 1) HR_TRY(draft_index(saver, set, &set->usual));
    if (set->count > 1) HR_TRY(hr_draft_place(&set->usual.index, set->index.text));
    for (size_t i = 0; i < set->count; i++) HR_TRY(hr_draft_place(&set->drafts[i], set->usual.shards[i].text));
    return hr_save_after_replacing(hr_output_sync(&set->folder));
}

static hr_status attempt(void *context) {
    hr_shard_set *set = context;
    hr_saver *saver = set->saver;

    HR_TRY(check_targets(set));
    HR_TRY(hr_saver_begin(saver));

    hr_status status = set->folder.no_rename ? add_checkpoint(saver, set) : replace_checkpoint(saver, set);
    hr_draft_discard(&set->usual.index);
    hr_draft_discard(&set->interim.index);
    for (size_t i = 0; i < set->count; i++) hr_draft_discard(&set->drafts[i]);
    hr_output_unlock(&set->folder);
    return status;
}

static hr_status save(hr_saver *saver, const char *folder, hr_shard_set *set) {
    HR_TRY(plan(saver, set));
    HR_TRY(hr_output_open(folder, strlen(folder), true, &set->folder));
    HR_TRY(set->count == 1 ? hr_save_check_readers(&set->folder, set->single.text, set->index.text)
                           : hr_save_check_readers(&set->folder, set->index.text, set->single.text));
    return hr_output_persist(&set->folder, attempt, set);
}

hr_status hr_saver_to_folder(hr_saver *saver, const char *folder) {
    hr_shard_set set = {.folder = {.descriptor = -1, .lock = -1}, .saver = saver};
    hr_status status = save(saver, folder, &set);

    hr_output_close(&set.folder);
    free(set.drafts);
    free(set.usual.shards);
    free(set.interim.shards);
    return status;
}
