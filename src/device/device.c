#include "device/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/os_limits.h"
#include "base/text.h"
#include "driver/registry.h"

static bool parse_index(const char *text, int *index) {
    size_t digits = strspn(text, "0123456789");

    if (digits == 0 || digits > 9 || text[digits] != '\0') return false;
    *index = (int)strtol(text, NULL, 10);
    return true;
}

static hr_status parse_name(const char *name, hr_device_kind *kind, int *index) {
    for (int i = 0; i < HR_DRIVER_COUNT; i++) {
        const char *prefix = hr_driver_of((hr_device_kind)i)->name;

        if (strncmp(name, prefix, strlen(prefix)) != 0) continue;
        const char *rest = name + strlen(prefix);
        *kind = (hr_device_kind)i;
        if (*rest == '\0' || (*rest == ':' && parse_index(rest + 1, index))) return HR_OK;
    }
    return hr_fail(HR_INVALID_ARGUMENT, "'%s' is no device name; use auto, cpu, cuda:N or hip:N",
                   hr_shorten(name, strlen(name)).text);
}

static hr_status find_named(const char *name, hr_device_kind *kind, int *index) {
    const hr_driver_info *driver = NULL;

    HR_TRY(parse_name(name, kind, index));
    hr_status status = hr_driver_probe(*kind, &driver);
    if (status != HR_OK) return hr_fail(status, "cannot open %s: %s", name, hr_last_error());
    if (*index >= driver->device_count) {
        return hr_fail(HR_NO_DEVICE, "cannot open %s: the %s driver has %d device%s, numbered from 0", name,
                       driver->name, driver->device_count, driver->device_count == 1 ? "" : "s");
    }
    return HR_OK;
}

/* A broken driver is passed over for another vendor's GPU, but never for the CPU. */
static hr_status find_best(hr_device_kind *kind) {
    const hr_driver_info *driver = NULL;
    hr_status broken = HR_OK;
    hr_message message;

    hr_message_save(&message);
    for (int i = HR_DEVICE_CPU + 1; i < HR_DRIVER_COUNT && !driver; i++) {
        *kind = (hr_device_kind)i;
        hr_status status = hr_driver_probe(*kind, &driver);
        if (status != HR_OK && status != HR_NO_DEVICE && broken == HR_OK) {
            broken = hr_fail(status, "%s (name the device 'cpu' to do without a GPU)", hr_last_error());
            hr_message_save(&message);
        }
    }
    hr_message_restore(&message);
    if (driver) return HR_OK;
    *kind = HR_DEVICE_CPU;
    return broken;
}

static void describe(hr_device *device, hr_device_kind kind, int index) {
    if (kind == HR_DEVICE_CPU) {
        (void)snprintf(device->name, sizeof device->name, "%s", device->driver->name);
    } else {
        (void)snprintf(device->name, sizeof device->name, "%s:%d", device->driver->name, index);
    }
    device->info = (hr_device_info){.kind = kind,
                                    .index = index,
                                    .name = device->name,
                                    .product = device->context->product,
                                    .architecture = device->context->architecture,
                                    .total_memory = device->context->total_memory,
                                    .traits = &device->policy.traits};
}

/* `lent`, if set, points to the host program's context. */
static hr_status open_into(hr_device *device, const char *name, const hr_settings *options, void *const *lent) {
    hr_device_kind kind = HR_DEVICE_CPU;
    int index = 0;
    hr_settings settings;

    HR_TRY(hr_settings_gather(options, &settings, device->settings));
    HR_TRY(!name || strcmp(name, "auto") == 0 ? find_best(&kind) : find_named(name, &kind, &index));
    device->driver = hr_driver_of(kind);
    HR_TRY(lent && device->driver->borrow ? device->driver->borrow(index, *lent, &device->context)
                                          : device->driver->open(index, &device->context));
    describe(device, kind, index);
    HR_TRY(hr_policy_make(&device->context->traits, device->info.architecture, hr_usable_cpus(""), &settings,
                          &device->policy));
    hr_settings_list(&settings, device->settings);
    device->workers = (hr_workers){.generation = device->generation,
                                   .pci_address = *device->context->pci_address ? device->context->pci_address : NULL,
                                   .least_cpus = device->policy.threads};
    hr_device_log(device, "%s: opened %s, %s, with %zu threads", device->name, device->info.product,
                  device->policy.traits.integrated ? "integrated" : "not integrated", device->policy.threads);
    return HR_OK;
}

static hr_status create(const char *name, const hr_settings *settings, void *const *lent, hr_device **out) {
    if (!out) return hr_fail_null("out");
    *out = NULL;

    hr_device *device = calloc(1, sizeof *device);
    if (!device) return hr_fail_memory("a device");
    device->references = 1;
    device->borrowed = lent != NULL;
    device->generation = hr_fork_generation();

    hr_status status = open_into(device, name, settings, lent);
    if (status == HR_OK) {
        *out = device;
    } else {
        hr_device_close(device);
    }
    return status;
}

hr_status hr_device_open(const char *name, const hr_settings *settings, hr_device **out) {
    return create(name, settings, NULL, out);
}

hr_status hr_device_borrow(hr_device_kind kind, int index, void *native_context, hr_device **out) {
    char name[24];

    (void)snprintf(name, sizeof name, "%s:%d", hr_driver_of(kind)->name, index);
    return create(name, NULL, &native_context, out);
}

void hr_device_close(hr_device *device) {
    if (!device) return;
    device->closed = true;
    while (device->hooks) {
        hr_close_hook *hook = device->hooks;

        device->hooks = hook->next;
        hook->run(device);
    }
    hr_workers_stop(&device->workers);
    hr_device_release(device);
}

void hr_device_abandon(hr_device *device) { device->closed = device->abandoned = true; }

static bool driver_in_reach(const hr_device *device) {
    if (device->abandoned) return false;
    return device->info.kind == HR_DEVICE_CPU ||
           (device->generation == hr_fork_generation() && !hr_process_is_exiting());
}

hr_device *hr_device_retain(hr_device *device) {
    device->references++;
    return device;
}

void hr_device_release(hr_device *device) {
    if (--device->references > 0) return;
    if (device->context && driver_in_reach(device)) {
        device->driver->close(device->context);
    } else {
        free(device->context);
    }
    free(device);
}

hr_status hr_device_enter(hr_device *device, hr_entry *entry) {
    entry->refused = false;
    if (device->closed) return hr_fail(HR_INVALID_ARGUMENT, "%s has been closed", device->name);
    if (driver_in_reach(device)) return device->driver->enter(device->context, entry);
    if (!hr_process_is_exiting()) return hr_fail_forked(device->name);
    return hr_fail(HR_CANCELLED, "%s cannot be used while the process exits", device->name);
}

bool hr_device_enter_to_free(hr_device *device, hr_entry *entry) {
    hr_message message;

    if (!driver_in_reach(device)) return false;
    hr_message_save(&message);
    hr_status status = device->driver->enter(device->context, entry);
    if (status != HR_OK) status = device->driver->enter(device->context, entry);
    entry->refused = status != HR_OK;
    hr_message_restore(&message);
    return true;
}

void hr_device_leave(hr_device *device, const hr_entry *entry) {
    if (!entry->refused) device->driver->leave(device->context, entry);
}

const hr_device_info *hr_device_describe(const hr_device *device) { return device ? &device->info : NULL; }

const hr_setting_info *hr_device_setting(const hr_device *device, size_t index) {
    return device && index < HR_SETTING_COUNT ? &device->settings[index] : NULL;
}
