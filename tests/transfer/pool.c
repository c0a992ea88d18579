/* Bounces, staging slots and workers: when they come, how they are counted, and when they go. */
#include "transfer/stand.h"

enum { CROWD = 64 };

static const char bounced[] = "bounced download";

/* A thread is listed for a moment after it was joined. */
static size_t settled_thread_count(void) {
    for (int i = 0; i < 40; i++) nap();
    return thread_count();
}

/* Our account must agree with the driver's, given what the driver held before the stand was opened. */
static void check_account(const stand *self, uint64_t before, size_t staging, size_t bounces) {
    hr_memory_usage usage = usage_of(self->device);

    assert_int_equal(usage.staging, staging);
    assert_int_equal(usage.bounces, bounces);
    assert_int_equal(usage.pinned, STAND_SIZE + staging + bounces);
    assert_int_equal(sim_live().pinned_bytes, before + usage.pinned);
}

/* A worker frees an ended thread's bounce. */
static void await_pinned(const stand *self, size_t bytes) {
    while (usage_of(self->device).pinned > STAND_SIZE + bytes) nap();
}

static void a_bounce_is_reused_and_counted(void **state) {
    uint64_t before = sim_live().pinned_bytes;
    stand self = stand_open(stand_settings());
    operation what = *operation_named(bounced);

    (void)state;
    what.on_stream = true;
    assert_string_equal(attempt(&self, &what), "");
    reset_counts();
    for (int i = 0; i < 5; i++) assert_string_equal(attempt(&self, &what), "");
    assert_int_equal(sim_count(SIM_PIN) + sim_count(SIM_CREATE), 0);
    check_account(&self, before, 0, CHUNK);
    stand_close(&self);
}

static void each_thread_has_a_bounce_until_it_ends(void **state) {
    uint64_t before = sim_live().pinned_bytes;
    stand self = stand_open(stand_settings());
    static task tasks[3];

    (void)state;
    for (size_t i = 0; i < COUNT(tasks); i++) {
        task_start(&tasks[i], &self, bounced);
        task_await(&tasks[i]);
        check_account(&self, before, 0, (i + 1) * CHUNK);
    }
    for (size_t left = COUNT(tasks); left-- > 0;) {
        task_join(&tasks[left]);
        await_pinned(&self, left * CHUNK);
        check_account(&self, before, 0, left * CHUNK);
    }
    stand_close(&self);
}

static void *download_from_both(void *argument) {
    const stand *stands = argument;
    bool failed = *attempt(&stands[0], operation_named(bounced)) || *attempt(&stands[1], operation_named(bounced));

    return failed ? NULL : argument;
}

static void a_thread_that_ends_releases_its_bounce_on_every_device(void **state) {
    stand stands[] = {stand_open(stand_settings()), stand_open(stand_settings())};
    pthread_t thread;
    void *result = NULL;

    (void)state;
    assert_int_equal(pthread_create(&thread, NULL, download_from_both, stands), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
    for (size_t i = 0; i < COUNT(stands); i++) {
        await_pinned(&stands[i], 0);
        assert_int_equal(usage_of(stands[i].device).pinned_peak, STAND_SIZE + CHUNK);
        assert_int_equal(usage_of(stands[i].device).pinned, STAND_SIZE);
        stand_close(&stands[i]);
    }
}

static void closing_releases_the_bounce_of_a_thread_that_lives_on(void **state) {
    stand self = stand_open(stand_settings());
    static task other;

    (void)state;
    task_start(&other, &self, bounced);
    task_await(&other);
    stand_close(&self);
    assert_true(nothing_leaked());
    reset_counts();
    task_join(&other);
    assert_int_equal(sim_count(SIM_ANY), 0);
}

static void closing_may_race_with_threads_that_end(void **state) {
    (void)state;
    for (size_t round = 0; round < 40; round++) {
        stand self = stand_open(stand_settings());
        static task tasks[4];

        for (size_t i = 0; i < COUNT(tasks); i++) {
            task_start(&tasks[i], &self, bounced);
            task_await(&tasks[i]);
        }
        stand_close_twin(&self);
        for (size_t i = 0; i < COUNT(tasks); i++) tasks[i].may_end = true;
        if (round % 2) nap();
        hr_device_close(self.device);
        assert_true(nothing_leaked());
        for (size_t i = 0; i < COUNT(tasks); i++) task_join(&tasks[i]);
    }
}

static void sixty_four_downloading_threads_stay_under_the_cap(void **state) {
    static stand shares[CROWD];
    static task tasks[CROWD];
    hr_settings settings = stand_settings();

    (void)state;
    settings.pinned_limit = 5 * CHUNK + 1;
    hr_device *device = open_device(settings);
    hr_buffer *buffer = new_buffer(device, (size_t)CROWD * STAND_SIZE);
    char *host = new_pages((size_t)CROWD * STAND_SIZE);
    uint64_t before = sim_live().pinned_bytes;
    reset_counts();
    for (size_t i = 0; i < CROWD; i++) {
        shares[i] = (stand){.span = slice_of(hr_buffer_span(buffer), i * STAND_SIZE, STAND_SIZE),
                            .pageable = host + i * STAND_SIZE};
        task_start(&tasks[i], &shares[i], i % 8 == 7 ? "staged download" : bounced);
    }
    for (size_t i = 0; i < CROWD; i++) task_await(&tasks[i]);
    assert_int_equal(sim_summarize().peak_pinned_bytes, before + 5 * (size_t)CHUNK);
    assert_int_equal(usage_of(device).pinned_peak, 5 * CHUNK);
    for (size_t i = 0; i < CROWD; i++) task_join(&tasks[i]);
    while (usage_of(device).bounces > 0) nap();
    free_pages(host, (size_t)CROWD * STAND_SIZE);
    hr_buffer_destroy(buffer);
    hr_device_close(device);
}

static void one_slot_is_enough_for_every_operation(void **state) {
    hr_settings settings = stand_settings();

    (void)state;
    settings.pinned_limit = CHUNK;
    stand self = stand_open(settings);
    assert_string_equal(attempt_all(&self), "");
    assert_int_equal(usage_of(self.device).pinned_peak, STAND_SIZE + CHUNK);
    stand_close(&self);
}

static void trimming_frees_what_is_idle_and_it_comes_back(void **state) {
    stand self = stand_open(stand_settings());
    sim_objects before = sim_live();
    static task other;

    (void)state;
    task_start(&other, &self, bounced);
    task_await(&other);
    for (int round = 0; round < 2; round++) {
        assert_string_equal(attempt_all(&self), "");
        assert_true(usage_of(self.device).staging > 0 && usage_of(self.device).bounces > 0);
        assert_ok(hr_device_trim(self.device));
        check_account(&self, before.pinned_bytes - STAND_SIZE, 0, 0);
        assert_int_equal(sim_live().streams, before.streams);
    }
    task_join(&other);
    stand_close(&self);
}

static void trimming_spares_a_bounce_that_is_in_use(void **state) {
    stand self = stand_open(stand_settings());
    static task other;

    (void)state;
    sim_stall_at_copy(1);
    task_start(&other, &self, bounced);
    assert_true(sim_await_blocked(1));
    assert_ok(hr_device_trim(self.device));
    assert_int_equal(usage_of(self.device).bounces, CHUNK);
    sim_release_all();
    task_join(&other);
    stand_close(&self);
}

static atomic_bool trimmed;

static void *trim(void *device) {
    hr_status status = hr_device_trim(device);

    trimmed = true;
    return status == HR_OK ? device : NULL;
}

static pthread_t start_trim(hr_device *device) {
    pthread_t thread;

    trimmed = false;
    assert_int_equal(pthread_create(&thread, NULL, trim, device), 0);
    return thread;
}

static void finish_trim(pthread_t thread) {
    void *result = NULL;

    assert_false(trimmed);
    sim_release_all();
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_non_null(result);
}

static void stall_frees(const stand *self) {
    sim_stall(hr_stream_native(self->stream));
    engine_queue_fill((char *)self->span.address + STAND_SIZE - 1, 0, 1, hr_stream_native(self->stream));
}

/* A pool at its cap, all of it the bounces of `tasks`, on a device whose frees now wait. */
static stand fill_with_bounces_and_stall(task *tasks, size_t count) {
    hr_settings settings = stand_settings();

    settings.pinned_limit = count * CHUNK;
    stand self = stand_open(settings);
    for (size_t i = 0; i < count; i++) {
        task_start(&tasks[i], &self, bounced);
        task_await(&tasks[i]);
    }
    stall_frees(&self);
    return self;
}

static void a_trim_that_waits_for_a_busy_stream_blocks_no_download(void **state) {
    static task tasks[4];

    (void)state;
    for (size_t slots = 2; slots <= COUNT(tasks); slots += 2) {
        stand self = fill_with_bounces_and_stall(tasks, slots);
        pthread_t trimmer = start_trim(self.device);

        assert_true(sim_await_blocked(1));
        assert_string_equal(attempt(&self, operation_named(bounced)), "");
        assert_int_equal(usage_of(self.device).pinned_peak, STAND_SIZE + slots * CHUNK);
        finish_trim(trimmer);
        assert_int_equal(usage_of(self.device).pinned, STAND_SIZE + CHUNK);
        for (size_t i = 0; i < slots; i++) task_join(&tasks[i]);
        stand_close(&self);
    }
}

static void freeing_the_bounces_of_ended_threads_blocks_no_download(void **state) {
    static task tasks[2];

    (void)state;
    for (size_t slots = 1; slots <= COUNT(tasks); slots++) {
        stand self = fill_with_bounces_and_stall(tasks, slots);

        for (size_t i = 0; i < slots; i++) task_join(&tasks[i]);
        while (usage_of(self.device).bounces == slots * CHUNK) nap();
        assert_string_equal(attempt(&self, operation_named(bounced)), "");
        sim_release_all();
        stand_close(&self);
    }
}

static void a_trim_outlasts_the_freeing_of_a_bounce(void **state) {
    stand self = stand_open(stand_settings());
    static task ending;

    (void)state;
    task_start(&ending, &self, bounced);
    task_await(&ending);
    stall_frees(&self);
    task_join(&ending);
    assert_true(sim_await_blocked(1));
    pthread_t trimmer = start_trim(self.device);
    for (int i = 0; i < 40; i++) nap();
    finish_trim(trimmer);
    assert_int_equal(usage_of(self.device).pinned, STAND_SIZE);
    stand_close(&self);
}

static void workers_and_slots_start_on_first_need_and_are_reused(void **state) {
    hr_settings settings = stand_settings();
    size_t threads = settled_thread_count();

    (void)state;
    settings.threads = 2;
    stand self = stand_open(settings);
    assert_string_equal(attempt(&self, operation_named("small upload")), "");
    assert_int_equal(sim_count(SIM_PIN), 1); /* the stand's own */
    assert_int_equal(thread_count(), threads);

    reset_counts();
    for (int i = 0; i < 10; i++) assert_string_equal(attempt(&self, operation_named("staged upload")), "");
    assert_int_equal(thread_count(), threads + 1);
    assert_in_range(sim_count(SIM_PIN), 2, 4);
    assert_int_equal(usage_of(self.device).staging, sim_count(SIM_PIN) * CHUNK);
    stand_close(&self);
    assert_int_equal(settled_thread_count(), threads);
}

static void a_staged_copy_runs_on_several_threads(void **state) {
    stand self = stand_open(stand_settings());
    static task other;

    (void)state;
    reset_counts();
    sim_stall_at_copy(1);
    task_start(&other, &self, "staged download");
    assert_true(sim_await_blocked(2));
    assert_int_equal(sim_summarize().copying_threads, 2);
    sim_release_all();
    task_join(&other);
    stand_close(&self);
}

int run_pool_tests(void) {
    const struct CMUnitTest pool[] = {
        simulated_test(a_bounce_is_reused_and_counted),
        simulated_test(each_thread_has_a_bounce_until_it_ends),
        simulated_test(a_thread_that_ends_releases_its_bounce_on_every_device),
        simulated_test(closing_releases_the_bounce_of_a_thread_that_lives_on),
        simulated_test(closing_may_race_with_threads_that_end),
        simulated_test(sixty_four_downloading_threads_stay_under_the_cap),
        simulated_test(one_slot_is_enough_for_every_operation),
        simulated_test(trimming_frees_what_is_idle_and_it_comes_back),
        simulated_test(trimming_spares_a_bounce_that_is_in_use),
        simulated_test(a_trim_that_waits_for_a_busy_stream_blocks_no_download),
        simulated_test(freeing_the_bounces_of_ended_threads_blocks_no_download),
        simulated_test(a_trim_outlasts_the_freeing_of_a_bounce),
        simulated_test(workers_and_slots_start_on_first_need_and_are_reused),
        simulated_test(a_staged_copy_runs_on_several_threads),
    };

    return cmocka_run_group_tests(pool, NULL, NULL);
}
