/* Launches: the vendors' limits, and running every thread of the grid when the stream gets that far. */
#include <stdalign.h>
#include <stdio.h>

#include "module.h"
#include "reach.h"

enum {
    MOST_PARAMETERS = 16,
    MOST_PARAMETER_BYTES = 4096,
    ALIGNMENT = 64,
    MOST_CUDA_GRID_YZ = 65535,
    MOST_CUDA_BLOCK_Z = 64,
    MOST_HIP_GRID_YZ = 2097151,
};

typedef struct launch {
    sim_operation operation;
    const sim_function *function;
    hr_axes_ grid, block;
    size_t size;
    char bytes[]; /* the arguments, each at a multiple of ALIGNMENT */
} launch;

static size_t padded(size_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

/* ---- Running ---- */

static bool fault(const sim_function *function, const char *detail) {
    sim_report_fault(function->signature.name, detail);
    return false;
}

/* Points at each argument, and replaces the addresses among them with ones that the host can use. */
static bool prepare(const sim_function *function, char *bytes, void **values) {
    if (!function->module->code.library) return fault(function, "the kernel runs after its module was unloaded");
    for (size_t i = 0, size; (size = sim_parameter_size(function, i)); i++, bytes += padded(size)) {
        char *address = NULL;
        char detail[128];

        values[i] = bytes;
        if (function->signature.parameters[i] & HR_POINTER_BIT_) memcpy((void *)&address, bytes, sizeof address);
        if (!address) continue;
        char *reached = sim_reach(address);
        memcpy(bytes, (void *)&reached, sizeof reached);
        if (reached) continue;
        (void)snprintf(detail, sizeof detail, "argument %zu is %p, which is freed or beyond the device's reach", i,
                       (void *)address);
        return fault(function, detail);
    }
    return true;
}

static void run_block(const hr_entry_ *entry, void **values, hr_place_ *place) {
    for (place->thread.z = 0; place->thread.z < place->block_size.z; place->thread.z++)
        for (place->thread.y = 0; place->thread.y < place->block_size.y; place->thread.y++)
            entry->run(values, place, place->block_size.x);
}

/* The last block runs first, so that a kernel that counts on their order shows it. */
static void run_launch(const sim_operation *operation) {
    const launch *work = (const launch *)operation;
    alignas(ALIGNMENT) char bytes[MOST_PARAMETER_BYTES + MOST_PARAMETERS * ALIGNMENT];
    void *values[MOST_PARAMETERS];
    hr_place_ place = {.block_size = work->block, .grid_size = work->grid};

    memcpy(bytes, work->bytes, work->size);
    sim_lock();
    bool ready = prepare(work->function, bytes, values);
    sim_unlock();
    for (place.block.z = work->grid.z; ready && place.block.z-- > 0;)
        for (place.block.y = work->grid.y; place.block.y-- > 0;)
            for (place.block.x = work->grid.x; place.block.x-- > 0;) run_block(work->function->entry, values, &place);
}

/* ---- Checking ---- */

/* As ROCm 6.3 answers. Its dispatch packet holds grid times block in 32 bits. */
static sim_result check_hip_shape(const unsigned *grid, const unsigned *block) {
    if (grid[1] > MOST_HIP_GRID_YZ || grid[2] > MOST_HIP_GRID_YZ) return SIM_INVALID_VALUE;
    for (size_t i = 0; i < 3; i++) {
        uint64_t threads = (uint64_t)grid[i] * block[i];

        if (threads == 0 || threads > UINT32_MAX) return SIM_INVALID_CONFIGURATION;
    }
    return SIM_OK;
}

static sim_result check_cuda_shape(const unsigned *grid, const unsigned *block) {
    for (size_t i = 0; i < 3; i++)
        if (grid[i] == 0 || block[i] == 0) return SIM_INVALID_VALUE;
    return grid[1] > MOST_CUDA_GRID_YZ || grid[2] > MOST_CUDA_GRID_YZ || block[2] > MOST_CUDA_BLOCK_Z
               ? SIM_INVALID_VALUE
               : SIM_OK;
}

static sim_result check_shape(const sim_dispatch *dispatch) {
    const unsigned *block = dispatch->block;

    if (dispatch->grid[0] > INT32_MAX) return SIM_INVALID_VALUE;
    SIM_TRY((sim_is_hip() ? check_hip_shape : check_cuda_shape)(dispatch->grid, block));
    uint64_t plane = (uint64_t)block[0] * block[1];
    return plane > SIM_MOST_BLOCK_THREADS || plane * block[2] > SIM_MOST_BLOCK_THREADS ? SIM_INVALID_VALUE : SIM_OK;
}

static launch *new_launch(const sim_function *function, const sim_dispatch *dispatch) {
    size_t total = 0;
    size_t room = 0;

    for (size_t i = 0, size; (size = sim_parameter_size(function, i)); i++) total += size, room += padded(size);
    if (total > MOST_PARAMETER_BYTES) return NULL;
    launch *work = sim_new(sizeof *work + room);
    work->operation.run = run_launch;
    work->function = function;
    work->grid = (hr_axes_){dispatch->grid[0], dispatch->grid[1], dispatch->grid[2]};
    work->block = (hr_axes_){dispatch->block[0], dispatch->block[1], dispatch->block[2]};
    for (size_t i = 0, size; (size = sim_parameter_size(function, i)); i++, work->size += padded(size))
        memcpy(work->bytes + work->size, dispatch->arguments[i], size);
    return work;
}

sim_result sim_launch(const sim_dispatch *dispatch) {
    sim_stream *stream;
    int device;

    sim_this_call.record.stream = dispatch->stream;
    SIM_TRY(sim_device_current(&device));
    const sim_function *function = sim_function_find(dispatch->function);
    if (!function) return SIM_INVALID_HANDLE;
    SIM_TRY(check_shape(dispatch));
    if (dispatch->shared_bytes > function->most_dynamic_shared) return SIM_INVALID_VALUE;
    if ((!dispatch->arguments && sim_parameter_size(function, 0)) || dispatch->extra) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_use(dispatch->stream, &stream));
    int context = sim_context_or_first();
    if (stream->object.context != context || function->module->context != context) return SIM_INVALID_HANDLE;

    launch *work = new_launch(function, dispatch);
    if (!work) return SIM_INVALID_VALUE;
    sim_stream_submit(stream, &work->operation);
    return SIM_OK;
}
