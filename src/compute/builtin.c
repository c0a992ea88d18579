/* A device's built-in kernels, each made ready on first need. No lock is held while one compiles. */
#include "compute/builtin.h"

#include <stdlib.h>

#include "base/error.h"
#include "compute/module.h"

enum { BUCKETS = 61 };

/* Under a file's text, its module, which it owns; under an entry, its kernel. */
typedef struct record {
    struct record *next;
    const void *key;
    hr_module *module;
    hr_kernel *kernel;
} record;

/* The lists only grow, under the state lock, and are read without it. */
typedef struct hr_builtins {
    hr_close_hook hook;
    _Atomic(record *) buckets[BUCKETS];
} hr_builtins;

static void close_builtins(hr_device *device) {
    hr_builtins *all = atomic_exchange(&device->builtins, NULL);

    for (size_t i = 0; i < BUCKETS; i++) {
        for (record *known = all->buckets[i], *next; known; known = next) {
            next = known->next;
            hr_module_destroy(known->module);
            free(known);
        }
    }
    free(all);
}

static const record *look_up(hr_device *device, const void *key) {
    hr_builtins *all = device->builtins;
    const record *known = all ? all->buckets[(uintptr_t)key % BUCKETS] : NULL;

    while (known && known->key != key) known = known->next;
    return known;
}

/* Under the state lock. */
static bool insert(hr_device *device, record wanted) {
    hr_builtins *all = device->builtins;

    if (!all) {
        all = calloc(1, sizeof *all);
        if (!all) return false;
        all->hook = (hr_close_hook){.next = device->hooks, .run = close_builtins};
        device->hooks = &all->hook;
        device->builtins = all;
    }
    record *made = malloc(sizeof *made);
    if (!made) return false;
    *made = wanted;
    made->next = all->buckets[(uintptr_t)wanted.key % BUCKETS];
    all->buckets[(uintptr_t)wanted.key % BUCKETS] = made;
    return true;
}

/* Takes the record's module. Of threads that race, the first one's record serves them all. */
static hr_status remember(hr_device *device, record wanted, const record **out) {
    hr_lock(hr_state_lock());
    bool inserted = !look_up(device, wanted.key) && insert(device, wanted);
    hr_unlock(hr_state_lock());
    if (!inserted) hr_module_destroy(wanted.module);
    *out = look_up(device, wanted.key);
    return *out ? HR_OK : hr_fail_memory("a built-in kernel");
}

static hr_status prepare(hr_device *device, const hr_builtin *builtin, const record **out) {
    const hr_compile_options options = {.struct_size = sizeof options, .name = builtin->file, .no_fma = true};
    bool compiled_in = hr_launcher_of(device->info.kind)->runs_entries;
    const record *file = look_up(device, builtin->text);
    hr_module *module = NULL;
    hr_kernel *kernel = NULL;

    if (device->closed) return hr_fail(HR_INVALID_ARGUMENT, "%s has been closed", device->name);
    if (!file) {
        HR_TRY(compiled_in ? hr_module_create_empty(device, &module)
                           : hr_module_compile(device, builtin->text, &options, &module));
        HR_TRY(remember(device, (record){.key = builtin->text, .module = module}, &file));
    }
    HR_TRY(compiled_in ? hr_module_adopt(file->module, builtin->entry, &kernel)
                       : hr_module_kernel(file->module, builtin->entry->signature.name, &kernel));
    return remember(device, (record){.key = builtin->entry, .kernel = kernel}, out);
}

hr_status hr_builtin_kernel(hr_device *device, const hr_builtin *builtin, hr_kernel **out) {
    const record *known = look_up(device, builtin->entry);

    *out = NULL;
    if (!known) HR_TRY(prepare(device, builtin, &known));
    *out = known->kernel;
    return HR_OK;
}
