/* The paths that every system's layer puts together in the same way. */
#include <stdio.h>

#include "base/error.h"
#include "base/os_output.h"
#include "base/os_private.h"

hr_status hr_path_compose(const char *first, const char *separator, const char *second, hr_path *out) {
    if (snprintf(out->text, sizeof out->text, "%s%s%s", first, separator, second) < (int)sizeof out->text) return HR_OK;
    return hr_fail(HR_IO_ERROR, "a path is too long: %.200s...", first);
}

hr_status hr_private_path(const hr_private_folder *folder, const char *name, hr_path *out) {
    return hr_path_compose(folder->path.text, "/", name, out);
}

hr_path hr_output_path(const hr_output_folder *folder, const char *name) {
    hr_path out;

    (void)snprintf(out.text, sizeof out.text, "%.1000s%.500s", folder->path.text, name);
    return out;
}
