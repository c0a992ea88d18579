/* Launch geometry as arithmetic: no device runs here. */
#include "support/support.h"

static const hr_traits cuda = {.max_block_threads = 1024,
                               .max_grid_x = INT32_MAX,
                               .max_grid_y = 65535,
                               .max_grid_z = 65535,
                               .max_launch_threads = UINT64_MAX};
static const hr_traits hip = {.max_block_threads = 1024,
                              .max_grid_x = INT32_MAX,
                              .max_grid_y = 65536,
                              .max_grid_z = 65536,
                              .max_launch_threads = UINT32_MAX};

/* From 1 to 2^bits: as often small as large, and often right beside a power of two. */
static uint64_t any_size(uint64_t *seed, unsigned bits) {
    uint64_t power = (uint64_t)2 << next_random(seed) % bits;

    return next_random(seed) % 2 ? 1 + next_random(seed) % power : power - next_random(seed) % 2;
}

/* HR_FOR_EACH gives item i to the thread whose index in x is i modulo the threads in x. So each item is met once if
 * there is such a thread, and no other dimension repeats it. */
static void expect_cover(const hr_traits *traits, uint64_t items, uint64_t block) {
    hr_geometry geometry;

    assert_ok(hr_geometry_for(traits, items, block, &geometry));
    assert_ok(hr_geometry_check(traits, &geometry));
    uint64_t grid = geometry.grid[0], size = geometry.block[0], threads = grid * size;
    assert_in_range(grid, 1, traits->max_grid_x);
    assert_in_range(size, block ? block : 1, block ? block : traits->max_block_threads);
    assert_true(threads <= traits->max_launch_threads);
    /* No block is idle, and the grid is short of the items only at a limit. */
    assert_true(threads - size < items);
    assert_true(threads >= items || grid == traits->max_grid_x || threads + size > traits->max_launch_threads);
    assert_true(geometry.grid[1] == 1 && geometry.grid[2] == 1 && geometry.block[1] == 1 && geometry.block[2] == 1);
}

static void any_number_of_items_up_to_2_to_the_40_is_covered_once_within_the_limits(void **state) {
    uint64_t seed = 40;

    (void)state;
    for (int i = 0; i < 100000; i++) {
        const hr_traits odd = {.max_block_threads = any_size(&seed, 10),
                               .max_grid_x = any_size(&seed, 31),
                               .max_grid_y = 1,
                               .max_grid_z = 1,
                               .max_launch_threads = any_size(&seed, 40)};
        uint64_t items = any_size(&seed, 40);

        expect_cover(&hip, items, i % 2 ? any_size(&seed, 10) : 0);
        expect_cover(&cuda, items, i % 2 ? any_size(&seed, 10) : 0);
        expect_cover(&odd, items, 0);
    }
}

static uint64_t grid_for(const hr_traits *traits, uint64_t items) {
    hr_geometry geometry;

    assert_ok(hr_geometry_for(traits, items, 256, &geometry));
    return geometry.grid[0];
}

static void the_clamp_is_at_each_vendors_own_limit(void **state) {
    hr_traits boundless = cuda;

    (void)state;
    boundless.max_grid_x = UINT64_MAX;
    assert_int_equal(grid_for(&hip, 0), 0);
    assert_int_equal(grid_for(&hip, (uint64_t)1 << 32), 16777215);
    assert_int_equal(grid_for(&cuda, (uint64_t)1 << 32), 16777216);
    assert_int_equal(grid_for(&cuda, INT64_MAX), INT32_MAX);
    assert_int_equal(grid_for(&boundless, INT64_MAX), UINT32_MAX);
}

static void a_geometry_past_a_limit_is_refused_by_the_limits_name(void **state) {
    static const struct {
        hr_geometry geometry;
        const char *words;
    } cases[] = {
        {{{1 << 24, 1, 1}, {256, 1, 1}, 0}, "in x pass max_launch_threads (4294967295)"},
        {{{(uint64_t)1 << 31, 1, 1}, {1, 1, 1}, 0}, "max_grid_x (2147483647)"},
        {{{((uint64_t)1 << 32) + 1, 1, 1}, {1, 1, 1}, 0}, "max_grid_x"},
        {{{1, 65537, 1}, {1, 1, 1}, 0}, "max_grid_y (65536)"},
        {{{1, 1, 65537}, {1, 1, 1}, 0}, "max_grid_z (65536)"},
        {{{1, 1, 1}, {32, 33, 1}, 0}, "max_block_threads (1024)"},
        {{{1, 1, 1}, {(uint64_t)1 << 32, (uint64_t)1 << 32, 1}, 0}, "max_block_threads"},
        {{{1, 1, 1}, {1, 1, 65}, 0}, "in z passes the limit of 64"},
        {{{1, 1, 1}, {32, 0, 0}, 0}, "set an unused one to 1"},
        {{{1, 1, 1}, {1, 1, 1}, (uint64_t)1 << 32}, "shared memory"},
    };
    hr_geometry geometry;

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_fails(hr_geometry_check(&hip, &cases[i].geometry), HR_INVALID_ARGUMENT, cases[i].words);
    assert_ok(hr_geometry_check(&cuda, &cases[0].geometry));
    assert_ok(hr_geometry_check(&hip, &(hr_geometry){{16843009, 65536, 65536}, {255, 2, 2}, 0}));
    assert_fails(hr_geometry_for(&hip, 1, 1025, &geometry), HR_INVALID_ARGUMENT, "max_block_threads");
    assert_fails(hr_geometry_for(&hip, UINT64_MAX, 0, &geometry), HR_INVALID_ARGUMENT, "2^63");
    assert_fails(hr_geometry_for(NULL, 1, 0, &geometry), HR_INVALID_ARGUMENT, "traits is NULL");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_number_of_items_up_to_2_to_the_40_is_covered_once_within_the_limits),
        cmocka_unit_test(the_clamp_is_at_each_vendors_own_limit),
        cmocka_unit_test(a_geometry_past_a_limit_is_refused_by_the_limits_name),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
