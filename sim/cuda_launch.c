/* The stand-in for libcuda.so.1: its modules and launches. */
#include "cuda_front.h"
#include "launch.h"

/* Whatever is not compiled code is taken for PTX. */
static int load(hr_cu_module *module, const void *image, unsigned count, const hr_cu_jit_option *options,
                void **values) {
    int code = (int)sim_module_load(image, module);
    char *log = NULL;
    size_t capacity = 0;

    if (code != HR_CUDA_ERROR_INVALID_IMAGE) return code;
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == HR_CU_JIT_ERROR_LOG_BUFFER) log = values[i];
        if (options[i] == HR_CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) capacity = (uintptr_t)values[i];
    }
    if (log) (void)snprintf(log, capacity, "the simulator runs no PTX, only what its own NVRTC has compiled");
    return HR_CUDA_ERROR_INVALID_PTX;
}

static sim_result get_attribute(int *value, int attribute, void *function) {
    if (sim_function_check(function) != SIM_OK) return SIM_INVALID_HANDLE;
    if (attribute == HR_CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return sim_give(value, SIM_MOST_BLOCK_THREADS);
    if (attribute == HR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return sim_function_shared_limit(function, value);
    return SIM_INVALID_VALUE;
}

hr_cu_result cuModuleLoadDataEx(hr_cu_module *module, const void *image, unsigned count, hr_cu_jit_option *options,
                                void **values) {
    return CALL(SIM_CREATE, load(module, image, count, options, values));
}

hr_cu_result cuModuleLoadData(hr_cu_module *module, const void *image) {
    return CALL(SIM_CREATE, load(module, image, 0, NULL, NULL));
}

hr_cu_result cuFuncGetName(const char **name, hr_cu_function function) {
    return CALL(SIM_OTHER, sim_function_name(function, name));
}

hr_cu_result cuModuleUnload(hr_cu_module module) { return CALL(SIM_UNDO, sim_module_unload(module)); }

hr_cu_result cuModuleGetFunction(hr_cu_function *function, hr_cu_module module, const char *name) {
    return CALL(SIM_OTHER, sim_module_function(module, name, function));
}

hr_cu_result cuFuncGetAttribute(int *value, hr_cu_function_attribute attribute, hr_cu_function function) {
    return CALL(SIM_OTHER, get_attribute(value, attribute, function));
}

hr_cu_result cuFuncSetAttribute(hr_cu_function function, hr_cu_function_attribute attribute, int value) {
    bool valid = attribute == HR_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;

    return CALL(SIM_OTHER, valid ? sim_function_set_shared_limit(function, value) : SIM_INVALID_VALUE);
}

hr_cu_result cuFuncGetParamInfo(hr_cu_function function, size_t index, size_t *offset, size_t *size) {
    return CALL(SIM_OTHER, sim_function_parameter(function, index, offset, size));
}

hr_cu_result cuLaunchKernel(hr_cu_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                            hr_cu_stream stream, void **arguments, void **extra) {
    const sim_dispatch dispatch = {
        function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, arguments, extra};

    return CALL(SIM_OTHER, sim_launch(&dispatch));
}

/* Clusters and the other attributes are not simulated. */
hr_cu_result cuLaunchKernelEx(const hr_cu_launch *launch, hr_cu_function function, void **arguments, void **extra) {
    if (!launch) return CALL(SIM_OTHER, SIM_INVALID_VALUE);
    sim_dispatch dispatch = {function, .shared_bytes = launch->shared_bytes, launch->stream, arguments, extra};

    memcpy(dispatch.grid, launch->grid, sizeof dispatch.grid);
    memcpy(dispatch.block, launch->block, sizeof dispatch.block);
    return CALL(SIM_OTHER, sim_launch(&dispatch));
}
