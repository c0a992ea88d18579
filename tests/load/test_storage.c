/* Reading that suits where the bytes are: cached or not, on a file system without O_DIRECT, behind a slow network. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/mman.h>
#include <sys/uio.h>
#endif

#include "control.h"
#include "fixture.h"

#define SIZE (12 * MIB)

#ifdef _WIN32
/* Windows does not say what its cache holds, so there only the way of reading is checked. */
#define assert_cached(file, least, most) ((void)0)
#else
#define assert_cached(file, least, most) assert_in_range(cached_bytes(file), least, most)

static size_t cached_bytes(const test_path *file) {
    static unsigned char pages[SIZE / (4 * KIB)];
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t bytes = 0;
    int descriptor = open(file->text, O_RDONLY);
    void *mapping = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, descriptor, 0);

    assert_int_equal(mincore(mapping, SIZE, pages), 0);
    for (size_t i = 0; i < SIZE / page; i++) bytes += (pages[i] & 1) * page;
    munmap(mapping, SIZE);
    close(descriptor);
    return bytes;
}
#endif

static test_path cold_file(void) {
    test_path file = pattern_file("weights", SIZE, 0);

    evict_file(file.text, 0);
    if (BY_SYSTEM(cached_bytes(&file) > 0, is_in_memory(file.text)))
        skip_because("TMPDIR is in memory, so no file there can be cold");
    return file;
}

static hr_status load(const test_path *file, hr_load_report *report) {
    hr_load_options options = {.struct_size = sizeof options, .report = report};
    hr_range range = {.path = file->text, .offset = 13, .size = SIZE - 13, .span = arena_at(0, SIZE - 13)};

    *report = (hr_load_report){.struct_size = sizeof *report};
    return hr_load_ranges(device, &range, 1, &options);
}

static hr_load_report load_and_check(const test_path *file) {
    hr_load_report report;

    assert_ok(load(file, &report));
    assert_span_holds(arena_at(0, SIZE - 13), 0, 13);
    return report;
}

static void with_ram_to_spare_a_cold_load_leaves_the_file_cached_for_the_next(void **state) {
    test_path file = cold_file();

    (void)state;
    reopen_with((hr_settings){.integrated = HR_OFF});
    assert_int_equal(load_and_check(&file).bytes_past_cache, 0);
    assert_cached(&file, SIZE, SIZE);
}

static void a_cold_load_of_a_part_takes_only_that_part_from_the_disk(void **state) {
    const size_t offset = 3 * MIB + 13, size = 5 * MIB + 200 * KIB;
    test_path file = cold_file();

    (void)state;
    reopen_with((hr_settings){.integrated = HR_OFF});
    hr_range range = {.path = file.text, .offset = offset, .size = size, .span = arena_at(0, size)};
    assert_ok(hr_load_ranges(device, &range, 1, NULL));
    assert_span_holds(range.span, 0, offset);
    assert_cached(&file, size, size + 256 * KIB);
}

static bool until_half(void *user, uint64_t done, uint64_t total) {
    (void)user;
    return done < total / 2;
}

static void a_cold_load_of_many_chunks_can_fail_be_cancelled_and_then_arrive_whole(void **state) {
    hr_load_options options = {.struct_size = sizeof options, .progress = until_half};
    test_path file = cold_file();

    (void)state;
    reopen_with((hr_settings){.integrated = HR_OFF, .chunk_size = 64 * KIB});
    hr_range range = {.path = file.text, .size = SIZE, .span = arena_at(0, SIZE)};
    faults.failing_read = 50;
    assert_fails(hr_load_ranges(device, &range, 1, NULL), HR_IO_ERROR, "cannot read it");
    faults.failing_read = 0;
    faults.sleep_us = 20000;
    evict_file(file.text, 0);
    assert_fails(hr_load_ranges(device, &range, 1, &options), HR_CANCELLED, "cancelled");
    evict_file(file.text, 0);
    load_and_check(&file);
}

static void check_cache_stays_empty(bool refuse_open, bool refuse_read) {
    test_path file = cold_file();

    reopen_with((hr_settings){.integrated = HR_ON});
    faults.refuse_direct_open = refuse_open;
    faults.refuse_direct_read = refuse_read;
    /* With large pages, a plain read of the chunk before it may have cached all of the short last one. */
    size_t from_cache = refuse_open || refuse_read ? SIZE / 16 : 0;
    assert_in_range(load_and_check(&file).bytes_past_cache, SIZE - 13 - from_cache, SIZE - 13);
    assert_cached(&file, 0, SIZE / 16);
    assert_int_equal(faults.direct_reads > 0, !refuse_open && !refuse_read);
}

static void on_an_integrated_device_a_load_does_not_grow_the_cache(void **state) {
    (void)state;
    check_cache_stays_empty(false, false);
}

static void nor_does_it_where_o_direct_is_refused_on_opening(void **state) {
    (void)state;
    check_cache_stays_empty(true, false);
}

static void nor_where_it_is_refused_on_reading(void **state) {
    (void)state;
    check_cache_stays_empty(false, true);
}

#ifdef _WIN32
SKIPPED_TEST(what_is_cached_is_read_from_the_cache_and_stays, "Windows does not say what its cache holds")
SKIPPED_TEST(a_user_who_does_not_own_the_file_is_not_told_that_it_is_cached,
             "Windows does not say what its cache holds")
#else
static void what_is_cached_is_read_from_the_cache_and_stays(void **state) {
    test_path file = cold_file();
    int descriptor = open(file.text, O_RDONLY);
    char byte;
    bool can_tell = preadv2(descriptor, &(struct iovec){&byte, 1}, 1, 0, RWF_NOWAIT) >= 0 || errno == EAGAIN;

    (void)state;
    close(descriptor);
    if (!can_tell) skip_because("the file system of TMPDIR cannot say what is cached");
    file = pattern_file("weights", SIZE, 0);
    evict_file(file.text, SIZE / 2);
    reopen_with((hr_settings){.integrated = HR_ON});
    assert_in_range(load_and_check(&file).bytes_past_cache, SIZE / 2 - 2 * CHUNK, SIZE / 2 + 2 * CHUNK);
    assert_cached(&file, SIZE / 2 - 2 * CHUNK, SIZE / 2 + SIZE / 16);
}

static void a_user_who_does_not_own_the_file_is_not_told_that_it_is_cached(void **state) {
    hr_load_report report;

    (void)state;
    if (geteuid() != 0) skip_because("only root can act as another user");
    test_path file = cold_file();
    reopen_with((hr_settings){.integrated = HR_ON});

    /* The workers start during the load, and so are that user too. */
    assert_int_equal(seteuid(65534), 0);
    size_t claimed = cached_bytes(&file);
    hr_status status = load(&file, &report);
    assert_int_equal(seteuid(0), 0);
    assert_int_equal(claimed, SIZE);
    assert_ok(status);
    assert_int_equal(report.bytes_past_cache, SIZE - 13);
    assert_true(faults.direct_reads > 0);
    assert_cached(&file, 0, SIZE / 16);
    assert_span_holds(arena_at(0, SIZE - 13), 0, 13);
}
#endif

static void reads_that_wait_are_whole_chunks_and_get_many_more_threads(void **state) {
    test_path file = cold_file();

    (void)state;
    faults.sleep_us = 100000;
    assert_in_range(load_and_check(&file).readers, 16, 32);
    assert_in_range(faults.most_at_once, 16, 32);
    assert_in_range(faults.reads, 1, SIZE / (CHUNK - 8 * KIB) + 1);
}

static void so_do_reads_that_wait_in_a_file_that_seemed_cached(void **state) {
    test_path file = pattern_file("weights", SIZE, 0);

    (void)state;
    faults.sleep_us = 20000;
    assert_in_range(load_and_check(&file).readers, 16, 32);
}

static void a_hole_is_not_taken_for_cached(void **state) {
    test_path file = cold_file();
    hr_load_report report;

    (void)state;
    assert_int_equal(truncate(file.text, 0) + truncate(file.text, SIZE), 0);
    reopen_with((hr_settings){.integrated = HR_ON});
    assert_ok(load(&file, &report));
    assert_int_equal(report.bytes_past_cache, SIZE - 13);
}

/* One tensor that fills the file, which is cached. */
static test_path model_file(void) {
    test_path file = cold_file();
    char *data = new_pattern(SIZE, 0);
    uint64_t header = 120;

    memset(data, ' ', 128);
    memcpy(data, &header, 8);
    int length = snprintf(data + 8, header, "{\"t\":{\"dtype\":\"U8\",\"shape\":[%zu],\"data_offsets\":[0,%zu]}}",
                          SIZE - 128, SIZE - 128);
    data[8 + length] = ' ';
    write_scratch("weights", data, SIZE);
    free(data);
    evict_file(file.text, SIZE); /* only writes it back, as dirty pages cannot be evicted */
    return file;
}

#ifdef _WIN32
SKIPPED_TEST(a_cold_file_is_read_while_the_device_opens, "Windows does not say what its cache holds")
#else
static const test_path *awaited;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
__typeof__(hr_device_open) __real_hr_device_open, __wrap_hr_device_open;

/* A driver that takes as long to start as the file takes to read. */
hr_status __wrap_hr_device_open(const char *name, const hr_settings *settings, hr_device **out) {
    for (int i = 0; awaited && i < 10000 && cached_bytes(awaited) < SIZE; i++) usleep(1000);
    return __real_hr_device_open(name, settings, out);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

static uint64_t read_while_opening(const hr_checkpoint *checkpoint, hr_switch no_page_cache) {
    hr_settings settings = {.struct_size = sizeof settings, .no_page_cache = no_page_cache};
    hr_device *opened = NULL;
    uint64_t bytes = 1;

    assert_ok(hr_load_open_device(checkpoint, NULL, device_name, &settings, &bytes, &opened));
    hr_device_close(opened);
    awaited = NULL;
    return bytes;
}

static void a_cold_file_is_read_while_the_device_opens(void **state) {
    hr_checkpoint *checkpoint = NULL;
    test_path file = model_file();

    (void)state;
    if (sysconf(_SC_PAGESIZE) != 4 * KIB) skip_because("files are fetched only where a huge page has 2 MiB");
    assert_ok(hr_checkpoint_open(file.text, NULL, &checkpoint));
    assert_int_equal(read_while_opening(checkpoint, HR_OFF), 0);
    evict_file(file.text, 0);
    assert_int_equal(read_while_opening(checkpoint, HR_ON), 0);
    awaited = &file;
    assert_int_equal(read_while_opening(checkpoint, HR_OFF), SIZE);
    assert_cached(&file, SIZE, SIZE);
    hr_checkpoint_close(checkpoint);
}
#endif

static void an_integrated_device_that_is_full_has_the_files_evicted_and_is_asked_again(void **state) {
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;

    (void)state;
    if (on_cpu()) skip_because("the CPU device has no driver to fail");
    test_path file = model_file();
    reopen_with((hr_settings){.integrated = HR_ON});
    assert_ok(hr_checkpoint_open(file.text, NULL, &checkpoint));
    sim_fail(SIM_ALLOCATE, 1, SIM_ONCE);
    assert_ok(hr_load(checkpoint, device, NULL, &weights));
    assert_cached(&file, 0, SIZE / 16);
    hr_weights_destroy(weights);
    hr_checkpoint_close(checkpoint);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        load_test(with_ram_to_spare_a_cold_load_leaves_the_file_cached_for_the_next),
        load_test(a_cold_load_of_a_part_takes_only_that_part_from_the_disk),
        load_test(a_cold_load_of_many_chunks_can_fail_be_cancelled_and_then_arrive_whole),
        load_test(on_an_integrated_device_a_load_does_not_grow_the_cache),
        load_test(nor_does_it_where_o_direct_is_refused_on_opening),
        load_test(nor_where_it_is_refused_on_reading),
        load_test(what_is_cached_is_read_from_the_cache_and_stays),
        load_test(a_user_who_does_not_own_the_file_is_not_told_that_it_is_cached),
        load_test(reads_that_wait_are_whole_chunks_and_get_many_more_threads),
        load_test(so_do_reads_that_wait_in_a_file_that_seemed_cached),
        load_test(a_cold_file_is_read_while_the_device_opens),
        load_test(a_hole_is_not_taken_for_cached),
        load_test(an_integrated_device_that_is_full_has_the_files_evicted_and_is_asked_again),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
