#include "policy/placement.h"

const char *hr_placement_objection(const hr_traits *traits, hr_placement placement) {
    bool bare_host_memory = placement == HR_IN_PINNED_MEMORY || placement == HR_IN_PAGEABLE_MEMORY;

    if (!bare_host_memory || traits->host_addressable) return NULL;
    if (traits->integrated) {
        return "a bare host buffer is refused on an integrated device, where the host could rewrite it under running "
               "work; use a ring (hr_input_ring_create() or hr_result_ring_create()), or copy it to a buffer";
    }
    if (placement == HR_IN_PINNED_MEMORY ? traits->can_map_host : traits->host_page_tables) return NULL;
    return "the device cannot address this host memory; upload it to a buffer, or use a ring (hr_input_ring_create())";
}

bool hr_placement_ring_in_place(const hr_traits *traits, bool ring_copy) {
    return !ring_copy && (traits->host_addressable || (traits->integrated && traits->can_map_host));
}

const char *hr_placement_ring_objection(const hr_traits *traits, hr_direction direction) {
    if (direction == HR_UPLOAD || !traits->misses_pages || traits->can_pin) return NULL;
    return "a result ring needs pinned memory on a device that can miss pages, and HEADRACE_NO_PINNED forbids it";
}
