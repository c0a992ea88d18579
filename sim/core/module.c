/* Modules. An image is a shared object from a stand-in compiler, and no real GPU code can be loaded. */
#include "module.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static sim_module *modules;
static sim_function *functions;

/* The vendors take no size either. */
static size_t size_of(const char *image) {
    Elf64_Ehdr file;

    memcpy(&file, image, sizeof file);
    return file.e_shoff + (size_t)file.e_shnum * file.e_shentsize;
}

static bool is_for_this_device(void *library) {
    const sim_profile *profile = sim_the_profile();
    const char *made_for = dlsym(library, SIM_ARCHITECTURE_SYMBOL);
    char ours[64];

    if (sim_is_hip())
        (void)snprintf(ours, sizeof ours, "%.*s", (int)strcspn(profile->architecture, ":"), profile->architecture);
    else
        (void)snprintf(ours, sizeof ours, "sm_%d%d", profile->major, profile->minor);
    return made_for && strcmp(made_for, ours) == 0;
}

static void *open_descriptor(int descriptor, int flags) {
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return dlopen(path, flags);
}

/* The loader knows a library by its path, so the descriptor's number may be used again only once it has gone. */
static void close_module(sim_module *module) {
    if (module->library) dlclose(module->library);
    module->library = NULL;
    if (!open_descriptor(module->descriptor, RTLD_LAZY | RTLD_NOLOAD)) close(module->descriptor);
}

sim_result sim_module_load(const void *image, void **handle) {
    sim_module made = {.next = modules};

    if (!image || !handle) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_current(&made.device));
    SIM_TRY(sim_capture_check_unsafe());
    if (strncmp(image, ELFMAG, SELFMAG) != 0) return SIM_INVALID_IMAGE;
    made.descriptor = memfd_create("headrace-sim-module", MFD_CLOEXEC);
    if (made.descriptor < 0) return SIM_OPERATING_SYSTEM;
    if (write(made.descriptor, image, size_of(image)) == (ssize_t)size_of(image))
        made.library = open_descriptor(made.descriptor, RTLD_NOW);
    if (!made.library || !is_for_this_device(made.library)) {
        close_module(&made);
        return SIM_NO_BINARY_FOR_GPU;
    }
    *handle = modules = sim_new(sizeof made);
    *modules = made;
    return SIM_OK;
}

static bool is_loaded(const sim_module *module) {
    if (!module->library) sim_misuse("module %p is used after it was unloaded", (const void *)module);
    return module->library != NULL;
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
    close_module(module);
    return SIM_OK;
}

sim_result sim_module_function(void *handle, const char *name, void **function) {
    const sim_module *module = find_module(handle);
    char symbol[256];

    if (!name || !function) return SIM_INVALID_VALUE;
    if (!module) return SIM_INVALID_HANDLE;
    (void)snprintf(symbol, sizeof symbol, "hr_entry_of_%s", name);
    const hr_entry_ *entry = dlsym(module->library, symbol);
    if (!entry) return SIM_NOT_FOUND;

    sim_function *made = sim_new(sizeof *made);
    *made = (sim_function){.next = functions, .module = module, .entry = entry, .signature = entry->signature};
    *function = functions = made;
    return SIM_OK;
}

const sim_function *sim_function_find(const void *handle) {
    const sim_function *function = functions;

    while (function && function != handle) function = function->next;
    return function && is_loaded(function->module) ? function : NULL;
}

sim_result sim_function_check(void *function) { return sim_function_find(function) ? SIM_OK : SIM_INVALID_HANDLE; }

/* Offsets are not simulated. */
sim_result sim_function_parameter(void *function, size_t index, size_t *offset, size_t *size) {
    const sim_function *found = sim_function_find(function);

    if (!found) return SIM_INVALID_HANDLE;
    if (!offset || !size || sim_parameter_size(found, index) == 0) return SIM_INVALID_VALUE;
    *offset = 0;
    *size = sim_parameter_size(found, index);
    return SIM_OK;
}
