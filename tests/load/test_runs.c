/* A job whose threads take runs of consecutive chunks, as a load from storage does. */
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "transfer/pipeline.h"
/* After those, whose parameters would shadow its globals. */
#include "fixture.h"

enum { THREADS = 4, RUN = 8, MOST_CHUNKS = 200, NO_CHUNK = MOST_CHUNKS };

static struct {
    size_t failing;
    atomic_int starts[MOST_CHUNKS];
    const hr_carrier *carriers[MOST_CHUNKS];
    const char *slots[MOST_CHUNKS];
} seen;

static hr_status start(void *context, size_t chunk, hr_carrier *carrier, char *slot) {
    (void)context;
    seen.starts[chunk]++;
    seen.carriers[chunk] = carrier;
    seen.slots[chunk] = slot;
    hr_carrier_report(carrier, chunk % RUN < 2); /* as when the rest of a run has been read ahead */
    /* The first run is still under way when the others have taken all the rest. */
    usleep(chunk < RUN ? 5000 : 100);
    return chunk == seen.failing ? hr_fail(HR_IO_ERROR, "chunk %zu failed", chunk) : HR_OK;
}

static hr_status run(size_t chunks, size_t failing) {
    hr_job job = {.device = device,
                  .chunks = chunks,
                  .threads = THREADS / 2,
                  .threads_when_waiting = THREADS,
                  .slots = HR_ANY_SLOTS,
                  .longest_run = RUN,
                  .start = start};
    hr_job_outcome outcome;

    memset(&seen, 0, sizeof seen);
    seen.failing = failing;
    return hr_pipeline_run(&job, &outcome);
}

static void each_chunk_is_started_once_however_many_there_are(void **state) {
    (void)state;
    for (size_t chunks = 1; chunks <= MOST_CHUNKS; chunks += 1 + chunks / 3) {
        assert_ok(run(chunks, NO_CHUNK));
        for (size_t i = 0; i < MOST_CHUNKS; i++) assert_int_equal(seen.starts[i], i < chunks);
    }
}

static void one_thread_moves_a_whole_run(void **state) {
    (void)state;
    assert_ok(run(MOST_CHUNKS, NO_CHUNK));
    for (size_t i = 1; i < RUN; i++) assert_ptr_equal(seen.carriers[i], seen.carriers[0]);
}

static void once_reads_have_waited_it_takes_no_second_slot(void **state) {
    (void)state;
    assert_ok(run(MOST_CHUNKS, NO_CHUNK));
    for (size_t i = 1; i < RUN; i++) assert_ptr_equal(seen.slots[i], seen.slots[0]);
}

static void a_failure_ends_its_run(void **state) {
    (void)state;
    assert_fails(run(MOST_CHUNKS, 2), HR_IO_ERROR, "chunk 2 failed");
    for (size_t i = 3; i < RUN; i++) assert_int_equal(seen.starts[i], 0);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        load_test(each_chunk_is_started_once_however_many_there_are),
        load_test(one_thread_moves_a_whole_run),
        load_test(once_reads_have_waited_it_takes_no_second_slot),
        load_test(a_failure_ends_its_run),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
