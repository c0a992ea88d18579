/* From a path to a catalogue: a folder leads to one file, and that file's contents say how to read it. */
#include "base/checked.h"
#include "base/settings.h"
#include "base/sized.h"
#include "format/bounds.h"
#include "format/folder.h"
#include "format/format.h"
#include "format/index.h"
#include "format/store/store.h"

enum { MOST_ATTEMPTS = 8 };

/* Passes on the `status` of a reading, which is void if a save has overtaken it. Two files tell:
 * - `named`, if the catalogue did not take it. A save replaces an index before it touches a shard that the index names,
 *   and a file that is not held can be replaced between its opening and its first read.
 * - The first of several, as a link to the folder may have been turned to another version between two of them. */
static hr_status note_if_overtaken(hr_checkpoint *checkpoint, hr_source *named, hr_status status) {
    hr_source *witnesses[] = {named, checkpoint->files.count > 1 ? hr_checkpoint_source(checkpoint, 0) : NULL};
    hr_message message;

    if (status != HR_OK && status != HR_NOT_FOUND && status != HR_BAD_FILE) return status;
    hr_message_save(&message);
    for (size_t i = 0; i < HR_COUNT(witnesses) && !checkpoint->overtaken; i++) {
        if (witnesses[i]) HR_TRY(hr_source_is_replaced(witnesses[i], &checkpoint->overtaken));
    }
    hr_message_restore(&message);
    return status;
}

/* Reads the file that was named, closes its header, and then reads the files that it leads to. */
static hr_status read_file(hr_checkpoint *checkpoint, const char *path, bool may_be_index) {
    hr_index index = {0};
    hr_header header;

    HR_TRY(hr_store_pin_folder(checkpoint->store, path, &checkpoint->arena, &checkpoint->pinned_folder));
    hr_status status = hr_header_open_in(checkpoint->store, path, &header);
    bool is_index = may_be_index && hr_header_is_json(&header);
    if (status == HR_OK) status = is_index ? hr_index_read(&header, &index) : hr_format_read_file(checkpoint, &header);
    hr_source *named = hr_header_take_source(&header);
    hr_header_close(&header);

    if (status == HR_OK)
        status = is_index ? hr_index_read_shards(&index, checkpoint) : hr_format_add_other_parts(checkpoint, path);
    hr_index_free(&index);
    status = note_if_overtaken(checkpoint, named, status);
    hr_source_close(named);
    return status;
}

static hr_status read_folder(hr_checkpoint *checkpoint, const char *path) {
    hr_folder folder;
    hr_status status = hr_folder_choose(path, checkpoint, &folder);

    hr_entry_kind wanted = checkpoint->torch_storages ? HR_ENTRY_PICKLE : HR_ENTRY_SAFETENSORS;
    if (status == HR_OK && checkpoint->format && hr_entry_kind_of(folder.name) != wanted) {
        status = hr_fail(HR_BAD_FILE, "%s is not one %s file, so load it as a whole model", folder.choice,
                         checkpoint->format->name);
    }
    if (status == HR_OK) status = read_file(checkpoint, folder.choice, !checkpoint->format);
    if (status == HR_OK && !(checkpoint->store && checkpoint->store->kind->keeps_strays))
        status = hr_folder_warn_of_strays(&folder, checkpoint);
    if (status == HR_NOT_FOUND && folder.choice && !checkpoint->overtaken) {
        HR_QUIETLY(checkpoint->overtaken = hr_folder_has_moved_on(&folder, checkpoint));
        status = hr_folder_point_to_others(&folder, status);
    }
    hr_folder_free(&folder);
    return status;
}

static hr_status read_options(const hr_checkpoint_options *options, hr_checkpoint_options *out) {
    HR_TRY(hr_sized_read(options, "hr_checkpoint_options", out, sizeof *out));
    out->single_file |= out->torch_storages == HR_ON;
    return hr_switch_gather("HEADRACE_IGNORE_TRAILING_BYTES", "hr_checkpoint_options.ignore_trailing_bytes",
                            &out->ignore_trailing_bytes);
}

static hr_status create(const char *path, const hr_checkpoint_options *options, hr_checkpoint **out) {
    HR_TRY(hr_catalogue_create(path, out));
    (*out)->format = options->single_file ? &hr_safetensors_format : NULL;
    (*out)->torch_storages = options->torch_storages == HR_ON;
    if ((*out)->torch_storages) (*out)->format = &hr_torch_format;
    (*out)->skip_arrays = options->skip_arrays;
    (*out)->ignore_trailing_bytes = options->ignore_trailing_bytes == HR_ON;
    return HR_OK;
}

typedef struct opening {
    const char *path;
    hr_checkpoint_options options;
    hr_checkpoint **out;
} opening;

/* `store` is NULL for a path of this machine. */
static hr_status open_in(hr_store *store, void *context) {
    const opening *wanted = context;
    const char *path = store ? store->path : wanted->path;
    bool single_file = wanted->options.single_file;
    hr_checkpoint *checkpoint;
    hr_path_kind kind;

    HR_TRY(store ? hr_store_examine(store, &kind) : hr_path_examine(path, &kind));
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        HR_TRY(create(path, &wanted->options, &checkpoint));
        checkpoint->store = store;

        hr_status status = kind == HR_PATH_FOLDER && (store || !single_file)
                               ? read_folder(checkpoint, path)
                               : read_file(checkpoint, path, !single_file);
        bool overtaken = checkpoint->overtaken;
        checkpoint->store = NULL;
        if (status == HR_OK && !overtaken) {
            *wanted->out = checkpoint;
            return HR_OK;
        }
        hr_checkpoint_close(checkpoint);
        if (store) hr_store_forget_opened(store);
        if (status == HR_NOT_FOUND && kind == HR_PATH_ABSENT) return hr_hub_suggest(path, status);
        if (!overtaken) return status == HR_BAD_FILE && kind == HR_PATH_FILE ? hr_advise_by_name(path, status) : status;
    }
    return hr_fail(HR_BAD_FILE, "%s: it was replaced each of the %d times that it was being read; open it again", path,
                   MOST_ATTEMPTS);
}

hr_status hr_checkpoint_open(const char *path, const hr_checkpoint_options *options, hr_checkpoint **out) {
    opening wanted = {.path = path, .out = out};

    if (out) *out = NULL;
    if (!path || !out) return hr_fail_null(!path ? "path" : "out");
    HR_TRY(read_options(options, &wanted.options));
    if (path[0] == '\0') return hr_fail(HR_NOT_FOUND, "the path of the checkpoint is empty");
    return hr_is_address(path) ? hr_store_run(path, wanted.options.remote, open_in, &wanted) : open_in(NULL, &wanted);
}

static hr_status check_sources(hr_source *const *sources, size_t count) {
    if (!sources) return hr_fail_null("sources");
    if (count == 0 || count > HR_MAX_SHARDS) {
        return hr_fail(HR_INVALID_ARGUMENT, "count is %zu, but must be from 1 to %d", count, HR_MAX_SHARDS);
    }
    for (size_t i = 0; i < count; i++) {
        if (!sources[i]) return hr_fail(HR_INVALID_ARGUMENT, "sources[%zu] is NULL", i);
    }
    return HR_OK;
}

static hr_status read_source(hr_checkpoint *checkpoint, hr_source *source) {
    hr_header header;
    hr_status status = hr_header_begin(source, &header);

    if (status == HR_OK) status = hr_format_read_file(checkpoint, &header);
    hr_header_close(&header);
    return status;
}

hr_status hr_checkpoint_open_sources(hr_source *const *sources, size_t count, const hr_checkpoint_options *options,
                                     hr_checkpoint **out) {
    hr_checkpoint_options chosen;
    hr_checkpoint *checkpoint = NULL;
    hr_status status = out ? check_sources(sources, count) : hr_fail_null("out");
    size_t taken = 0;

    if (status == HR_OK) status = read_options(options, &chosen);
    if (status == HR_OK) status = create(sources[0]->name, &chosen, &checkpoint);
    while (status == HR_OK && taken < count) status = read_source(checkpoint, sources[taken++]);
    if (status == HR_OK) status = hr_format_join(checkpoint);
    while (sources && taken < count) hr_source_close(sources[taken++]);
    if (status != HR_OK) hr_checkpoint_close(checkpoint);
    if (out) *out = status == HR_OK ? checkpoint : NULL;
    return status;
}
