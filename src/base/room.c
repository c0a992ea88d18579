/* The one rule for whether the host can hold more. */
#include <inttypes.h>
#include <stdatomic.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_limits.h"
#include "headrace/memory.h"

/* Reading the limits takes as long as filling a megabyte. So small requests are added up until they reach this much,
 * and every answer keeps this much spare for them. */
static const uint64_t spare = 16 * HR_MIB;

hr_status hr_host_check_room(uint64_t size) {
    static _Atomic uint64_t unchecked;

    uint64_t step = hr_min(size, spare);
    if (step == 0 || atomic_fetch_add(&unchecked, step) + step < spare) return HR_OK;

    uint64_t room = hr_memory_ceiling("");
    unchecked = room < 2 * spare ? spare : 0;
    room -= hr_min(spare, room);
    if (size <= room) return HR_OK;
    return hr_fail(HR_OUT_OF_MEMORY,
                   "%" PRIu64 " bytes of host memory are needed, and the limits of the machine and of this process's "
                   "container leave %" PRIu64,
                   size, room);
}
