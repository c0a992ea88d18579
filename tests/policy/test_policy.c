/* The policy, over every combination of traits. */
#include "policy/policy.h"
#include "support/support.h"

static hr_policy policy_for(hr_traits traits, size_t cpus) {
    hr_settings settings = {0};
    hr_policy policy;

    assert_ok(hr_policy_make(&traits, "", cpus, &settings, &policy));
    return policy;
}

static void check_safe(const hr_policy *policy, const hr_copy_facts *copy, hr_route route) {
    bool driver_gets_pageable = (route == HR_ROUTE_DIRECT || route == HR_ROUTE_WINDOWED) && !copy->host_is_pinned;

    if (copy->direction == HR_DOWNLOAD) {
        assert_false(driver_gets_pageable && policy->traits.misses_pages);
    } else {
        assert_false(driver_gets_pageable && route == HR_ROUTE_DIRECT && copy->host_extent > 64 * MIB);
    }
    assert_false((route == HR_ROUTE_BOUNCE || route == HR_ROUTE_STAGED) && !policy->traits.can_pin);
}

static void every_route_that_is_chosen_or_allowed_keeps_both_invariants(void **state) {
    static const size_t sizes[] = {1, MIB, 16 * MIB, 64 * MIB, 64 * MIB + 1, 20 * GIB};

    (void)state;
    for (size_t bits = 0; bits < 256 * COUNT(sizes); bits++) {
        hr_traits traits = {
            .integrated = bits & 1, .can_pin = bits & 2, .host_addressable = bits & 4, .misses_pages = bits & 128};
        hr_policy policy = policy_for(traits, bits & 8 ? 16 : 1);
        size_t extent = sizes[bits / 256];
        hr_copy_facts copy = {.direction = bits & 16 ? HR_UPLOAD : HR_DOWNLOAD,
                              .host_is_pinned = bits & 32,
                              .size = bits & 64 ? extent : 1,
                              .host_extent = extent};
        bool hopeless = copy.direction == HR_DOWNLOAD && traits.misses_pages && !traits.can_pin && !copy.host_is_pinned;

        assert_int_equal(hr_policy_route(&policy, &copy).route == HR_ROUTE_AUTO, hopeless);
        if (copy.direction == HR_DOWNLOAD && traits.integrated && traits.can_pin && !copy.host_is_pinned)
            assert_int_equal(hr_policy_unstaged_route(&policy, &copy).route, HR_ROUTE_BOUNCE);
        check_safe(&policy, &copy, hr_policy_driver_route(&policy, &copy).route);
        check_safe(&policy, &copy, hr_policy_route(&policy, &copy).route);
        check_safe(&policy, &copy, hr_policy_unstaged_route(&policy, &copy).route);
        for (hr_route route = HR_ROUTE_DIRECT; route <= HR_ROUTE_STAGED; route++) {
            if (!hr_policy_objection(&policy, &copy, route)) check_safe(&policy, &copy, route);
        }
    }
}

static void threads_follow_the_cpus_and_slots_stay_within_128_mib(void **state) {
    hr_policy large = policy_for((hr_traits){0}, 256);

    (void)state;
    assert_int_equal(policy_for((hr_traits){0}, 3).threads, 3);
    assert_in_range(large.threads, 8, 16);
    assert_int_equal(large.chunk_size, 2 * MIB);
    assert_int_equal(policy_for((hr_traits){.integrated = true}, 3).chunk_size, 4 * MIB);
    assert_int_equal(large.most_slots * large.chunk_size, 128 * MIB);
}

static void registering_is_relied_on_only_where_it_locks_pages(void **state) {
    hr_policy discrete = policy_for((hr_traits){0}, 8);
    hr_policy integrated = policy_for((hr_traits){.integrated = true}, 8);
    hr_policy coherent = policy_for((hr_traits){.host_page_tables = true}, 8);

    (void)state;
    assert_true(hr_policy_pins_in_place(&discrete));
    assert_false(hr_policy_pins_in_place(&integrated));
    assert_false(hr_policy_pins_in_place(&coherent));
    assert_true(hr_policy_trusts_registered(&discrete, HR_DOWNLOAD));
    assert_false(hr_policy_trusts_registered(&integrated, HR_DOWNLOAD));
}

static void no_upload_may_bounce(void **state) {
    hr_policy policy = policy_for((hr_traits){.can_pin = true}, 8);

    (void)state;
    assert_non_null(hr_policy_objection(&policy, &(hr_copy_facts){.direction = HR_UPLOAD}, HR_ROUTE_BOUNCE));
}

static void the_workspace_suits_the_architecture(void **state) {
    static const struct {
        const char *architecture;
        size_t mebibytes;
    } cases[] = {{"sm_89", 4},    {"sm_90", 32},   {"sm_121", 32}, {"gfx942:sramecc+:xnack-", 128},
                 {"gfx950", 128}, {"gfx1151", 76}, {"x86_64", 4}};
    hr_policy policy;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        assert_ok(hr_policy_make(&(hr_traits){0}, cases[i].architecture, 1, &(hr_settings){0}, &policy));
        assert_int_equal(policy.workspace_size, cases[i].mebibytes * MIB);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_workspace_suits_the_architecture),
        cmocka_unit_test(every_route_that_is_chosen_or_allowed_keeps_both_invariants),
        cmocka_unit_test(threads_follow_the_cpus_and_slots_stay_within_128_mib),
        cmocka_unit_test(registering_is_relied_on_only_where_it_locks_pages),
        cmocka_unit_test(no_upload_may_bounce),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
