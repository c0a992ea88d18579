/* Loads from memory, whose threads cut one slot each into parts and send their copies together. */
#include <stdlib.h>

#include "control.h"
#include "driver/vendor/cuda.h"
#include "fixture.h"
#include "transfer/pool.h"

#define SIZE (2 * MIB)
#define BATCH "cuMemcpyBatchAsync_v2"

static bool has_batches(void) { return hr_device_describe(device)->kind == HR_DEVICE_CUDA; }

static test_path cached_file(void) {
    if (BY_SYSTEM(false, true)) skip_because("Windows does not say what its cache holds");
    return pattern_file("weights", SIZE, 0);
}

static hr_status load_from(const test_path *file, size_t offset) {
    hr_range range = {.path = file->text, .offset = offset, .size = SIZE - offset, .span = arena_at(0, SIZE - offset)};

    return hr_load_ranges(device, &range, 1, NULL);
}

static void load_and_check(const test_path *file, size_t offset) {
    assert_ok(load_from(file, offset));
    assert_span_holds(arena_at(0, SIZE - offset), 0, offset);
}

static void copies_share_calls(void **state) {
    test_path file = cached_file();

    (void)state;
    faults.no_threads = true;
    sim_reset();
    assert_ok(load_from(&file, 0));
    uint64_t uploads = sim_summarize().uploads;
    assert_in_range(uploads, (has_batches() ? 8 : 2) * SIZE / CHUNK, 11 * SIZE / CHUNK);
    /* Fewer calls would mean that a batch goes out only when the thread has no part left to fill. */
    if (has_batches()) assert_in_range(sim_count(SIM_COPY), uploads / 5, uploads * 3 / 4);
    assert_int_equal(sim_summarize().uploaded_bytes, SIZE);
}

static void a_first_load_pins_a_slot_for_each_thread_in_one_call(void **state) {
    test_path file = cached_file();

    (void)state;
    sim_reset();
    assert_ok(load_from(&file, 0));
    assert_ok(load_from(&file, 0));
    assert_int_equal(sim_count(SIM_PIN), 1);
    assert_int_equal(usage_now().staging, 3 * CHUNK);
}

static void slots_that_were_pinned_together_count_against_the_limit_until_all_are_gone(void **state) {
    enum { MOST = 12 };
    test_path file = cached_file();
    hr_slot *slots[MOST + 1] = {0};
    hr_pool *pool = NULL;
    hr_entry entry;
    size_t count = 1;

    (void)state;
    reopen_with((hr_settings){.pinned_limit = MOST * CHUNK});
    assert_ok(load_from(&file, 0));
    assert_ok(hr_device_enter(device, &entry));
    assert_ok(hr_pool_of(device, &pool));
    slots[0] = hr_pool_lease_staging(pool);
    assert_ok(hr_device_trim(device));
    assert_int_equal(usage_now().pinned, 3 * CHUNK);

    while (count < MOST && (slots[count] = hr_pool_lease_staging(pool))) count++;
    assert_int_equal(usage_now().pinned, (MOST - 1) * CHUNK); /* a download must still find room */
    while (count > 0) hr_pool_return(pool, slots[--count]);
    hr_device_leave(device, &entry);
    assert_ok(hr_device_trim(device));
    assert_int_equal(usage_now().pinned, 0);
    assert_ok(load_from(&file, 0));
    assert_int_equal(usage_now().pinned, 3 * CHUNK);
}

static void a_trim_during_a_copy_strands_no_slot(void **state) {
    test_path file = cached_file();
    hr_pool *pool = NULL;
    hr_entry entry;

    (void)state;
    assert_ok(load_from(&file, 0));
    assert_ok(hr_device_enter(device, &entry));
    assert_ok(hr_pool_of(device, &pool));
    hr_slot *slot = hr_pool_lease_staging(pool);
    hr_device_leave(device, &entry);
    assert_ok(hr_device_trim(device));
    hr_pool_return(pool, slot);
    assert_int_equal(usage_now().staging, usage_now().pinned);
    load_and_check(&file, 0);
    assert_int_equal(usage_now().pinned, 3 * CHUNK);
}

typedef struct stocker {
    hr_pool *pool;
    atomic_int arrived;
} stocker;

static void *stock_and_lease(void *argument) {
    stocker *self = argument;
    hr_entry entry;

    if (hr_device_enter(device, &entry) != HR_OK) abort();
    for (self->arrived++; self->arrived < 2;) continue;
    hr_pool_stock(self->pool, 16);
    hr_pool_return(self->pool, hr_pool_lease_staging(self->pool));
    hr_device_leave(device, &entry);
    return NULL;
}

/* As the thread that adds a load's moves does, and the one that watches its stream. */
static void two_threads_that_start_a_load_pin_its_slots_once(void **state) {
    (void)state;
    for (int round = 0; round < 10; round++) {
        stocker self = {0};
        hr_thread other;

        assert_ok(hr_pool_of(device, &self.pool));
        assert_true(hr_thread_start(&other, stock_and_lease, &self));
        stock_and_lease(&self);
        hr_thread_join(other);
        assert_int_equal(usage_now().pinned, 16 * CHUNK);
        assert_ok(hr_device_trim(device));
    }
}

static void the_bytes_may_lie_anywhere_in_a_cache_line(void **state) {
    test_path file = cached_file();

    (void)state;
    for (size_t offset = 0; offset < 72; offset += 7) load_and_check(&file, offset);
}

/* A part that starts late in its cache line would run into one that starts early. */
static void parts_that_lie_differently_do_not_overlap(void **state) {
    enum { RANGES = SIZE / CHUNK, EACH = CHUNK / 2 };
    hr_range ranges[RANGES];
    test_path file = cached_file();

    (void)state;
    faults.no_threads = true;
    for (size_t i = 0; i < RANGES; i++) {
        size_t offset = i * CHUNK + (i % 3 == 0 ? 56 : 0);

        ranges[i] = (hr_range){.path = file.text, .offset = offset, .size = EACH, .span = arena_at(i * EACH, EACH)};
    }
    assert_ok(hr_load_ranges(device, ranges, RANGES, NULL));
    for (size_t i = 0; i < RANGES; i++) assert_span_holds(ranges[i].span, 0, ranges[i].offset);
}

static void thousands_of_small_copies_all_arrive(void **state) {
    enum { RANGES = 8000, EACH = 100 };
    static hr_range ranges[RANGES];
    test_path file = cached_file();

    (void)state;
    for (size_t i = 0; i < RANGES; i++) {
        ranges[i] =
            (hr_range){.path = file.text, .offset = i * EACH, .size = EACH, .span = arena_at(2 * i * EACH, EACH)};
    }
    assert_ok(hr_load_ranges(device, ranges, RANGES, NULL));
    const unsigned char *bytes = arena_bytes();
    for (size_t i = 0; i < RANGES; i++, bytes += 2 * (size_t)EACH) {
        assert_true(holds_pattern(bytes, EACH, 0, i * EACH));
        assert_guards(bytes + EACH, EACH);
    }
}

static void a_driver_that_refuses_batches_gets_single_copies(void **state) {
    static const int refusals[] = {HR_CUDA_ERROR_INVALID_VALUE, HR_CUDA_ERROR_NOT_SUPPORTED};
    test_path file = cached_file();

    (void)state;
    if (!has_batches()) skip_because("only CUDA has batches");
    for (size_t i = 0; i < COUNT(refusals); i++) {
        sim_reset();
        sim_fail_function(BATCH, 1, SIM_FROM_THEN_ON, refusals[i]);
        load_and_check(&file, i);
        assert_true(sim_summarize().injected_failures > 0);
    }
    sim_reset();
}

static void batches_can_be_turned_off(void **state) {
    test_path file = cached_file();

    (void)state;
    reopen_with((hr_settings){.no_batches = HR_ON});
    sim_reset();
    load_and_check(&file, 0);
    assert_int_equal(sim_count_function(BATCH), 0);
    assert_in_range(sim_summarize().uploads, 2 * SIZE / CHUNK, 3 * SIZE / CHUNK);
}

static void a_failed_copy_leaves_none_running_and_no_event(void **state) {
    test_path file = cached_file();

    (void)state;
    for (uint64_t nth = 1; nth <= 12; nth++) {
        sim_fail(SIM_COPY, nth, SIM_ONCE);
        assert_fails(load_from(&file, 0), HR_DRIVER_ERROR, "Memcpy");
        assert_int_equal(sim_live().pending_operations, 0);
        assert_int_equal(sim_live().events, usage_now().staging / CHUNK);
        load_and_check(&file, nth);
    }
}

static void a_batch_that_no_event_marks_is_the_last_and_is_awaited(void **state) {
    const char *record = has_batches() ? "cuEventRecord" : "hipEventRecord";
    test_path file = cached_file();

    (void)state;
    faults.no_threads = true;
    for (uint64_t nth = 1; nth <= 4; nth++) {
        sim_reset();
        sim_fail_function(record, nth, SIM_ONCE, 0);
        assert_fails(load_from(&file, 0), HR_DRIVER_ERROR, record);
        assert_int_equal(sim_count_function(record), nth);
        assert_int_equal(sim_live().pending_operations, 0);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        load_test(copies_share_calls),
        load_test(a_first_load_pins_a_slot_for_each_thread_in_one_call),
        load_test(slots_that_were_pinned_together_count_against_the_limit_until_all_are_gone),
        load_test(a_trim_during_a_copy_strands_no_slot),
        load_test(two_threads_that_start_a_load_pin_its_slots_once),
        load_test(the_bytes_may_lie_anywhere_in_a_cache_line),
        load_test(parts_that_lie_differently_do_not_overlap),
        load_test(thousands_of_small_copies_all_arrive),
        load_test(a_driver_that_refuses_batches_gets_single_copies),
        load_test(batches_can_be_turned_off),
        load_test(a_failed_copy_leaves_none_running_and_no_event),
        load_test(a_batch_that_no_event_marks_is_the_last_and_is_awaited),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
