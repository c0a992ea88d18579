/* How much of the machine this process may really use. */
#ifndef HR_BASE_OS_LIMITS_H
#define HR_BASE_OS_LIMITS_H

#include "headrace/status.h"

/* `root` is "" for the system's own /proc and /sys, or a folder that holds copies of them. */

/* At least 1: the CPUs that the process was given, cut to the tightest quota of its control groups. */
size_t hr_usable_cpus(const char *root);

/* Keeps the calling thread to those of its CPUs that are beside a PCI device, if they are at least `least`. The pages
 * that it then touches first are beside the device too. */
void hr_stay_beside(const char *root, const char *pci_address, size_t least);

/* RAM that can be had without swapping, the page cache included, cut to the room that the control groups leave. */
uint64_t hr_available_ram(const char *root);

/* The most that the process could still fill, swap included, before the system would end it or stall it. */
uint64_t hr_memory_ceiling(const char *root);

uint64_t hr_total_ram(void);

#endif
