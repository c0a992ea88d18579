/* The questions that an open checkpoint answers. */
#include "format/catalogue.h"

#include <stdlib.h>

#include "base/text.h"
#include "format/builder.h"

void hr_checkpoint_close(hr_checkpoint *checkpoint) {
    if (!checkpoint) return;
    hr_names_free(&checkpoint->names);
    hr_list_free(&checkpoint->warnings);
    hr_list_free(&checkpoint->tensors);
    hr_list_free(&checkpoint->files);
    hr_arena_free(&checkpoint->arena);
    free(checkpoint);
}

size_t hr_checkpoint_tensor_count(const hr_checkpoint *checkpoint) {
    return checkpoint ? checkpoint->tensors.count : 0;
}

const hr_tensor_info *hr_checkpoint_tensor(const hr_checkpoint *checkpoint, size_t index) {
    if (index >= hr_checkpoint_tensor_count(checkpoint)) return NULL;
    return (const hr_tensor_info *)checkpoint->tensors.items + index;
}

hr_status hr_checkpoint_find(const hr_checkpoint *checkpoint, const char *name, size_t size, size_t *index) {
    if (!checkpoint || !name || !index) return hr_fail_null(!checkpoint ? "checkpoint" : !name ? "name" : "index");

    size_t found = hr_names_find(&checkpoint->names, (hr_text){name, size});
    if (found == HR_NO_ITEM) {
        return hr_fail(HR_NOT_FOUND, "%s: it has no tensor named '%s'", checkpoint->path, hr_shorten(name, size).text);
    }
    *index = found;
    return HR_OK;
}

size_t hr_checkpoint_file_count(const hr_checkpoint *checkpoint) { return checkpoint ? checkpoint->files.count : 0; }

const hr_file_info *hr_checkpoint_file(const hr_checkpoint *checkpoint, size_t index) {
    if (index >= hr_checkpoint_file_count(checkpoint)) return NULL;
    return &((const hr_catalogue_file *)checkpoint->files.items)[index].info;
}

const char *hr_checkpoint_warning(const hr_checkpoint *checkpoint, size_t index) {
    if (!checkpoint || index >= checkpoint->warnings.count) return NULL;
    return ((const hr_text *)checkpoint->warnings.items)[index].data;
}

const char *hr_checkpoint_path(const hr_checkpoint *checkpoint) { return checkpoint->path; }

const hr_file_identity *hr_checkpoint_identity(const hr_checkpoint *checkpoint, size_t file) {
    return &((const hr_catalogue_file *)checkpoint->files.items)[file].identity;
}
