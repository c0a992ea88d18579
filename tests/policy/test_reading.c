/* The way that a load reads. */
#include "policy/reading.h"
#include "support/support.h"

static hr_policy policy_for(hr_traits traits) {
    hr_settings settings = {0};
    hr_policy policy;

    assert_ok(hr_policy_make(&traits, "", 8, &settings, &policy));
    return policy;
}

static bool spares(const hr_policy *policy, uint64_t size) {
    return hr_policy_reading(policy, &(hr_load_facts){.size = size, .footprint = size, .available_ram = 64 * GIB})
        .spares_cache;
}

static void the_page_cache_is_kept_only_with_ram_to_spare(void **state) {
    hr_policy discrete = policy_for((hr_traits){0});
    hr_policy integrated = policy_for((hr_traits){.integrated = true});
    hr_policy cpu = policy_for((hr_traits){.host_addressable = true});

    (void)state;
    assert_false(spares(&discrete, 40 * GIB));
    assert_true(spares(&discrete, 63 * GIB));
    assert_true(spares(&integrated, MIB));
    assert_false(spares(&cpu, 20 * GIB));
    assert_true(spares(&cpu, 40 * GIB));
    discrete.managed = true;
    assert_false(spares(&discrete, 20 * GIB));
    assert_true(spares(&discrete, 40 * GIB));
}

static void a_chunk_and_its_slack_fit_their_part_of_a_slot(void **state) {
    (void)state;
    for (unsigned bits = 0; bits < 64; bits++) {
        hr_policy policy =
            policy_for((hr_traits){.integrated = bits & 1, .host_addressable = bits & 2, .can_pin = bits & 4});
        hr_load_facts load = {.size = GIB,
                              .footprint = GIB,
                              .available_ram = 64 * GIB,
                              .only_direct = bits & 8,
                              .has_batches = bits & 16};

        load.resident = (bits & 32) && hr_policy_asks_residence(&policy, &load);
        hr_reading reading = hr_policy_reading(&policy, &load);
        bool direct = load.only_direct || reading.spares_cache;
        size_t slack = direct ? 2 * HR_DIRECT_ALIGNMENT : load.resident && reading.needs_slots ? HR_SLOT_SLACK : 0;
        assert_int_equal((reading.capacity + slack) * reading.parts, policy.chunk_size);
        assert_int_equal(reading.parts > 1, load.resident && policy.traits.can_pin && !policy.traits.host_addressable);
        assert_int_equal(reading.needs_slots, direct || !policy.traits.host_addressable);
        assert_int_equal(reading.longest_run > 1, !direct && !load.resident);
    }
}

static void only_cached_columns_of_a_local_disk_are_mapped(void **state) {
    hr_source_traits disk = {.storage = HR_STORAGE_DISK, .skip_gap = 128 * KIB};
    hr_source_traits remote = {.storage = HR_STORAGE_OTHER, .skip_gap = 4 * MIB};
    hr_gather_facts columns = {.gap = 8 * KIB, .extent = MIB, .resident = true};

    (void)state;
    assert_true(hr_policy_gathering(&disk, &columns).maps);
    assert_false(hr_policy_gathering(&remote, &columns).maps);
    assert_false(hr_policy_gathering(&disk, &(hr_gather_facts){.extent = MIB, .resident = true}).maps);
    assert_true(hr_policy_gathering(&remote, &columns).widest_gap < columns.gap);
    columns.resident = false;
    assert_false(hr_policy_gathering(&disk, &columns).maps);
    assert_int_equal(hr_policy_gathering(&remote, &columns).widest_gap, remote.skip_gap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_cache_is_kept_only_with_ram_to_spare),
        cmocka_unit_test(a_chunk_and_its_slack_fit_their_part_of_a_slot),
        cmocka_unit_test(only_cached_columns_of_a_local_disk_are_mapped),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
