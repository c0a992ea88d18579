/* An engine that calls the simulated vendor itself, with none of our checks. */
#ifndef HR_TESTS_KERNELS_NAIVE_H
#define HR_TESTS_KERNELS_NAIVE_H

#include "rig.h"

/* Launches a kernel of the rig's probes on its stream, in blocks of 256. Returns the vendor's code. */
int naive_launch(const rig *on, const char *kernel, unsigned blocks, void **arguments);

#endif
