/* The launching logic that CUDA and HIP share. */
#include "driver/gpu_launch.h"

#include "base/error.h"

hr_status hr_gpu_look_up(hr_late_symbols *late) {
    const hr_driver_info *driver = NULL;
    const char *path = NULL;

    HR_TRY(hr_driver_probe(late->kind, &driver));
    const hr_library_search same_file = {.title = late->title, .names = {driver->library}};
    hr_lock(&late->lock);
    hr_status status = late->found ? HR_OK : hr_library_load(&same_file, late->symbols, late->count, &path);
    late->found = status == HR_OK;
    hr_unlock(&late->lock);
    return status;
}

int hr_gpu_dispatch(hr_gpu_launch_call call, const hr_dispatch *dispatch) {
    const uint64_t *grid = dispatch->geometry->grid;
    const uint64_t *block = dispatch->geometry->block;

    return call((void *)dispatch->function, (unsigned)grid[0], (unsigned)grid[1], (unsigned)grid[2], (unsigned)block[0],
                (unsigned)block[1], (unsigned)block[2], (unsigned)dispatch->geometry->shared_bytes,
                hr_portable_stream(dispatch->stream), dispatch->count > 0 ? dispatch->values : NULL, NULL);
}
