/* Modules. An image is a shared library from a stand-in compiler, and no real GPU code can be loaded. */
#include "module.h"

#include <stdio.h>

#define GPU_CODE_MAGIC "\177ELF"

enum { USUAL_CUDA_SHARED_BYTES = 48 * 1024 };

static sim_module *modules;
static sim_function *functions;
static unsigned static_shared;

void sim_set_static_shared(unsigned bytes) {
    sim_lock();
    static_shared = bytes;
    sim_unlock();
}

static bool is_for_this_device(const sim_os_code *code) {
    const sim_profile *profile = sim_the_profile();
    const char *made_for = sim_os_code_symbol(code, SIM_ARCHITECTURE_SYMBOL);
    char ours[64];

    if (sim_is_hip())
        (void)snprintf(ours, sizeof ours, "%.*s", (int)strcspn(profile->architecture, ":"), profile->architecture);
    else
        (void)snprintf(ours, sizeof ours, "sm_%d%d", profile->major, profile->minor);
    return made_for && strcmp(made_for, ours) == 0;
}

sim_result sim_module_load(const void *image, void **handle) {
    sim_module made = {.next = modules};

    if (!image || !handle) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_current(&made.device));
    made.context = sim_context_or_first();
    SIM_TRY(sim_capture_check_unsafe());
    size_t size = sim_os_code_size(image); /* the vendors take no size either */
    if (size == 0)
        return strncmp(image, GPU_CODE_MAGIC, strlen(GPU_CODE_MAGIC)) == 0 ? SIM_NO_BINARY_FOR_GPU : SIM_INVALID_IMAGE;
    if (!sim_os_code_load(image, size, &made.code)) return SIM_OPERATING_SYSTEM;
    if (made.code.library && !is_for_this_device(&made.code)) sim_os_code_unload(&made.code);
    if (!made.code.library) return SIM_NO_BINARY_FOR_GPU;
    *handle = modules = sim_new(sizeof made);
    *modules = made;
    return SIM_OK;
}

static bool is_loaded(const sim_module *module) {
    if (!module->code.library) sim_misuse("module %p is used after it was unloaded", (const void *)module);
    return module->code.library != NULL;
}

static sim_module *find_module(const void *handle) {
    sim_module *module = modules;

    while (module && module != handle) module = module->next;
    return module && is_loaded(module) ? module : NULL;
}

sim_result sim_module_unload(void *handle) {
    sim_module *module = find_module(handle);

    if (!module) return SIM_INVALID_HANDLE;
    SIM_TRY(sim_capture_check_unsafe());
    sim_finish_device(module->device);
    sim_os_code_unload(&module->code);
    return SIM_OK;
}

sim_result sim_module_function(void *handle, const char *name, void **function) {
    const sim_module *module = find_module(handle);
    char symbol[256];

    if (!name || !function) return SIM_INVALID_VALUE;
    if (!module) return SIM_INVALID_HANDLE;
    (void)snprintf(symbol, sizeof symbol, "hr_entry_of_%s", name);
    const hr_entry_ *entry = sim_os_code_symbol(&module->code, symbol);
    if (!entry) return SIM_NOT_FOUND;

    sim_function *made = sim_new(sizeof *made);
    *made = (sim_function){.next = functions, .module = module, .entry = entry, .signature = entry->signature};
    unsigned unasked = sim_is_hip() ? sim_the_profile()->shared_bytes : USUAL_CUDA_SHARED_BYTES;
    made->static_shared = static_shared;
    made->most_dynamic_shared = unasked > static_shared ? unasked - static_shared : 0;
    *function = functions = made;
    return SIM_OK;
}

sim_function *sim_function_find(const void *handle) {
    sim_function *function = functions;

    while (function && function != handle) function = function->next;
    return function && is_loaded(function->module) ? function : NULL;
}

sim_result sim_function_check(void *function) { return sim_function_find(function) ? SIM_OK : SIM_INVALID_HANDLE; }

sim_result sim_function_name(void *function, const char **name) {
    const sim_function *found = sim_function_find(function);

    if (!found) return SIM_INVALID_HANDLE;
    if (!name) return SIM_INVALID_VALUE;
    *name = found->signature.name;
    return SIM_OK;
}

sim_result sim_function_shared_limit(void *function, int *bytes) {
    const sim_function *found = sim_function_find(function);

    if (!found) return SIM_INVALID_HANDLE;
    if (!bytes) return SIM_INVALID_VALUE;
    *bytes = (int)found->most_dynamic_shared;
    return SIM_OK;
}

sim_result sim_function_set_shared_limit(void *function, int bytes) {
    sim_function *found = sim_function_find(function);

    if (!found) return SIM_INVALID_HANDLE;
    if (bytes < 0 || (uint64_t)bytes + found->static_shared > sim_the_profile()->shared_bytes) return SIM_INVALID_VALUE;
    found->most_dynamic_shared = (unsigned)bytes;
    return SIM_OK;
}

/* Offsets are not simulated. */
sim_result sim_function_parameter(void *function, size_t index, size_t *offset, size_t *size) {
    const sim_function *found = sim_function_find(function);

    if (!found) return SIM_INVALID_HANDLE;
    if (!offset || !size || sim_parameter_size(found, index) == 0) return SIM_INVALID_VALUE;
    *offset = 0;
    *size = sim_parameter_size(found, index);
    return SIM_OK;
}
