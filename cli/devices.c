/* How the command names devices. */
#include "devices.h"

#include <stdio.h>

#include "command.h"
#include "json.h"
#include "text.h"

const driver_name driver_names[DRIVER_COUNT] = {
    {HR_DEVICE_CUDA, "cuda"}, {HR_DEVICE_HIP, "hip"}, {HR_DEVICE_CPU, "cpu"}};

static bool names_device_of(const driver_name *driver, const char *name) {
    size_t length = strlen(driver->name);
    if (strncmp(name, driver->name, length) != 0) return false;
    const char *rest = name + length;
    if (rest[0] == '\0') return true;
    return driver->kind != HR_DEVICE_CPU && rest[0] == ':' && rest[1] && !rest[1 + strspn(rest + 1, "0123456789")];
}

int check_device_name(const char *name) {
    if (!name || strcmp(name, "auto") == 0) return EXIT_SUCCESS;
    for (size_t i = 0; i < DRIVER_COUNT; i++) {
        if (names_device_of(&driver_names[i], name)) return EXIT_SUCCESS;
    }
    return fail_usage("--device takes " DEVICE_CHOICES ", not '%s'", name);
}

bool is_simulated(const hr_device *device) { return strcasestr(hr_device_describe(device)->product, "simulated"); }

void print_device(const hr_device *device) {
    const hr_device_info *info = hr_device_describe(device);
    printf("%s (%s)", info->name, shorten(text_of(info->product)).text);
}

void json_device(const hr_device *device) {
    const hr_device_info *info = hr_device_describe(device);
    json_string("name", info->name);
    json_string("product", info->product);
    json_string("architecture", info->architecture);
    json_integer("total_memory", info->total_memory);
    json_bool("simulated", is_simulated(device));
}
