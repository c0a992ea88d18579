/* Capture and graphs on any device. The work is all copies, so no compiler is needed. */
#include "rig.h"

#define WORD sizeof(uint64_t)

/* Each launch of a graph of shift() moves the words of `line` up by one, so they count its launches. */
enum { LINE = 8 };
static hr_span line;

static void make_line(void) {
    line = new_span(LINE * WORD);
    write_word(line, 1);
}

static hr_status shift(hr_stream *on) {
    hr_status status = HR_OK;

    for (size_t i = LINE - 1; i > 0 && status == HR_OK; i--) {
        status = hr_copy_on_device(word_of(line, i), word_of(line, i - 1), WORD, on);
    }
    return status;
}

static uint64_t shifts(void) {
    uint64_t count = 0;

    for (size_t i = 1; i < LINE; i++) count += read_word(word_of(line, i));
    return count;
}

static void begin_shift(void) {
    make_line();
    assert_ok(hr_capture_begin(stream));
    assert_ok(shift(stream));
}

static hr_graph *end_capture(void) {
    hr_graph *graph = NULL;

    assert_ok(hr_capture_end(stream, &graph));
    return graph;
}

static void run_once(hr_graph *graph) {
    assert_ok(hr_graph_launch(graph, stream));
    assert_ok(hr_stream_synchronize(stream));
    hr_graph_destroy(graph);
}

static void assert_capture_is_intact(void) {
    hr_graph *graph = end_capture();

    assert_int_equal(shifts(), 0);
    run_once(graph);
    assert_int_equal(shifts(), 1);
}

static void assert_stream_works(void) {
    begin_shift();
    assert_capture_is_intact();
}

static void each_launch_reads_memory_as_it_is_then(void **state) {
    hr_span first = new_span(WORD);
    hr_span second = new_span(WORD);
    uint64_t *host = new_pinned(2);

    (void)state;
    host[0] = 7;
    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_upload_async(first, &host[0], WORD, stream));
    assert_ok(hr_copy_on_device(second, first, WORD, stream));
    assert_ok(hr_download_async(&host[1], second, WORD, stream));
    hr_graph *graph = end_capture();
    assert_ok(hr_stream_synchronize(stream));
    assert_int_equal(host[1], 0);

    for (host[0] = 100; host[0] < 105; host[0]++) {
        assert_ok(hr_graph_launch(graph, stream));
        assert_ok(hr_stream_synchronize(stream));
        assert_int_equal(host[1], host[0]);
    }
    hr_graph_destroy(graph);
}

static void a_strided_copy_is_captured(void **state) {
    hr_span span = new_span(2 * WORD);
    uint64_t *host = new_pinned(4);
    hr_copy_options options = {.struct_size = sizeof options, .stream = stream, .asynchronous = true};

    (void)state;
    assert_ok(hr_capture_begin(stream));
    assert_ok(hr_upload_2d(span, host, (hr_rows){WORD, 2, 2 * WORD, WORD}, &options));
    hr_graph *graph = end_capture();
    host[1] = 5;
    host[2] = 6;
    run_once(graph);
    assert_int_equal(read_word(word_of(span, 1)), 6);
}

static void an_empty_capture_gives_a_graph(void **state) {
    (void)state;
    assert_ok(hr_capture_begin(stream));
    run_once(end_capture());
}

static void launches_of_one_graph_are_ordered_across_streams(void **state) {
    hr_stream *legacy = NULL;

    (void)state;
    assert_ok(hr_stream_wrap(device, NULL, &legacy));
    begin_shift();
    hr_graph *graph = end_capture();
    assert_ok(queue_delay(stream));
    assert_ok(hr_graph_launch(graph, stream));
    assert_ok(hr_graph_launch(graph, legacy));
    assert_ok(hr_graph_launch(graph, other_stream));
    assert_ok(hr_stream_synchronize(other_stream));
    assert_int_equal(shifts(), 3);
    hr_graph_destroy(graph);
    hr_stream_destroy(legacy);
}

static void destroying_a_graph_in_flight_waits_for_it(void **state) {
    (void)state;
    begin_shift();
    hr_graph *graph = end_capture();
    for (int i = 0; i < 4; i++) {
        assert_ok(queue_delay(stream));
        assert_ok(hr_graph_launch(graph, stream));
    }
    hr_graph_destroy(graph);
    assert_int_equal(shifts(), 4);
}

static void fork_to_other_stream(void) {
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_stream_wait(other_stream, event));
}

static void a_stream_forks_and_joins_through_events(void **state) {
    (void)state;
    begin_shift();
    fork_to_other_stream();
    assert_ok(queue_delay(other_stream));
    assert_ok(shift(other_stream));
    assert_fails(hr_stream_synchronize(other_stream), HR_UNSUPPORTED, "end the capture");
    assert_ok(hr_event_record(event, other_stream));
    assert_ok(hr_stream_wait(stream, event));
    assert_ok(shift(stream));
    hr_graph *graph = end_capture();
    assert_ok(hr_stream_synchronize(other_stream));
    assert_int_equal(shifts(), 0);
    run_once(graph);
    assert_int_equal(shifts(), 3);
}

static void a_fork_that_is_not_joined_fails_and_frees_both_streams(void **state) {
    hr_graph *graph = NULL;

    (void)state;
    begin_shift();
    fork_to_other_stream();
    assert_ok(shift(other_stream));
    assert_fails(hr_capture_end(stream, &graph), HR_INVALID_ARGUMENT, "was not waited for");
    assert_null(graph);
    assert_ok(hr_stream_synchronize(other_stream));
    assert_stream_works();
}

static void pageable_and_blocking_copies_are_refused(void **state) {
    uint64_t *pinned = new_pinned(1);
    uint64_t pageable = 0;
    hr_copy_options blocking = {.struct_size = sizeof blocking, .stream = stream};

    (void)state;
    begin_shift();
    assert_fails(hr_upload_async(line, &pageable, WORD, stream), HR_UNSUPPORTED, "hr_pinned_create()");
    assert_fails(hr_download_async(&pageable, line, WORD, stream), HR_UNSUPPORTED, "hr_pinned_create()");
    assert_fails(hr_upload_with(line, pinned, WORD, &blocking), HR_UNSUPPORTED, "use an asynchronous one");
    assert_fails(hr_upload(line, pinned, WORD), HR_UNSUPPORTED, "use an asynchronous one");
    assert_capture_is_intact();
}

static void waits_of_the_host_are_refused(void **state) {
    bool done = true;

    (void)state;
    begin_shift();
    assert_ok(hr_event_record(event, stream));
    assert_fails(hr_stream_synchronize(stream), HR_UNSUPPORTED, "end the capture first");
    assert_fails(hr_event_synchronize(event), HR_UNSUPPORTED, "after the graph's launch");
    assert_fails(hr_event_query(event, &done), HR_UNSUPPORTED, "after the graph's launch");
    assert_capture_is_intact();

    assert_fails(hr_event_synchronize(event), HR_UNSUPPORTED, "after the graph's launch");
    assert_fails(hr_stream_wait(other_stream, event), HR_UNSUPPORTED, "after the graph's launch");
    assert_ok(hr_event_record(event, stream));
    assert_ok(hr_event_synchronize(event));
}

static void waits_across_the_edge_of_a_capture_are_refused(void **state) {
    hr_stream *legacy = NULL;

    (void)state;
    assert_ok(hr_stream_wrap(device, NULL, &legacy));
    assert_ok(hr_event_record(event, other_stream));
    begin_shift();
    assert_fails(hr_stream_wait(stream, event), HR_UNSUPPORTED, "before the graph's launch");
    assert_ok(hr_event_synchronize(event));
    assert_ok(hr_event_record(event, stream));
    assert_fails(hr_stream_wait(legacy, event), HR_UNSUPPORTED, "default stream cannot join");
    assert_capture_is_intact();
    hr_stream_destroy(legacy);
}

static void allocations_are_refused(void **state) {
    hr_buffer *buffer = NULL;
    hr_pinned *pinned = NULL;
    hr_ring *ring = NULL;

    (void)state;
    begin_shift();
    assert_fails(hr_buffer_create(device, 64, &buffer), HR_UNSUPPORTED, "before the capture");
    assert_fails(hr_pinned_create(device, 64, &pinned), HR_UNSUPPORTED, "before the capture");
    assert_fails(hr_input_ring_create(device, 2, 64, &ring), HR_UNSUPPORTED, "before the capture");
    assert_capture_is_intact();
}

static void a_load_is_refused(void **state) {
    static const char file[] = "\x35\0\0\0\0\0\0\0{\"a\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]}}x";
    hr_checkpoint *checkpoint = NULL;
    hr_weights *weights = NULL;

    (void)state;
    assert_ok(hr_checkpoint_open(write_scratch("a.safetensors", file, sizeof file - 1).text, NULL, &checkpoint));
    begin_shift();
    assert_fails(hr_load(checkpoint, device, NULL, &weights), HR_UNSUPPORTED, "a load cannot be captured");
    assert_capture_is_intact();
    hr_checkpoint_close(checkpoint);
}

static void captures_do_not_nest(void **state) {
    hr_graph *graph = NULL;

    (void)state;
    assert_ok(hr_capture_begin(stream));
    hr_graph *earlier = end_capture();
    begin_shift();
    assert_fails(hr_capture_begin(stream), HR_INVALID_ARGUMENT, "already capturing");
    assert_fails(hr_capture_begin(other_stream), HR_INVALID_ARGUMENT, "already capturing");
    assert_fails(hr_graph_launch(earlier, stream), HR_UNSUPPORTED, "launch cannot be captured");
    assert_fails(hr_capture_end(other_stream, &graph), HR_INVALID_ARGUMENT, "where it began");
    assert_capture_is_intact();
    hr_graph_destroy(earlier);
}

static void of_the_default_streams_only_the_threads_own_is_captured(void **state) {
    hr_stream *legacy = NULL;
    hr_stream *own = NULL;
    hr_graph *graph = NULL;

    (void)state;
    make_line();
    assert_ok(hr_stream_wrap(device, NULL, &legacy));
    assert_ok(hr_stream_wrap(device, (void *)2, &own));
    assert_fails(hr_capture_begin(legacy), HR_UNSUPPORTED, "hr_stream_create()");
    assert_ok(hr_capture_begin(own));
    assert_ok(shift(own));
    if (!traits()->host_addressable) assert_fails(shift(legacy), HR_UNSUPPORTED, "would spoil");
    assert_ok(hr_capture_end(own, &graph));
    run_once(graph);
    assert_int_equal(shifts(), 1);
    hr_stream_destroy(legacy);
    hr_stream_destroy(own);
}

static hr_status allocate_copy_and_wait(void) {
    uint64_t value = 42;
    hr_buffer *buffer = NULL;
    hr_status status = hr_buffer_create(device, MIB, &buffer);

    if (status == HR_OK) status = hr_upload(hr_buffer_span(buffer), &value, WORD);
    if (status == HR_OK) status = hr_download(&value, hr_buffer_span(buffer), WORD);
    if (status == HR_OK) status = queue_delay(other_stream);
    if (status == HR_OK) status = hr_stream_synchronize(other_stream);
    hr_buffer_destroy(buffer);
    return status;
}

static hr_status capture_other_stream(void) {
    hr_graph *graph = NULL;
    hr_status status = hr_capture_begin(other_stream);

    if (status == HR_OK) status = queue_delay(other_stream);
    if (status == HR_OK) status = hr_capture_end(other_stream, &graph);
    if (status == HR_OK) status = hr_graph_launch(graph, other_stream);
    hr_graph_destroy(graph);
    return status;
}

static void other_threads_carry_on(void **state) {
    (void)state;
    begin_shift();
    assert_int_equal(on_another_thread(allocate_copy_and_wait), HR_OK);
    assert_int_equal(on_another_thread(capture_other_stream), HR_OK);
    assert_capture_is_intact();
}

static hr_status begin_on_stream(void) { return hr_capture_begin(stream); }

static hr_status end_on_stream(void) {
    hr_graph *graph = NULL;

    hr_capture_abandon(stream);
    return hr_capture_end(stream, &graph);
}

static void another_thread_cannot_take_a_capture_over(void **state) {
    (void)state;
    begin_shift();
    assert_int_equal(on_another_thread(begin_on_stream), HR_INVALID_ARGUMENT);
    assert_int_equal(on_another_thread(end_on_stream), HR_INVALID_ARGUMENT);
    assert_non_null(strstr(thread_message, "where it began"));
    assert_capture_is_intact();
}

static void an_abandoned_capture_runs_nothing_and_keeps_the_message(void **state) {
    (void)state;
    begin_shift();
    fork_to_other_stream();
    assert_ok(shift(other_stream));
    assert_fails(hr_stream_synchronize(stream), HR_UNSUPPORTED, "end the capture");
    hr_capture_abandon(stream);
    hr_capture_abandon(stream);
    assert_non_null(strstr(hr_last_error(), "end the capture"));
    assert_ok(hr_stream_synchronize(other_stream));
    assert_int_equal(shifts(), 0);
    assert_stream_works();
}

static void destroying_the_stream_abandons_its_capture(void **state) {
    (void)state;
    begin_shift();
    hr_stream_destroy(stream);
    assert_ok(hr_stream_create(device, &stream));
    assert_stream_works();
}

static void a_graph_outlives_its_device_only_to_be_destroyed(void **state) {
    hr_device *second = NULL;
    hr_stream *its_stream = NULL;
    hr_graph *graph = NULL;

    (void)state;
    assert_ok(hr_device_open(hr_device_describe(device)->name, NULL, &second));
    assert_ok(hr_stream_create(second, &its_stream));
    assert_ok(hr_capture_begin(its_stream));
    assert_ok(hr_capture_end(its_stream, &graph));
    hr_device_close(second);
    assert_fails(hr_graph_launch(graph, stream), HR_INVALID_ARGUMENT, "closed");
    hr_stream_destroy(its_stream);
    hr_graph_destroy(graph);
}

static void bad_arguments_are_refused(void **state) {
    hr_span span = new_span(4 * WORD);
    hr_span tail = {(char *)span.address + WORD, 3 * WORD, device};

    (void)state;
    assert_fails(hr_copy_on_device(tail, span, 2 * WORD, stream), HR_INVALID_ARGUMENT, "overlap");
    assert_fails(hr_copy_on_device(word_of(span, 3), span, 2 * WORD, stream), HR_INVALID_ARGUMENT, "do not fit");
    assert_fails(hr_copy_on_device(tail, span, WORD, NULL), HR_INVALID_ARGUMENT, "stream");
    assert_ok(hr_copy_on_device(span, span, 0, stream));
    assert_fails(hr_capture_begin(NULL), HR_INVALID_ARGUMENT, "stream");
    assert_fails(hr_graph_launch(NULL, stream), HR_INVALID_ARGUMENT, "graph");
    assert_ok(hr_capture_begin(stream));
    assert_fails(hr_capture_end(stream, NULL), HR_INVALID_ARGUMENT, "out");
    hr_graph_destroy(NULL);
    assert_stream_works();
}

static void the_end_of_a_thread_abandons_its_capture(void **state) {
    (void)state;
    assert_int_equal(on_another_thread(begin_on_stream), HR_OK);
    assert_stream_works();
}

static void a_graph_whose_memory_was_destroyed_is_refused(void **state) {
    enum { WORD_SIZE = sizeof(uint64_t), SIZE = 4 * WORD_SIZE };
    hr_span kept = new_span(WORD_SIZE);

    (void)state;
    for (int victim = 0; victim < 3; victim++) {
        hr_buffer *buffers[3] = {0};
        hr_pinned *pinned = NULL;
        hr_graph *made = NULL;

        for (size_t i = 0; i < COUNT(buffers); i++) assert_ok(hr_buffer_create(device, SIZE, &buffers[i]));
        assert_ok(hr_pinned_create(device, SIZE, &pinned));
        assert_ok(hr_capture_begin(stream));
        assert_ok(hr_copy_on_device(kept, word_of(hr_buffer_span(buffers[0]), 3), WORD_SIZE, stream));
        assert_ok(hr_upload_async(hr_buffer_span(buffers[1]), hr_pinned_data(pinned), WORD_SIZE, stream));
        assert_ok(hr_capture_end(stream, &made));
        hr_buffer_destroy(buffers[2]);
        assert_ok(hr_graph_launch(made, stream));
        assert_ok(hr_stream_synchronize(stream));

        victim < 2 ? hr_buffer_destroy(buffers[victim]) : hr_pinned_destroy(pinned);
        assert_fails(hr_graph_launch(made, stream), HR_INVALID_ARGUMENT, "has been destroyed");
        hr_graph_destroy(made);
        for (int i = 0; i < 2; i++) hr_buffer_destroy(i == victim ? NULL : buffers[i]);
        hr_pinned_destroy(victim == 2 ? NULL : pinned);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_launch_reads_memory_as_it_is_then),
        RIG_TEST(a_strided_copy_is_captured),
        RIG_TEST(an_empty_capture_gives_a_graph),
        RIG_TEST(launches_of_one_graph_are_ordered_across_streams),
        RIG_TEST(destroying_a_graph_in_flight_waits_for_it),
        RIG_TEST(a_stream_forks_and_joins_through_events),
        RIG_TEST(a_fork_that_is_not_joined_fails_and_frees_both_streams),
        RIG_TEST(pageable_and_blocking_copies_are_refused),
        RIG_TEST(waits_of_the_host_are_refused),
        RIG_TEST(waits_across_the_edge_of_a_capture_are_refused),
        RIG_TEST(allocations_are_refused),
        RIG_TEST(a_load_is_refused),
        RIG_TEST(captures_do_not_nest),
        RIG_TEST(of_the_default_streams_only_the_threads_own_is_captured),
        RIG_TEST(other_threads_carry_on),
        RIG_TEST(another_thread_cannot_take_a_capture_over),
        RIG_TEST(an_abandoned_capture_runs_nothing_and_keeps_the_message),
        RIG_TEST(destroying_the_stream_abandons_its_capture),
        RIG_TEST(a_graph_outlives_its_device_only_to_be_destroyed),
        RIG_TEST(a_graph_whose_memory_was_destroyed_is_refused),
        RIG_TEST(bad_arguments_are_refused),
        RIG_TEST(the_end_of_a_thread_abandons_its_capture),
    };

    return rig_start(argc, argv) ? cmocka_run_group_tests(tests, NULL, rig_finish) : 2;
}
