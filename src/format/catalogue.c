/* The questions that an open checkpoint answers. */
#include "format/catalogue.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/text.h"
#include "format/builder.h"

void hr_checkpoint_close(hr_checkpoint *checkpoint) {
    if (!checkpoint) return;
    hr_catalogue_forget_files(checkpoint);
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

hr_source *hr_checkpoint_source(const hr_checkpoint *checkpoint, size_t file) {
    return ((const hr_catalogue_file *)checkpoint->files.items)[file].source;
}

static hr_status check_range(const hr_checkpoint *checkpoint, size_t file, uint64_t offset, uint64_t size) {
    const hr_file_info *info = hr_checkpoint_file(checkpoint, file);

    if (!checkpoint) return hr_fail_null("checkpoint");
    if (!info) return hr_fail(HR_INVALID_ARGUMENT, "%s has no file number %zu", checkpoint->path, file);
    if (hr_fits(offset, size, info->size)) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "%s: %" PRIu64 " bytes from offset %" PRIu64 " leave the file, which has %" PRIu64, info->path, size,
                   offset, info->size);
}

hr_status hr_checkpoint_read(const hr_checkpoint *checkpoint, size_t file, uint64_t offset, void *to, size_t size) {
    HR_TRY(check_range(checkpoint, file, offset, size));
    if (!to && size > 0) return hr_fail_null("to");
    return hr_source_read(hr_checkpoint_source(checkpoint, file), offset, to, size);
}

void hr_checkpoint_evict(const hr_checkpoint *checkpoint, size_t file, uint64_t offset, uint64_t size) {
    const hr_file_info *info = hr_checkpoint_file(checkpoint, file);

    if (!info || offset >= info->size || size == 0) return;
    hr_source_evict(hr_checkpoint_source(checkpoint, file), offset, hr_min(size, info->size - offset));
}
