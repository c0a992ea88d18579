/* Launches, on the device that the command line names: the CPU, a simulated GPU or a real one. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "groups.h"
#include "rig.h"

static const uint64_t zero = 0;

static void expect_visits(const rig *on, hr_span visits, size_t visited, uint32_t times) {
    uint32_t *got = malloc(visits.size);

    rig_read(on, visits, got);
    for (size_t i = 0; i < visits.size / sizeof *got; i++) {
        if (got[i] != (i < visited ? times : 0)) fail_msg("item %zu of %zu had %u visits", i, visited, got[i]);
    }
    free(got);
}

static hr_status visit(const rig *on, hr_span visits, uint64_t count) {
    return hr_launch(kernel_of(on->probes, "visit"), count,
                     ARGUMENTS(hr_writes(visits), HR_VALUE(zero), HR_VALUE(count)), on->stream);
}

static void every_item_is_met_once_under_any_limits(void **state) {
    const hr_settings limits[] = {
        {.struct_size = sizeof *limits, .threads = 4},
        {.struct_size = sizeof *limits, .max_grid_x = 3, .threads = 3},
        {.struct_size = sizeof *limits, .max_launch_threads = 1000, .threads = 1},
        {.struct_size = sizeof *limits, .max_launch_threads = 5},
        {.struct_size = sizeof *limits, .max_block_threads = 7, .max_grid_x = 11},
    };
    const uint64_t counts[] = {0, 1, 255, 256, 257, 769, 1000003};

    (void)state;
    for (size_t i = 0; i < COUNT(limits); i++) {
        rig on = rig_open(&limits[i]);

        for (size_t j = 0; j < COUNT(counts); j++) {
            hr_span visits = rig_memory(&on, NULL, (counts[j] + 300) * sizeof(uint32_t));

            assert_ok(visit(&on, visits, counts[j]));
            expect_visits(&on, visits, counts[j], 1);
        }
        rig_close(&on);
    }
}

static void a_kernel_with_no_stride_loop_is_refused_where_the_grid_is_clamped(void **state) {
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .max_grid_x = 2});
    hr_kernel *kernel = kernel_of(on.probes, "visit_without_stride");
    const uint64_t most = 512, count = most + 1;
    hr_span visits = rig_memory(&on, NULL, count * sizeof(uint32_t));
    const hr_argument arguments[] = {hr_writes(visits), HR_VALUE(zero), HR_VALUE(count)};

    (void)state;
    assert_fails(hr_launch(kernel, count, arguments, COUNT(arguments), on.stream), HR_INVALID_ARGUMENT, "HR_FOR_EACH");
    assert_ok(hr_launch(kernel, most, arguments, COUNT(arguments), on.stream));
    expect_visits(&on, visits, most, 1);
    rig_close(&on);
}

static void each_kernel_of_a_module_is_judged_by_its_own_loop(void **state) {
    static const char source[] = "#include <headrace/device_code.h>\n"
                                 "#define KERNEL(name) HR_KERNEL(name, (hr_u32 *, out))\n"
                                 "#define LOOP HR_FOR_EACH(i, 600) out[i]++;\n"
                                 "KERNEL(first) { LOOP } KERNEL(bare) { *out = 0; }\n"
                                 "KERNEL(mixed) { HR_FOR_EACH(i, 1) *out = 0; out[HR_GLOBAL_INDEX(x)]++; }\n"
                                 "KERNEL(last) { LOOP LOOP } // with no end of line";
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .max_grid_x = 2});
    hr_span visits = rig_memory(&on, NULL, 600 * sizeof(uint32_t));
    hr_module *compiled = NULL, *shipped = NULL;

    (void)state;
    assert_ok(compile_with(on.device, source, NULL, &compiled));
    const hr_module_info *info = hr_module_describe(compiled);
    assert_ok(hr_module_load(on.device, info->image, info->image_size, &shipped));
    for (size_t i = 0; i < 2; i++) {
        assert_fails(hr_launch(kernel_of(shipped, i ? "bare" : "mixed"), 600, ARGUMENTS(hr_writes(visits)), on.stream),
                     HR_INVALID_ARGUMENT, "hr_launch_grid()");
        assert_ok(hr_launch(kernel_of(shipped, i ? "first" : "last"), 600, ARGUMENTS(hr_writes(visits)), on.stream));
    }
    expect_visits(&on, visits, 600, 3);
    hr_module_destroy(shipped);
    hr_module_destroy(compiled);
    rig_close(&on);
}

/* The simulator compiles C, which has `blockIdx` only if the source declares it. */
static hr_status launch_beside(const rig *on, hr_span visits, const char *before, const char *body) {
    hr_module *module = NULL;
    char source[512];

    (void)snprintf(source, sizeof source,
                   "\xef\xbb\xbf#ifdef __cplusplus\n#define DEVICE __device__\n#else\n#define DEVICE\n%s\n#endif\n"
                   "%s\n#include <headrace/device_code.h>\n"
                   "HR_KERNEL(mixed, (hr_u32 *, out)) { HR_FOR_EACH(i, 600) out[i]++; %s }\n",
                   *body ? "static const struct { unsigned x; } blockIdx;" : "", before, body);
    assert_ok(compile_with(on->device, source, NULL, &module));
    hr_status status = hr_launch(kernel_of(module, "mixed"), 600, ARGUMENTS(hr_writes(visits)), on->stream);
    hr_module_destroy(module);
    return status;
}

static void no_kernel_is_known_to_stride_in_a_source_that_uses_the_vendors_block_index(void **state) {
    static const char *const uses[][2] = {
        {"", "out[blockIdx.x]++;"},
        {"#define AT blockIdx.x", "HR_FOR_EACH(i, AT) out[i]++;"},
        {"static DEVICE unsigned at(void) { return blockIdx.x; }", "out[at()]++;"},
    };
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .max_grid_x = 2});
    hr_span visits = rig_memory(&on, NULL, 600 * sizeof(uint32_t));
    hr_device_kind kind = hr_device_describe(on.device)->kind;

    (void)state;
    assert_ok(launch_beside(&on, visits, kind == HR_DEVICE_CUDA ? "" : "#if 0\nblockIdx\n#endif", ""));
    for (size_t i = 0; kind != HR_DEVICE_CPU && i < COUNT(uses); i++)
        assert_fails(launch_beside(&on, visits, uses[i][0], uses[i][1]), HR_INVALID_ARGUMENT, "blockIdx");
    if (kind == HR_DEVICE_CUDA) {
        assert_fails(launch_beside(&on, visits, "#if 0\n#include \"../unseen.h\"\n#endif", ""), HR_INVALID_ARGUMENT,
                     "other headers");
    }
    expect_visits(&on, visits, 600, 1);
    rig_close(&on);
}

static void every_thread_of_a_grid_in_three_dimensions_runs_once_and_knows_its_place(void **state) {
    enum { X = 5 * 7, Y = 3 * 4, Z = 2 * 3 };
    const hr_geometry geometry = {.grid = {5, 3, 2}, .block = {7, 4, 3}};
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .threads = 5});
    uint32_t got[X * Y * Z];
    hr_span out = rig_memory(&on, NULL, sizeof got);

    (void)state;
    assert_ok(hr_launch_grid(kernel_of(on.probes, "locate"), &geometry, ARGUMENTS(hr_writes(out)), on.stream));
    rig_read(&on, out, got);
    for (uint32_t i = 0; i < COUNT(got); i++) {
        uint32_t x = i % X, y = i / X % Y, z = i / X / Y;

        assert_int_equal(got[i], 1U << 24 | z / 3 << 20 | y / 4 << 16 | x / 7 << 12 | z % 3 << 8 | y % 4 << 4 | x % 7);
    }
    rig_close(&on);
}

static void an_explicit_grid_that_is_too_large_is_refused_and_an_empty_one_does_nothing(void **state) {
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .max_launch_threads = UINT32_MAX});
    hr_kernel *locate = kernel_of(on.probes, "locate");
    hr_span out = rig_memory(&on, NULL, 64);
    const hr_argument argument = hr_writes(out);

    (void)state;
    assert_fails(hr_launch_grid(locate, &(hr_geometry){{1 << 24, 1, 1}, {256, 1, 1}, 0}, &argument, 1, on.stream),
                 HR_INVALID_ARGUMENT, "max_launch_threads (4294967295)");
    assert_fails(hr_launch_grid(locate, &(hr_geometry){{1, 70000, 1}, {1, 1, 1}, 0}, &argument, 1, on.stream),
                 HR_INVALID_ARGUMENT, "max_grid_y");
    assert_fails(hr_launch_grid(locate, NULL, &argument, 1, on.stream), HR_INVALID_ARGUMENT, "geometry is NULL");
    assert_ok(hr_launch_grid(locate, &(hr_geometry){{4, 0, 1}, {1, 1, 1}, 0}, &argument, 1, on.stream));
    assert_ok(hr_launch(locate, 0, &argument, 1, on.stream));
    expect_visits(&on, out, 0, 0);
    rig_close(&on);
}

static void values_of_every_size_arrive_as_they_were_at_the_launch(void **state) {
    rig on = rig_open(NULL);
    uint8_t a = 200;
    const int16_t b = -300;
    const struct {
        uint8_t small;
        double large;
    } c = {9, 1e100};
    const float d = 0.5F;
    const double e[2] = {0, -2.25};
    const int64_t f = -((int64_t)1 << 40);
    const double expected[] = {a, b, c.small, c.large, 0.5, e[1], (double)f};
    double got[COUNT(expected)];
    hr_span out = rig_memory(&on, NULL, sizeof got);

    (void)state;
    assert_ok(hr_launch(
        kernel_of(on.probes, "echo"), 1,
        ARGUMENTS(HR_VALUE(a), hr_writes(out), HR_VALUE(b), HR_VALUE(c), HR_VALUE(d), HR_VALUE(e), HR_VALUE(f)),
        on.stream));
    memset(&a, 0, sizeof a);
    rig_read(&on, out, got);
    assert_memory_equal(got, expected, sizeof got);
    rig_close(&on);
}

static void arguments_that_do_not_match_the_parameters_are_refused(void **state) {
    rig on = rig_open(NULL);
    hr_kernel *kernel = kernel_of(on.probes, "copy_words");
    hr_span words = rig_memory(&on, NULL, 4);
    const hr_argument to = hr_writes(words), none = hr_reads((hr_span){0});
    const uint64_t one = 1;
    const uint32_t too_narrow = 1;

    (void)state;
#define REFUSED(words, ...)                                                                                            \
    assert_fails(hr_launch(kernel, 1, ARGUMENTS(__VA_ARGS__), on.stream), HR_INVALID_ARGUMENT, words)
    REFUSED("3 parameters, but got 2", to, none);
    REFUSED("arguments[2]: it has 4 bytes, but the parameter has 8", to, none, HR_VALUE(too_narrow));
    REFUSED("arguments[0]: the parameter is a pointer", HR_VALUE(words.address), none, HR_VALUE(one));
    REFUSED("arguments[2]: it is memory", to, none, to);
    REFUSED("arguments[1]: it was not made by", to, {0}, HR_VALUE(one));
    REFUSED("arguments[2]: the value's address is NULL", to, none, hr_value(NULL, 8));
    REFUSED("arguments[1]: the span's device is NULL", to, hr_reads((hr_span){words.address, 4, NULL}), HR_VALUE(one));
    assert_fails(hr_launch(kernel, 1, NULL, 3, on.stream), HR_INVALID_ARGUMENT, "arguments is NULL");
    assert_fails(hr_launch(kernel, 1, &to, 1, NULL), HR_INVALID_ARGUMENT, "'copy_words'");
    assert_fails(hr_launch(NULL, 1, &to, 1, on.stream), HR_INVALID_ARGUMENT, "kernel is NULL");
    expect_visits(&on, words, 0, 0);

    assert_ok(hr_launch(kernel, 1, ARGUMENTS(to, none, HR_VALUE(one)), on.stream));
    expect_visits(&on, words, 1, 7);
    rig_close(&on);
}

static void a_gpu_refuses_memory_and_streams_that_it_may_not_use(void **state) {
    rig on = rig_open(&(hr_settings){.struct_size = sizeof(hr_settings), .integrated = HR_ON});
    hr_device *cpu = NULL;
    hr_pinned *pinned = NULL;

    (void)state;
    if (hr_device_describe(on.device)->kind == HR_DEVICE_CPU) {
        rig_close(&on);
        skip_because("the CPU device may compute on any memory");
    }
    assert_ok(hr_device_open("cpu", NULL, &cpu));
    assert_ok(hr_pinned_create(on.device, 4, &pinned));
    assert_fails(visit(&on, (hr_span){hr_pinned_data(pinned), 4, on.device}, 1), HR_UNSUPPORTED, "use a ring");
    assert_fails(visit(&on, (hr_span){hr_pinned_data(pinned), 4, cpu}, 1), HR_INVALID_ARGUMENT,
                 "the span belongs to cpu");

    rig mixed = on;
    assert_ok(hr_stream_create(cpu, &mixed.stream));
    assert_fails(visit(&mixed, rig_memory(&on, NULL, 4), 1), HR_INVALID_ARGUMENT, "the stream belongs to cpu");
    hr_stream_destroy(mixed.stream);
    hr_pinned_destroy(pinned);
    hr_device_close(cpu);
    rig_close(&on);
}

static void a_launch_takes_the_default_stream(void **state) {
    rig on = rig_open(NULL);
    hr_span visits = rig_memory(&on, NULL, 40);

    (void)state;
    hr_stream_destroy(on.stream);
    assert_ok(hr_stream_wrap(on.device, NULL, &on.stream));
    assert_ok(visit(&on, visits, 9));
    expect_visits(&on, visits, 9, 1);
    rig_close(&on);
}

static void a_module_loaded_during_a_capture_is_captured_and_outlives_its_handle(void **state) {
    rig on = rig_open(NULL);
    hr_span visits = rig_memory(&on, NULL, 4000);
    hr_module *late = NULL;
    hr_graph *graph = NULL;
    const uint64_t count = 999;

    (void)state;
    assert_ok(hr_capture_begin(on.stream));
    assert_ok(visit(&on, visits, count));
    assert_ok(hr_module_compile(on.device, probes_text,
                                &(hr_compile_options){.struct_size = sizeof(hr_compile_options), .name = "probes.c"},
                                &late));
    assert_ok(hr_launch(kernel_of(late, "visit"), count, ARGUMENTS(hr_writes(visits), HR_VALUE(zero), HR_VALUE(count)),
                        on.stream));
    assert_ok(hr_capture_end(on.stream, &graph));
    hr_module_destroy(late);
    expect_visits(&on, visits, 0, 0);

    for (int i = 0; i < 3; i++) assert_ok(hr_graph_launch(graph, on.stream));
    expect_visits(&on, visits, count, 6);
    hr_graph_destroy(graph);
    rig_close(&on);
}

typedef struct launcher {
    const rig *on;
    hr_span visits;
    hr_status status;
} launcher;

enum { ROUNDS = 20, ITEMS = 100000 };

static void *find_and_launch(void *argument) {
    launcher *me = argument;
    const uint64_t count = ITEMS;
    hr_stream *stream = NULL;
    hr_kernel *kernel = NULL;

    me->status = hr_stream_create(me->on->device, &stream);
    if (me->status == HR_OK) me->status = hr_module_kernel(me->on->probes, "visit", &kernel);
    for (int i = 0; i < ROUNDS && me->status == HR_OK; i++)
        me->status =
            hr_launch(kernel, count, ARGUMENTS(hr_writes(me->visits), HR_VALUE(zero), HR_VALUE(count)), stream);
    hr_stream_destroy(stream);
    return NULL;
}

static void threads_share_a_module(void **state) {
    rig on = rig_open(NULL);
    launcher launchers[4];
    pthread_t threads[COUNT(launchers)];

    (void)state;
    for (size_t i = 0; i < COUNT(launchers); i++)
        launchers[i] = (launcher){&on, rig_memory(&on, NULL, ITEMS * sizeof(uint32_t)), HR_OK};
    for (size_t i = 0; i < COUNT(launchers); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, find_and_launch, &launchers[i]), 0);
    for (size_t i = 0; i < COUNT(launchers); i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT(launchers); i++) {
        assert_ok(launchers[i].status);
        expect_visits(&on, launchers[i].visits, ITEMS, ROUNDS);
    }
    rig_close(&on);
}

static void a_real_gpu_has_barriers_and_more_shared_memory_than_the_usual(void **state) {
    enum { WORDS = 15000 };
    static uint32_t words[WORDS];
    const hr_geometry geometry = {{1, 1, 1}, {256, 1, 1}, sizeof words};
    const hr_geometry in_parts = {{1, 1, 1}, {256, 1, 1}, sizeof words - 16 * KIB}; /* alone, less than the usual */
    const uint64_t count = WORDS;
    rig on = rig_open(NULL);

    (void)state;
    if (!rig_is_real_gpu(on.device)) {
        rig_close(&on);
        skip_because("only a real GPU has barriers");
    }
    for (uint32_t i = 0; i < WORDS; i++) words[i] = i;
    hr_span span = rig_memory(&on, words, sizeof words);
    assert_ok(hr_launch_grid(kernel_of(on.probes, "reverse"), &geometry, ARGUMENTS(hr_writes(span), HR_VALUE(count)),
                             on.stream));
    rig_read(&on, span, words);
    for (uint32_t i = 0; i < WORDS; i++) assert_int_equal(words[i], WORDS - 1 - i);
    assert_ok(hr_launch_grid(kernel_of(on.probes, "reverse_in_parts"), &in_parts,
                             ARGUMENTS(hr_writes(span), HR_VALUE(count)), on.stream));
    rig_read(&on, span, words);
    for (uint32_t i = 0; i < WORDS; i++) assert_int_equal(words[i], i);
    rig_close(&on);
}

int run_launch_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_is_met_once_under_any_limits),
        cmocka_unit_test(a_kernel_with_no_stride_loop_is_refused_where_the_grid_is_clamped),
        cmocka_unit_test(each_kernel_of_a_module_is_judged_by_its_own_loop),
        cmocka_unit_test(no_kernel_is_known_to_stride_in_a_source_that_uses_the_vendors_block_index),
        cmocka_unit_test(every_thread_of_a_grid_in_three_dimensions_runs_once_and_knows_its_place),
        cmocka_unit_test(an_explicit_grid_that_is_too_large_is_refused_and_an_empty_one_does_nothing),
        cmocka_unit_test(values_of_every_size_arrive_as_they_were_at_the_launch),
        cmocka_unit_test(arguments_that_do_not_match_the_parameters_are_refused),
        cmocka_unit_test(a_gpu_refuses_memory_and_streams_that_it_may_not_use),
        cmocka_unit_test(a_launch_takes_the_default_stream),
        cmocka_unit_test(a_module_loaded_during_a_capture_is_captured_and_outlives_its_handle),
        cmocka_unit_test(threads_share_a_module),
        cmocka_unit_test(a_real_gpu_has_barriers_and_more_shared_memory_than_the_usual),
    };

    return cmocka_run_group_tests_name("launches", tests, NULL, NULL);
}
