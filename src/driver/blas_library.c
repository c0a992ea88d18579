#include "driver/blas_library.h"

#include <string.h>

#include "base/error.h"
#include "base/os_library.h"
#include "base/os_thread.h"
#include "driver/driver.h"

/* Threads may race to load it, as they find the same file. That spares a lock which a forked child could inherit. */
hr_status hr_blas_library_open(hr_blas_library *library, const hr_library_search *search) {
    hr_function found[HR_MOST_BLAS_FUNCTIONS];
    hr_symbol symbols[HR_MOST_BLAS_FUNCTIONS];
    const char *path = NULL;
    size_t count = 0;

    if (library->is_open) return HR_OK;
    for (; count < HR_MOST_BLAS_FUNCTIONS && library->names[count]; count++)
        symbols[count] = (hr_symbol){.name = library->names[count], .slot = (void *)&found[count], .required = true};
    hr_status status = hr_library_load(search, symbols, count, &path);
    if (status == HR_NO_DEVICE) return hr_fail(HR_UNSUPPORTED, "%s: %s", library->advice, hr_last_error());
    if (status != HR_OK) return status;

    hr_lock(hr_state_lock());
    if (!library->is_open) memcpy(library->functions, (const void *)found, count * sizeof *found);
    library->is_open = true;
    hr_unlock(hr_state_lock());
    return HR_OK;
}

hr_status hr_classic_find(hr_blas_library *library, const hr_library_search *search) {
    if (library->is_open || hr_library_find_loaded(search->loaded_prefix)) return hr_blas_library_open(library, search);
    return hr_fail(HR_UNSUPPORTED, "this process has not loaded %s; %s", search->loaded_prefix, library->advice);
}

/* Setting cuBLAS's stream drops its workspace, so the stream comes first. */
hr_status hr_classic_bind(const hr_blas_library *library, void *handle, void *stream, hr_span workspace) {
    const hr_classic_functions *call = library->functions;

    int code = call->set_stream(handle, hr_portable_stream(stream));
    if (code != 0) return hr_fail(HR_INVALID_ARGUMENT, "%s failed with status %d", library->names[0], code);
    code = call->set_workspace(handle, workspace.address, workspace.size);
    return code == 0 ? HR_OK : hr_fail(HR_INVALID_ARGUMENT, "%s failed with status %d", library->names[1], code);
}
