/* From a path to a catalogue: a folder leads to one file, and that file's contents say how to read it. */
#include "base/sized.h"
#include "format/folder.h"
#include "format/gguf.h"
#include "format/index.h"
#include "format/safetensors.h"

enum { MOST_ATTEMPTS = 8 };

/* A save replaces the index before it touches a shard that the index names. So if the index is still in place after
 * the last shard has been read, all of them are of its version. Closes the source before the shards are opened. */
static hr_status read_index(hr_checkpoint *checkpoint, hr_source *source) {
    hr_file_identity identity = source->identity;
    const char *path = source->path;
    hr_message message;
    hr_index index = {0};
    hr_status status = hr_index_read(source, &index);

    hr_source_close(source);
    if (status == HR_OK) status = hr_index_read_shards(&index, checkpoint);
    hr_index_free(&index);
    if (status != HR_OK && status != HR_NOT_FOUND && status != HR_BAD_FILE) return status;
    hr_message_save(&message);
    HR_TRY(hr_source_is_replaced(path, &identity, &checkpoint->overtaken));
    hr_message_restore(&message);
    return status;
}

static hr_status read_source(hr_checkpoint *checkpoint, hr_source *source, bool any_kind) {
    if (any_kind && hr_source_is_gguf(source)) return hr_gguf_read(checkpoint, source);
    if (any_kind && hr_source_is_json(source)) return read_index(checkpoint, source);
    return hr_safetensors_read(checkpoint, source);
}

static hr_status read_file(hr_checkpoint *checkpoint, const char *path, bool any_kind) {
    hr_source source;
    hr_status status = hr_source_open(path, &source);

    if (status == HR_OK) status = read_source(checkpoint, &source, any_kind);
    hr_source_close(&source);
    return status;
}

static hr_status read_folder(hr_checkpoint *checkpoint, const char *path) {
    hr_folder folder;
    hr_status status = hr_folder_choose(path, checkpoint, &folder);

    if (status == HR_OK) status = read_file(checkpoint, folder.choice, true);
    if (status == HR_OK) status = hr_folder_warn_of_strays(&folder, checkpoint);
    if (status == HR_NOT_FOUND && folder.choice && !checkpoint->overtaken) {
        hr_message message;

        hr_message_save(&message);
        checkpoint->overtaken = hr_folder_has_moved_on(&folder, checkpoint);
        hr_message_restore(&message);
        status = hr_folder_point_to_others(&folder, status);
    }
    hr_folder_free(&folder);
    return status;
}

hr_status hr_checkpoint_open(const char *path, const hr_checkpoint_options *options, hr_checkpoint **out) {
    hr_checkpoint_options chosen;
    hr_checkpoint *checkpoint;
    hr_path_kind kind;

    if (out) *out = NULL;
    if (!path || !out) return hr_fail_null(!path ? "path" : "out");
    HR_TRY(hr_sized_read(options, "hr_checkpoint_options", &chosen, sizeof chosen));
    if (path[0] == '\0') return hr_fail(HR_NOT_FOUND, "the path of the checkpoint is empty");
    HR_TRY(hr_path_examine(path, &kind));
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        HR_TRY(hr_catalogue_create(path, &checkpoint));
        checkpoint->skip_arrays = chosen.skip_arrays;

        hr_status status = kind == HR_PATH_FOLDER && !chosen.single_file
                               ? read_folder(checkpoint, path)
                               : read_file(checkpoint, path, !chosen.single_file);
        bool overtaken = checkpoint->overtaken;
        if (status == HR_OK && !overtaken) {
            *out = checkpoint;
            return HR_OK;
        }
        hr_checkpoint_close(checkpoint);
        if (!overtaken) return status;
    }
    return hr_fail(HR_BAD_FILE, "%s: it was replaced each of the %d times that it was being read; open it again", path,
                   MOST_ATTEMPTS);
}
