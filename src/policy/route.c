/* Which route a copy takes. */
#include "policy/policy.h"

static const char no_safe_download[] =
    "a download into pageable memory needs a pinned buffer, as this device can miss pages, and "
    "HEADRACE_NO_PINNED forbids one";

static bool writes_pageable(const hr_copy_facts *copy) {
    return copy->direction == HR_DOWNLOAD && !copy->host_is_pinned;
}

static bool driver_may_lose_pages(const hr_policy *policy, const hr_copy_facts *copy) {
    return writes_pageable(copy) && policy->traits.misses_pages;
}

hr_choice hr_policy_driver_route(const hr_policy *policy, const hr_copy_facts *copy) {
    if (copy->host_is_pinned) return (hr_choice){HR_ROUTE_DIRECT, "the host memory is pinned"};
    if (driver_may_lose_pages(policy, copy)) return (hr_choice){HR_ROUTE_AUTO, no_safe_download};
    if (copy->host_extent > HR_WINDOW) {
        return (hr_choice){HR_ROUTE_WINDOWED, "it is not staged, and a driver can fail to pin more than one window"};
    }
    return (hr_choice){HR_ROUTE_DIRECT, "it fits in one window, and staging would not be faster"};
}

hr_choice hr_policy_unstaged_route(const hr_policy *policy, const hr_copy_facts *copy) {
    if (writes_pageable(copy) && hr_policy_prefers_bounce(policy) && policy->traits.can_pin) {
        return (hr_choice){HR_ROUTE_BOUNCE, "an integrated device's driver can miss pages of pageable memory"};
    }
    return hr_policy_driver_route(policy, copy);
}

hr_choice hr_policy_route(const hr_policy *policy, const hr_copy_facts *copy) {
    bool staging_pays = policy->threads > 1 && !policy->traits.host_addressable && !copy->host_is_pinned;

    if (staging_pays && policy->traits.can_pin && copy->size >= policy->staging_threshold) {
        return (hr_choice){HR_ROUTE_STAGED,
                           "from the staging threshold up, several threads and pinned slots are faster"};
    }
    return hr_policy_unstaged_route(policy, copy);
}

const char *hr_policy_objection(const hr_policy *policy, const hr_copy_facts *copy, hr_route route) {
    if (route == HR_ROUTE_BOUNCE && copy->direction == HR_UPLOAD) return "it carries downloads only";
    if (route == HR_ROUTE_BOUNCE || route == HR_ROUTE_STAGED) {
        return policy->traits.can_pin ? NULL : "it needs pinned memory, which HEADRACE_NO_PINNED forbids";
    }
    if (driver_may_lose_pages(policy, copy)) return "an integrated device's driver can miss pages of pageable memory";
    if (route == HR_ROUTE_DIRECT && copy->direction == HR_UPLOAD && !copy->host_is_pinned &&
        copy->host_extent > HR_WINDOW) {
        return "a driver can fail to pin a pageable source of more than 64 MiB";
    }
    return NULL;
}

const char *hr_route_name(hr_route route) {
    switch (route) {
    case HR_ROUTE_AUTO: return "auto";
    case HR_ROUTE_DIRECT: return "direct";
    case HR_ROUTE_WINDOWED: return "windowed";
    case HR_ROUTE_BOUNCE: return "bounce";
    case HR_ROUTE_STAGED: return "staged";
    }
    return "unknown";
}
