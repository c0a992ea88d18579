/* What every system does with the folder of a save in the same way. */
#include "base/output.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/os_path.h"

hr_status hr_output_begin(const char *path, size_t size, hr_output_folder *out) {
    *out = (hr_output_folder){.descriptor = -1, .lock = -1};
    if (size + 2 > sizeof out->path.text) return hr_fail(HR_IO_ERROR, "a path is too long: %.200s...", path);
    memcpy(out->path.text, path, size);
    if (hr_path_folder_size(out->path.text) != size) out->path.text[size] = '/';
    return HR_OK;
}

void hr_output_close(hr_output_folder *folder) {
    hr_output_unlock(folder);
    hr_file_close(folder->descriptor);
}

const char *hr_output_name(const hr_output_folder *folder) { return folder->path.text[0] ? folder->path.text : "."; }

hr_path hr_output_path(const hr_output_folder *folder, const char *name) {
    hr_path out;

    (void)snprintf(out.text, sizeof out.text, "%.1000s%.500s", folder->path.text, name);
    return out;
}

hr_status hr_output_fail(const hr_output_folder *folder, const char *name, const char *action) {
    return hr_fail_system(hr_output_path(folder, name).text, action);
}

hr_status hr_output_list(const hr_output_folder *folder, hr_name_visitor *visit, void *context) {
    return hr_folder_list(hr_output_route(folder, ".").text, visit, context);
}

hr_status hr_output_persist(const hr_output_folder *folder, hr_status (*attempt)(void *context), void *context) {
    for (;;) {
        int limits = folder->in_order + folder->no_rename;
        hr_status status = attempt(context);

        if (status != HR_IO_ERROR || folder->in_order + folder->no_rename == limits) return status;
    }
}

typedef struct sweep {
    const hr_output_folder *folder;
    size_t entries_left;
} sweep;

static hr_status remove_if_abandoned(void *context, const char *name) {
    sweep *self = context;

    if (fnmatch(".headrace-*????????????????.part", name, 0) == 0 && hr_draft_is_abandoned(self->folder, name)) {
        (void)hr_output_remove(self->folder, name);
    }
    return --self->entries_left > 0 ? HR_OK : HR_CANCELLED;
}

void hr_output_sweep(const hr_output_folder *folder, size_t most_entries) {
    HR_QUIETLY((void)hr_output_list(folder, remove_if_abandoned, &(sweep){folder, most_entries}));
}

hr_token hr_token_make(void) {
    hr_token out;

    (void)snprintf(out.text, sizeof out.text, "%016" PRIx64, hr_unique_number());
    return out;
}
