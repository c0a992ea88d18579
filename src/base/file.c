/* What every system does with files and paths in the same way. */
#include <errno.h>
#include <stdio.h>

#include "base/error.h"
#include "base/os_file.h"
#include "base/os_private.h"

hr_status hr_path_compose(const char *first, const char *separator, const char *second, hr_path *out) {
    if (snprintf(out->text, sizeof out->text, "%s%s%s", first, separator, second) < (int)sizeof out->text) return HR_OK;
    return hr_fail(HR_IO_ERROR, "a path is too long: %.200s...", first);
}

hr_status hr_private_path(const hr_private_folder *folder, const char *name, hr_path *out) {
    return hr_path_compose(folder->path.text, "/", name, out);
}

hr_status hr_fail_on_path(const char *path, const char *action) {
    hr_status status = hr_fail_system(path, action);

    return hr_last_errno() == ENOENT || hr_last_errno() == ENOTDIR ? HR_NOT_FOUND : status;
}

hr_status hr_file_read(int descriptor, const char *path, uint64_t offset, void *to, size_t size) {
    return hr_file_read_parts(descriptor, path, offset, &(hr_io_part){to, size}, 1);
}
