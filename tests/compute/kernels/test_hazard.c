/* Hazard 4 at its real size, on the simulated MI300: `naive` shows the faults, and `headrace` the cure. */
#include "driver/vendor/hip_launch.h"
#include "naive.h"

/* Only the last items are counted: some that the largest grid has a thread for, and some that it has not. */
enum { LARGEST_GRID = UINT32_MAX / 256, WITHIN = 1000, BEYOND = 3000 };
static uint64_t first = (uint64_t)LARGEST_GRID * 256 - WITHIN;
static uint64_t items = (uint64_t)LARGEST_GRID * 256 + BEYOND;

static void expect_visited(const rig *on, hr_span visits, size_t visited) {
    uint32_t got[WITHIN + BEYOND];

    rig_read(on, visits, got);
    for (size_t i = 0; i < COUNT(got); i++) assert_int_equal(got[i], i < visited);
}

static void a_thread_for_each_item_is_refused_and_a_bare_clamp_drops_work(void **state) {
    rig on = rig_open(NULL);
    hr_span visits = rig_memory(&on, NULL, (WITHIN + BEYOND) * sizeof(uint32_t));
    void *arguments[] = {(void *)&visits.address, &first, &items};

    (void)state;
    assert_int_equal(naive_launch(&on, "visit_without_stride", (unsigned)((items + 255) / 256), arguments),
                     HR_hipErrorInvalidConfiguration);
    expect_visited(&on, visits, 0);
    assert_int_equal(naive_launch(&on, "visit_without_stride", LARGEST_GRID, arguments), HR_hipSuccess);
    expect_visited(&on, visits, WITHIN);
    rig_close(&on);
}

static void headrace_meets_each_item_once(void **state) {
    rig on = rig_open(NULL);
    hr_span visits = rig_memory(&on, NULL, (WITHIN + BEYOND) * sizeof(uint32_t));

    (void)state;
    assert_true(items > (uint64_t)1 << 32);
    assert_fails(hr_launch(kernel_of(on.probes, "visit_without_stride"), items,
                           ARGUMENTS(hr_writes(visits), HR_VALUE(first), HR_VALUE(items)), on.stream),
                 HR_INVALID_ARGUMENT, "HR_FOR_EACH");
    assert_ok(hr_launch(kernel_of(on.probes, "visit"), items,
                        ARGUMENTS(hr_writes(visits), HR_VALUE(first), HR_VALUE(items)), on.stream));
    expect_visited(&on, visits, WITHIN + BEYOND);
    rig_close(&on);
}

int main(int argc, char **argv) {
    const struct CMUnitTest naive[] = {cmocka_unit_test(a_thread_for_each_item_is_refused_and_a_bare_clamp_drops_work)};
    const struct CMUnitTest cured[] = {cmocka_unit_test(headrace_meets_each_item_once)};

    rig_start(argc, argv);
    if (argc > 2 && strcmp(argv[2], "naive") == 0) return cmocka_run_group_tests(naive, NULL, NULL);
    return cmocka_run_group_tests(cured, NULL, NULL);
}
