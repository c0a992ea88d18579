/* hr_load_ranges(), and with it the planner and the pipeline. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "control.h"
#include "fixture.h"

#define FILE_SIZE (4 * MIB + 777)

static hr_range whole(const test_path *file) {
    return (hr_range){.path = file->text, .size = FILE_SIZE, .span = arena_at(0, FILE_SIZE)};
}

static size_t random_size(uint64_t *seed, size_t round) {
    static const size_t scales[] = {3, 300, 5000, 40000, 3 * CHUNK};

    if (next_random(seed) % 16 == 0) return CHUNK - 1 + next_random(seed) % 3;
    return next_random(seed) % scales[next_random(seed) % (round % COUNT(scales) + 1)];
}

/* Sources and places are often neighbours, sometimes near, and sometimes anywhere. */
static void load_random_ranges(const test_path files[2], int descriptor, size_t round) {
    static hr_range ranges[1500];
    uint64_t seed = round << 32;
    size_t count = 0;
    size_t offset = 0;
    size_t end = 0;

    for (; count < COUNT(ranges) && end < ARENA - MIB; count++) {
        size_t size = random_size(&seed, round);
        uint64_t dice = next_random(&seed);

        offset += dice % 4 == 0 ? next_random(&seed) % 20000 : 0;
        if (dice / 4 % 64 == 0 || offset + size > FILE_SIZE) offset = next_random(&seed) % (FILE_SIZE - size);
        end += dice / 256 % 3 == 0 ? next_random(&seed) % 300 : 0;
        ranges[count] = (hr_range){.path = count / 700 == 1 ? NULL : files[0].text,
                                   .descriptor = descriptor,
                                   .offset = offset,
                                   .size = size,
                                   .span = arena_at(end, size + 1)};
        offset += size;
        end += size;
    }
    assert_ok(hr_load_ranges(device, ranges, count, NULL));

    const unsigned char *bytes = arena_bytes();
    size_t at = 0;
    for (size_t i = 0; i < count; i++) {
        size_t start = (size_t)((char *)ranges[i].span.address - (char *)arena.address);

        assert_guards(bytes + at, start - at);
        assert_true(holds_pattern(bytes + start, ranges[i].size, ranges[i].path ? 0 : 1, ranges[i].offset));
        at = start + ranges[i].size;
    }
    assert_guards(bytes + at, ARENA - at);
}

static void any_ranges_arrive_and_no_byte_between_their_spans_changes(void **state) {
    test_path files[] = {pattern_file("a", FILE_SIZE, 0), pattern_file("b", FILE_SIZE, 1)};

    (void)state;
    for (size_t round = 0; round < 20; round++) {
        int descriptor = round % 4 == 3 ? open_uncached(files[1].text) : -1;

        if (descriptor < 0) descriptor = open_file(files[1].text, O_RDONLY);
        evict_file(files[1].text, 0);
        reopen_with(
            (hr_settings){.integrated = round % 2 ? HR_ON : HR_OFF, .no_pinned = round % 6 == 2 ? HR_ON : HR_OFF});
        faults.short_reads = round % 3 == 1;
        load_random_ranges(files, descriptor, round);
        assert_int_equal(lseek(descriptor, 0, SEEK_CUR), 0);
        assert_int_equal(close(descriptor), 0);
    }
}

static void one_bad_range_stops_all_before_any_byte_moves(void **state) {
    test_path file = pattern_file("a", FILE_SIZE, 0);
    hr_span spare = arena_at(8 * MIB, 100);
    const struct {
        hr_range range;
        hr_status status;
        const char *words;
    } cases[] = {
        {{file.text, 0, FILE_SIZE - 99, 100, spare}, HR_BAD_FILE, "leave the file"},
        {{file.text, 0, UINT64_MAX - 9, 100, spare}, HR_BAD_FILE, "leave the file"},
        {{file.text, 0, 0, 101, spare}, HR_INVALID_ARGUMENT, "range 1: 101 bytes do not fit"},
        {{file.text, 0, 0, 100, arena_at(FILE_SIZE - 1, 100)}, HR_INVALID_ARGUMENT, "ranges 0 and 1 overlap"},
        {{"/absent/file", 0, 0, 100, spare}, HR_NOT_FOUND, "/absent/file"},
        {{"/", 0, 0, 100, spare}, HR_IO_ERROR, "a folder"},
        {{NULL, -1, 0, 100, spare}, HR_IO_ERROR, "descriptor -1"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        hr_range ranges[] = {whole(&file), cases[i].range};

        assert_fails(hr_load_ranges(device, ranges, 2, NULL), cases[i].status, cases[i].words);
    }
    assert_guards(arena_bytes(), ARENA);
}

static void a_read_that_fails_on_a_worker_is_reported_to_the_caller(void **state) {
    test_path file = pattern_file("shard", FILE_SIZE, 0);
    hr_range range = whole(&file);

    (void)state;
    for (size_t nth = 1; nth < FILE_SIZE / CHUNK; nth += 5) {
        faults.reads = 0;
        faults.failing_read = nth;
        assert_fails(hr_load_ranges(device, &range, 1, NULL), HR_IO_ERROR,
                     "shard: cannot read it: " BY_SYSTEM("Input/output error", ""));
        assert_int_equal(sim_live().pending_operations, 0);
    }
    faults.failing_read = 0;
    assert_ok(hr_load_ranges(device, &range, 1, NULL));
    assert_span_holds(range.span, 0, 0);
}

static bool go_on(void *user, uint64_t done, uint64_t total) {
    (void)user;
    return done <= total;
}

static void a_load_needs_no_thread_and_no_pinned_memory(void **state) {
    test_path file = pattern_file("a", FILE_SIZE, 0);
    hr_load_report report = {.struct_size = sizeof report};
    hr_load_options options = {.struct_size = sizeof options, .report = &report, .progress = go_on};
    hr_range range = whole(&file);

    (void)state;
    if (!on_cpu() && !is_simulated()) skip_because("only a simulated device can be made to refuse pinning");
    faults.no_threads = true;
    sim_fail(SIM_PIN, 1, SIM_FROM_THEN_ON);
    assert_ok(hr_load_ranges(device, &range, 1, &options));
    sim_reset();
    assert_int_equal(report.readers, 1);
    assert_int_equal(report.route, on_cpu() ? HR_ROUTE_DIRECT : HR_ROUTE_WINDOWED);
    assert_span_holds(range.span, 0, 0);
}

static void many_files_need_few_descriptors(void **state) {
    static test_path files[400];
    static hr_range ranges[COUNT(files)];

    (void)state;
    for (size_t i = 0; i < COUNT(files); i++) {
        char name[32];

        (void)snprintf(name, sizeof name, "many/%zu", i);
        files[i] = pattern_file(name, 100, i);
        ranges[i] = (hr_range){.path = files[i].text, .size = 100, .span = arena_at(i * 100, 100)};
    }
    limit_descriptors(120);
    hr_status status = hr_load_ranges(device, ranges, COUNT(ranges), NULL);
    lift_descriptor_limit();
    assert_ok(status);
    for (size_t i = 0; i < COUNT(files); i++) assert_span_holds(ranges[i].span, i, 0);
}

static void *load_in_background(void *range) { return hr_load_ranges(device, range, 1, NULL) == HR_OK ? range : NULL; }

static void a_load_whose_storage_stalls_blocks_no_other(void **state) {
    test_path file = pattern_file("a", FILE_SIZE, 0);
    pthread_t thread;
    void *result = NULL;

    (void)state;
    reopen_with((hr_settings){.integrated = HR_OFF, .pinned_limit = 3 * CHUNK});
    hr_range stalled = {
        .descriptor = open_file(file.text, O_RDONLY), .size = FILE_SIZE, .span = arena_at(8 * MIB, FILE_SIZE)};
    hr_range other = whole(&file);

    faults.hold_descriptor = stalled.descriptor;
    assert_int_equal(pthread_create(&thread, NULL, load_in_background, &stalled), 0);
    while (faults.reading_now < 3) usleep(1000);
    assert_ok(hr_load_ranges(device, &other, 1, NULL));
    assert_span_holds(other.span, 0, 0);
    faults.hold_descriptor = 0;
    pthread_join(thread, &result);
    assert_non_null(result);
    assert_span_holds(stalled.span, 0, 0);
    assert_in_range(usage_now().pinned_peak, 0, 3 * CHUNK);
    close(stalled.descriptor);
}

static void load_into_adjacent_allocations(bool driver_answers) {
    test_path file = pattern_file("a", CHUNK, 0);
    hr_buffer *buffers[2];
    hr_range ranges[2];

    assert_true(sim_pack_allocations(2 * CHUNK));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(hr_buffer_create(device, CHUNK, &buffers[i]));
        ranges[i] = (hr_range){.path = file.text, .offset = i * KIB, .size = KIB};
        assert_ok(hr_span_slice(hr_buffer_span(buffers[i]), i == 0 ? CHUNK - KIB : 0, KIB, &ranges[i].span));
    }
    assert_ptr_equal((char *)ranges[0].span.address + KIB, ranges[1].span.address);
    if (!driver_answers) sim_fail_function("cuPointerGetAttributes", 1, SIM_FROM_THEN_ON, 0);
    hr_status status = hr_load_ranges(device, ranges, 2, NULL);
    sim_reset();
    assert_ok(status);
    for (size_t i = 0; i < 2; i++) {
        assert_span_holds(ranges[i].span, 0, i * KIB);
        hr_buffer_destroy(buffers[i]);
    }
}

static void no_copy_covers_spans_in_two_adjacent_allocations(void **state) {
    (void)state;
    if (on_cpu()) skip_because("a copy on the CPU device may cover any memory");
    load_into_adjacent_allocations(true);
    if (hr_device_describe(device)->kind == HR_DEVICE_CUDA) load_into_adjacent_allocations(false);
}

static void ranges_whose_offsets_follow_on_are_each_read_from_their_own_file(void **state) {
    test_path files[] = {pattern_file("a", 200, 0), pattern_file("b", 200, 1)};
    hr_range ranges[] = {{files[0].text, 0, 0, 100, arena_at(0, 100)},
                         {files[1].text, 0, 100, 100, arena_at(100, 100)}};

    (void)state;
    assert_ok(hr_load_ranges(device, ranges, 2, NULL));
    assert_span_holds(ranges[0].span, 0, 0);
    assert_span_holds(ranges[1].span, 1, 100);
}

static void more_small_ranges_than_one_read_takes_all_arrive(void **state) {
    static hr_range ranges[3000];
    test_path file = pattern_file("a", COUNT(ranges) * 9, 0);

    (void)state;
    reopen_with((hr_settings){.chunk_size = 4 * MIB});
    for (size_t i = 0; i < COUNT(ranges); i++) ranges[i] = (hr_range){file.text, 0, i * 9, 8, arena_at(i * 8, 8)};
    assert_ok(hr_load_ranges(device, ranges, COUNT(ranges), NULL));
    const unsigned char *bytes = arena_bytes();
    for (size_t i = 0; i < COUNT(ranges); i++) assert_true(holds_pattern(bytes + i * 8, 8, 0, i * 9));
}

static void what_belongs_elsewhere_is_refused_before_any_byte_moves(void **state) {
    test_path file = pattern_file("a", FILE_SIZE, 0);
    const hr_traits *traits = hr_device_describe(device)->traits;
    hr_range ranges[] = {whole(&file), {file.text, 0, 0, 100, arena_at(8 * MIB, 100)}};
    hr_load_options options = {.struct_size = sizeof options, .report = &(hr_load_report){0}};
    hr_device *cpu = NULL;
    char host[100];

    (void)state;
    assert_fails(hr_load_ranges(device, ranges, 2, &options), HR_INVALID_ARGUMENT, "sizeof(hr_load_report)");
    options.report = NULL;
    assert_ok(hr_device_open("cpu", NULL, &cpu));
    assert_ok(hr_stream_create(cpu, &options.stream));
    if (!on_cpu()) assert_fails(hr_load_ranges(device, ranges, 2, &options), HR_INVALID_ARGUMENT, "belongs to cpu");
    ranges[1].span = (hr_span){host, sizeof host, cpu};
    assert_fails(hr_load_ranges(device, ranges, 2, NULL), HR_INVALID_ARGUMENT,
                 "range 1: its span is of another handle");
    ranges[1].span.device = device;
    if (!traits->host_addressable && !traits->host_page_tables) {
        assert_fails(hr_load_ranges(device, ranges, 2, NULL), HR_INVALID_ARGUMENT, "are not all memory of");
    }
    hr_stream_destroy(options.stream);
    hr_device_close(cpu);
    assert_guards(arena_bytes(), ARENA);
}

static void a_pipe_is_refused_without_waiting_for_a_writer(void **state) {
    test_path path = make_pipe(scratch_path("pipe").text);

    (void)state;
    assert_fails(hr_load_ranges(device, &(hr_range){path.text, 0, 0, 1, arena}, 1, NULL), HR_IO_ERROR, "is a pipe");
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        load_test(any_ranges_arrive_and_no_byte_between_their_spans_changes),
        load_test(one_bad_range_stops_all_before_any_byte_moves),
        load_test(a_read_that_fails_on_a_worker_is_reported_to_the_caller),
        load_test(a_load_needs_no_thread_and_no_pinned_memory),
        load_test(many_files_need_few_descriptors),
        load_test(a_load_whose_storage_stalls_blocks_no_other),
        load_test(no_copy_covers_spans_in_two_adjacent_allocations),
        load_test(ranges_whose_offsets_follow_on_are_each_read_from_their_own_file),
        load_test(more_small_ranges_than_one_read_takes_all_arrive),
        load_test(what_belongs_elsewhere_is_refused_before_any_byte_moves),
        load_test(a_pipe_is_refused_without_waiting_for_a_writer),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
