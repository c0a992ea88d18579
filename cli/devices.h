/* How the command names devices. */
#ifndef HR_CLI_DEVICES_H
#define HR_CLI_DEVICES_H

#include "headrace/headrace.h"

#define DEVICE_CHOICES "auto, cpu, cuda:N or hip:N"

typedef struct driver_name {
    hr_device_kind kind;
    const char *name;
} driver_name;

/* In the order that "auto" tries them. */
enum { DRIVER_COUNT = 3 };
extern const driver_name driver_names[DRIVER_COUNT];

/* The exit code for the value of --device, which may be NULL. A name that no machine could have is wrong usage. */
int check_device_name(const char *name);

/* No time taken on such a device may be shown. */
bool is_simulated(const hr_device *device);

/* "cuda:0 (NVIDIA H100 80GB HBM3)" on stdout. */
void print_device(const hr_device *device);

/* The members that describe a device, in an open object. */
void json_device(const hr_device *device);

#endif
