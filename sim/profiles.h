/* The profiles and settings by name, for the simulator and for the command that starts it. */
#ifndef SIM_PROFILES_H
#define SIM_PROFILES_H

#include "os/linkage.h"

#define SIM_PROFILE_NAMES "h100", "gb10", "mi300", "strix-halo"
#define SIM_PROFILE_CHOICES "h100, gb10, mi300 or strix-halo"

/* Names a file to which every process of a run appends its reports. */
#define SIM_REPORTS_VARIABLE "HEADRACE_SIM_REPORTS"

enum { SIM_MAX_DEVICES = 16 };

#endif
