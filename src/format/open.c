/* From a path to a catalogue: a folder leads to one file, and that file's contents say how to read it. */
#include "base/sized.h"
#include "format/folder.h"
#include "format/gguf.h"
#include "format/index.h"
#include "format/safetensors.h"

/* Closes the source before the shards are opened. */
static hr_status read_index(hr_checkpoint *checkpoint, hr_source *source) {
    hr_index index = {0};
    hr_status status = hr_index_read(source, &index);

    hr_source_close(source);
    if (status == HR_OK) status = hr_index_read_shards(&index, checkpoint);
    hr_index_free(&index);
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
    HR_TRY(hr_catalogue_create(path, &checkpoint));
    checkpoint->skip_arrays = chosen.skip_arrays;

    hr_status status = kind == HR_PATH_FOLDER && !chosen.single_file ? read_folder(checkpoint, path)
                                                                     : read_file(checkpoint, path, !chosen.single_file);
    if (status != HR_OK) {
        hr_checkpoint_close(checkpoint);
        return status;
    }
    *out = checkpoint;
    return HR_OK;
}
