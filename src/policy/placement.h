/* Where compute inputs and a ring's slots may lie. */
#ifndef HR_POLICY_PLACEMENT_H
#define HR_POLICY_PLACEMENT_H

#include "headrace/copy.h"
#include "headrace/ring.h"

/* Why memory of this kind may not be a compute input, or NULL if it may. */
const char *hr_placement_objection(const hr_traits *traits, hr_placement placement);

bool hr_placement_ring_in_place(const hr_traits *traits, bool ring_copy);

/* Why the device can have no ring that carries data this way, or NULL if it can. */
const char *hr_placement_ring_objection(const hr_traits *traits, hr_direction direction);

#endif
