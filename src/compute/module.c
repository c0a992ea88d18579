/* Loading modules, and finding their kernels. */
#include "compute/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/text.h"
#include "compute/compile.h"
#include "compute/image.h"

hr_status hr_module_create_empty(hr_device *device, hr_module **out) {
    *out = calloc(1, sizeof **out);
    if (!*out) return hr_fail_memory("a module");
    (*out)->device = hr_device_retain(device);
    (*out)->launcher = hr_launcher_of(device->info.kind);
    (*out)->references = 1;
    return HR_OK;
}

void hr_module_destroy(hr_module *module) {
    hr_entry entry;

    if (!module || --module->references > 0) return;
    if (module->native && hr_device_enter_to_free(module->device, &entry)) {
        module->launcher->unload(module->native);
        hr_device_leave(module->device, &entry);
    }
    for (hr_kernel *kernel = module->kernels, *next; kernel; kernel = next) {
        next = kernel->next;
        free(kernel);
    }
    free(module->image.data);
    hr_device_release(module->device);
    free(module);
}

static void retain(void *module) { ((hr_module *)module)->references++; }
static void release(void *module) { hr_module_destroy(module); }

const hr_attachment_kind hr_module_attachment = {.retain = retain, .release = release};

/* Takes `image`, whatever happens. */
static hr_status load(hr_device *device, hr_bytes image, bool from_cache, hr_module **out) {
    hr_module *module = NULL;
    hr_status status = hr_module_create_empty(device, &module);

    if (status != HR_OK) {
        free(image.data);
        return status;
    }
    module->image = image;
    module->info = (hr_module_info){.image = image.data, .image_size = image.size, .from_cache = from_cache};
    status = hr_image_check(&image);
    if (status == HR_OK) HR_ON_DEVICE(status, device, module->launcher->load(image.data, image.size, &module->native));
    if (status != HR_OK) {
        hr_module_destroy(module);
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow the atomic count of references
        return hr_fail(status, "%s (%s): %s", device->name, device->info.architecture, hr_last_error());
    }
    *out = module;
    return HR_OK;
}

hr_status hr_module_load(hr_device *device, const void *image, size_t size, hr_module **out) {
    if (out) *out = NULL;
    if (!device || !image || !out) return hr_fail_null(!device ? "device" : !image ? "image" : "out");

    char *copy = size < SIZE_MAX / 2 ? malloc(size + 1) : NULL;
    if (!copy) return hr_fail_memory("an image");
    memcpy(copy, image, size);
    copy[size] = '\0';
    return load(device, (hr_bytes){copy, size}, false, out);
}

hr_status hr_module_compile(hr_device *device, const char *source, const hr_compile_options *options, hr_module **out) {
    const hr_driver_info *driver = NULL;
    bool from_cache = false;
    hr_bytes image;

    if (out) *out = NULL;
    hr_compile_log_clear();
    if (!device || !source || !out) return hr_fail_null(!device ? "device" : !source ? "source" : "out");
    HR_TRY(hr_driver_probe(device->info.kind, &driver));

    const hr_target target = {.kind = device->info.kind,
                              .architecture = device->info.architecture,
                              .driver_version = driver->version,
                              .cache_folder = device->policy.cache_dir,
                              .log = device->policy.log};
    HR_TRY(hr_compile(&target, source, options, &image, &from_cache));
    return load(device, image, from_cache, out);
}

const hr_module_info *hr_module_describe(const hr_module *module) { return module ? &module->info : NULL; }

static hr_kernel *known(const hr_module *module, const char *name) {
    hr_kernel *kernel = module->kernels;

    while (kernel && strcmp(kernel->name, name) != 0) kernel = kernel->next;
    return kernel;
}

static void read_signature(const hr_signature_ *signature, hr_kernel *kernel) {
    size_t count = 0;

    for (; count < HR_COUNT(signature->parameters) && signature->parameters[count] != 0; count++) {
        kernel->function.sizes[count] = signature->parameters[count] & ~HR_POINTER_BIT_;
        if (signature->parameters[count] & HR_POINTER_BIT_) kernel->pointers |= (uint64_t)1 << count;
    }
    kernel->function.count = count;
    kernel->function.knows_sizes = kernel->knows_pointers = true;
}

/* Threads that race may each add the kernel, and either copy serves. */
static hr_status add(hr_module *module, const char *name, const hr_function_facts *function,
                     const hr_signature_ *signature, hr_kernel **out) {
    size_t name_size = strlen(name) + 1;
    hr_kernel *kernel = calloc(1, sizeof *kernel + name_size);

    if (!kernel) return hr_fail_memory("a kernel");
    kernel->module = module;
    kernel->function = *function;
    kernel->strides = !module->native || hr_image_strides(&module->image, name); /* all of the library's own do */
    memcpy(kernel->name, name, name_size);
    if (signature) read_signature(signature, kernel);
    while (!atomic_compare_exchange_weak(&module->kernels, &kernel->next, kernel)) continue;
    *out = kernel;
    return HR_OK;
}

hr_status hr_module_adopt(hr_module *module, const hr_entry_ *entry, hr_kernel **out) {
    const hr_function_facts function = {.handle = entry,
                                        .most_threads = module->device->context->traits.max_block_threads};

    return add(module, entry->signature.name, &function, &entry->signature, out);
}

hr_status hr_module_kernel(hr_module *module, const char *name, hr_kernel **out) {
    hr_function_facts function = {0};
    hr_signature_ signature;
    hr_status status;

    if (out) *out = NULL;
    if (!module || !name || !out) return hr_fail_null(!module ? "module" : !name ? "name" : "out");
    *out = known(module, name);
    if (*out) return HR_OK;

    bool has_signature = hr_image_signature(&module->image, name, &signature);
    function.knows_sizes = has_signature;
    HR_ON_DEVICE(status, module->device,
                 *name ? module->launcher->find(module->native, name, &function) : HR_NOT_FOUND);
    if (status == HR_NOT_FOUND) {
        return hr_fail(status, "the module has no kernel '%s'; declare it with HR_KERNEL, or for a GPU as extern \"C\"",
                       hr_shorten(name, strlen(name)).text);
    }
    HR_TRY(status);
    if (module->launcher->runs_entries) return hr_module_adopt(module, function.handle, out);
    return add(module, name, &function, has_signature ? &signature : NULL, out);
}
