#include "rig.h"

char *large, *given, *got;

int set_up_run(void **state) {
    set_up(state);
    OK(allocate(&large, LARGE));
    given = new_pattern(LARGE, 1);
    got = calloc(LARGE, 1);
    sim_reset();
    return got ? 0 : -1;
}

/* Nothing may be alive once the contexts have ended, the pools included. */
int tear_down_run(void **state) {
    sim_reset();
    sim_release_all();
    OK(use_device(0));
    OK(release(large));
    free(given);
    free(got);
    if (!is_hip()) return tear_down(state);

    OK(release(device));
    OK(free_pinned(pinned));
    for (int index = 0; index < 2; index++) {
        OK(use_device(index));
        OK(hipDeviceReset());
    }
    assert_int_equal(sim_live().pinned_bytes, 0);
    assert_int_equal(sim_take_misuses(), 0);
    return 0;
}

void assert_routed(void) {
    sim_summary seen = sim_summarize();

    assert_int_equal(seen.pageable_uploads, 0);
    assert_int_equal(seen.pageable_writes, 0);
    if (on("gb10")) assert_int_equal(seen.registered_writes, 0);
}

bool goes_there_and_back(void) {
    char *there = NULL;
    char *back = calloc(LARGE, 1);
    bool same = back && allocate(&there, LARGE) == 0 && upload_now(there, given, LARGE) == 0 &&
                download_now(back, there, LARGE) == 0 && memcmp(back, given, LARGE) == 0;

    free(back);
    return release(there) == 0 && same;
}
