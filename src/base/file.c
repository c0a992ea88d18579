/* What every system does with files and paths in the same way. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_file.h"
#include "base/os_private.h"

static const size_t largest_private_file = HR_GIB;

hr_status hr_path_compose(const char *first, const char *separator, const char *second, hr_path *out) {
    if (snprintf(out->text, sizeof out->text, "%s%s%s", first, separator, second) < (int)sizeof out->text) return HR_OK;
    return hr_fail(HR_IO_ERROR, "a path is too long: %.200s...", first);
}

hr_status hr_fail_on_path(const char *path, const char *action) {
    hr_status status = hr_fail_system(path, action);

    return hr_last_errno() == ENOENT || hr_last_errno() == ENOTDIR ? HR_NOT_FOUND : status;
}

hr_status hr_file_read(int descriptor, const char *path, uint64_t offset, void *to, size_t size) {
    return hr_file_read_parts(descriptor, path, offset, &(hr_io_part){to, size}, 1);
}

hr_status hr_private_path(const hr_private_folder *folder, const char *name, hr_path *out) {
    return hr_path_compose(folder->path.text, "/", name, out);
}

void hr_private_close(const hr_private_folder *folder) { hr_file_close(folder->descriptor); }

static hr_status read_whole(int descriptor, const char *path, hr_bytes *out) {
    hr_file_identity file;

    HR_TRY(hr_file_identify(descriptor, path, &file));
    if (file.size > largest_private_file) return hr_fail(HR_BAD_FILE, "%s: it is too large to be one of ours", path);
    *out = (hr_bytes){malloc(file.size + 1), file.size};
    if (!out->data) return hr_fail_memory("a file");
    out->data[out->size] = '\0';
    return hr_file_read(descriptor, path, 0, out->data, out->size);
}

hr_status hr_private_read(const hr_private_folder *folder, const char *name, hr_bytes *out) {
    hr_bytes whole = {0};
    int descriptor = -1;
    hr_path path;
    hr_status status = hr_private_path(folder, name, &path);

    if (status == HR_OK) status = hr_private_open_file(folder, name, path.text, &descriptor);
    if (status == HR_OK) status = read_whole(descriptor, path.text, &whole);
    hr_file_close(descriptor);
    if (status != HR_OK) free(whole.data);
    *out = status == HR_OK ? whole : (hr_bytes){0};
    return status;
}
