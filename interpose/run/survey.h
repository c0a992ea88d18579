/* What the policies of a vendor's GPUs have in common, so that most calls need ask the driver nothing. */
#ifndef HR_INTERPOSE_RUN_SURVEY_H
#define HR_INTERPOSE_RUN_SURVEY_H

#include "base/checked.h"
#include "core/copy.h"
#include "driver/registry.h"

/* Below this many bytes, every GPU's route for the stated direction is the driver's own. 0 until the survey. */
extern atomic_size_t hr_least_routed[HR_DRIVER_COUNT][HR_STATED_NEITHER + 1];

static inline bool hr_is_too_small(const hr_copy_call *call) {
    size_t extent;

    return hr_multiply(call->rows, hr_max(call->to.pitch, call->from.pitch), &extent) &&
           extent < atomic_load_explicit(&hr_least_routed[call->library->kind][call->direction], memory_order_relaxed);
}

/* The vendor's driver, surveyed, or NULL if no copy can be routed now. */
const hr_driver *hr_surveyed_driver(const hr_vendor_library *library);

#endif
