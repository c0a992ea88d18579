/* The stand-in for libamdhip64.so.7: the fill with which hipBLASLt clears its scratch. */
#include "blas.h"
#include "front.h"
#include "launch.h"
#include "vendor/blas.h"
#include "vendor/hip.h"

HR_HIP_FILL_FUNCTIONS(SIM_EXPORT)

hr_hip_result hipMemset(void *to, int value, size_t size) {
    return sim_hip_keep(
        SIM_CALL(SIM_HIP, SIM_STARTS_DRIVER, SIM_COPY, sim_fill_synchronous(to, (unsigned char)value, size)));
}
