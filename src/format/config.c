/* The one thing that a model's config.json can say about its checkpoint: which file it is. */
#include "format/folder.h"
#include "format/path.h"

static const char weights_key[] = "transformers_weights";

static hr_status read_weights(hr_header *header, hr_checkpoint *checkpoint, hr_text *name) {
    hr_json json;
    hr_text key;

    HR_TRY(hr_header_read_document(header, &json));
    bool mentions_weights = memmem(header->text, header->size, weights_key, strlen(weights_key)) != NULL;

    hr_json_enter_object(&json);
    while (hr_json_next_key(&json, &key)) {
        if (!hr_text_is(key, weights_key)) {
            hr_json_skip(&json);
        } else if (hr_json_take_null(&json)) {
            name->data = NULL;
        } else {
            hr_json_string(&json, name);
        }
    }
    if (hr_json_finish(&json)) return HR_OK;

    /* Damage stops the opening only where it could have us take the wrong file. */
    if (mentions_weights || name->data) {
        return hr_fail(HR_BAD_FILE, "%s: it has %s but is invalid at byte %zu: %s", header->path, weights_key,
                       json.fault_offset, json.fault);
    }
    return hr_catalogue_warn(checkpoint, "%s is ignored, as it is invalid at byte %zu: %s", header->path,
                             json.fault_offset, json.fault);
}

hr_status hr_config_weights(const char *path, hr_checkpoint *checkpoint, hr_arena *arena, const char **name) {
    hr_text weights = {0};
    hr_path_kind kind = HR_PATH_FILE;
    hr_header header;

    *name = NULL;
    if (!checkpoint->store) HR_TRY(hr_path_examine(path, &kind));
    if (kind != HR_PATH_FILE && kind != HR_PATH_BROKEN_LINK) return HR_OK;

    hr_status status = hr_header_open_in(checkpoint->store, path, &header);
    if (status == HR_OK) status = read_weights(&header, checkpoint, &weights);
    if (status == HR_OK && weights.data) status = hr_path_confine(arena, path, &weights);
    if (status == HR_OK) *name = weights.data;
    hr_header_close(&header);
    return status;
}
