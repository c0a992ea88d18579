/* What the files of the stand-in for libamdhip64.so.7 share. */
#ifndef SIM_HIP_FRONT_H
#define SIM_HIP_FRONT_H

#include "front.h"
#include "vendor/blas.h"
#include "vendor/hip_program.h"

#define SIM_HIP_FUNCTIONS(X)                                                                                           \
    HR_HIP_FUNCTIONS(X)                                                                                                \
    HR_HIP_HOST_FUNCTIONS(X) HR_HIP_LAUNCH_FUNCTIONS(X) HR_HIP_FILL_FUNCTIONS(X) HR_HIP_PROGRAM_FUNCTIONS(X)

/* NOLINTNEXTLINE(readability-redundant-declaration): the lists may overlap */
SIM_HIP_FUNCTIONS(SIM_EXPORT)

/* Stores a failure as the thread's last error. */
int sim_hip_keep(int result);

/* Any call starts HIP. */
#define CALL(kind, work) sim_hip_keep(SIM_CALL(SIM_HIP, SIM_STARTS_DRIVER, kind, work))

#endif
