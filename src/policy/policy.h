/* Pure functions from a device's traits and settings to what is done on it. */
#ifndef HR_POLICY_POLICY_H
#define HR_POLICY_POLICY_H

#include "base/settings.h"
#include "headrace/copy.h"

typedef struct hr_policy {
    hr_traits traits; /* after the overrides */
    bool managed;     /* buffers are managed memory */
    bool log;
    size_t threads; /* in one operation */
    size_t readers; /* in one load whose reads wait for storage */
    size_t chunk_size;
    size_t most_slots; /* staging slots and bounces together */
    size_t staging_threshold;
    bool no_batches;
    bool no_page_cache;
    bool no_mappings; /* of sources, whose pages would count as resident; a conversion sets it */
    bool ring_copy;
    bool unified_workspace;
    size_t workspace_size;
    char cache_dir[HR_SETTING_TEXT_SIZE]; /* the default filled in; "" if the user has no home */
} hr_policy;

/* Also replaces each zero in `settings` with the default that applies, and points its text at `out`'s copy. */
hr_status hr_policy_make(const hr_traits *reported, const char *architecture, size_t cpus, hr_settings *settings,
                         hr_policy *out);

/* Whether a download into pageable memory goes through pinned memory where it can. */
bool hr_policy_prefers_bounce(const hr_policy *policy);

/* Whether our slots are our own pages, registered, and not the driver's allocations. */
bool hr_policy_pins_in_place(const hr_policy *policy);

/* Whether a copy may treat registered memory as pinned. */
bool hr_policy_trusts_registered(const hr_policy *policy, hr_direction direction);

/* What a route depends on. */
typedef struct hr_copy_facts {
    hr_direction direction;
    size_t size;        /* bytes that move */
    size_t host_extent; /* from the first byte on the host to the last: more than `size` in a strided copy */
    bool host_is_pinned;
} hr_copy_facts;

typedef struct hr_choice {
    hr_route route; /* HR_ROUTE_AUTO if no route is safe */
    const char *reason;
} hr_choice;

hr_choice hr_policy_route(const hr_policy *policy, const hr_copy_facts *copy);

/* The route for a copy that cannot be staged. */
hr_choice hr_policy_unstaged_route(const hr_policy *policy, const hr_copy_facts *copy);

/* The route for a copy that can have no pinned memory of ours. */
hr_choice hr_policy_driver_route(const hr_policy *policy, const hr_copy_facts *copy);

/* Why `route` may not carry this copy, or NULL if it may. */
const char *hr_policy_objection(const hr_policy *policy, const hr_copy_facts *copy, hr_route route);

#endif
