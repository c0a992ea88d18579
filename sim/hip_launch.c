/* The stand-in for libamdhip64.so.7: its modules and launches. */
#include "hip_front.h"
#include "launch.h"

static sim_result get_attribute(int *value, int attribute, void *function) {
    if (sim_function_check(function) != SIM_OK) return SIM_INVALID_HANDLE;
    if (attribute != HR_HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return SIM_INVALID_VALUE;
    return sim_give(value, SIM_MOST_BLOCK_THREADS);
}

hr_hip_result hipModuleLoadData(hr_hip_module *module, const void *image) {
    return CALL(SIM_CREATE, sim_module_load(image, module));
}

hr_hip_result hipModuleUnload(hr_hip_module module) { return CALL(SIM_UNDO, sim_module_unload(module)); }

hr_hip_result hipModuleGetFunction(hr_hip_function *function, hr_hip_module module, const char *name) {
    return CALL(SIM_OTHER, sim_module_function(module, name, function));
}

const char *hipKernelNameRef(hr_hip_function function) {
    const char *name = NULL;

    SIM_CALL(SIM_HIP, SIM_STARTS_DRIVER, SIM_OTHER, sim_function_name(function, &name));
    return name;
}

hr_hip_result hipFuncGetAttribute(int *value, hr_hip_function_attribute attribute, hr_hip_function function) {
    return CALL(SIM_OTHER, get_attribute(value, attribute, function));
}

hr_hip_result hipModuleLaunchKernel(hr_hip_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                    unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                    hr_hip_stream stream, void **arguments, void **extra) {
    const sim_dispatch dispatch = {
        function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream, arguments, extra};

    return CALL(SIM_OTHER, sim_launch(&dispatch));
}
