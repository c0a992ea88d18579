/* A load as a handle. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "control.h"
#include "fixture.h"

enum { TENSORS = 16, EACH = 300 * 1024, NONE = TENSORS };
#define BRIEFLY ((uint64_t)20000000)

static test_path path;
static char *file;
static hr_checkpoint *checkpoint;
static hr_loader *loader;

/* Reads of these tensors, and of all after them, wait or fail. */
static atomic_size_t held_from;
static atomic_size_t failing_from;

static bool reaches(size_t tensor, uint64_t end) {
    return tensor < NONE && end > hr_checkpoint_tensor(checkpoint, tensor)->offset;
}

static hr_status read_model(void *user, uint64_t offset, void *to, size_t size) {
    (void)user;
    while (reaches(held_from, offset + size)) usleep(500);
    if (reaches(failing_from, offset + size)) return HR_TIMED_OUT; /* which no wait may pass on */
    memcpy(to, file + offset, size);
    return HR_OK;
}

static void write_model(void) {
    path = scratch_path("model.safetensors");
    FILE *text = fopen(path.text, "wb");

    (void)fputs("12345678", text);
    for (size_t i = 0; i < TENSORS; i++) {
        (void)fprintf(text, "%c\"t%zu\":{\"dtype\":\"U8\",\"shape\":[%d],\"data_offsets\":[%zu,%zu]}", i ? ',' : '{', i,
                      EACH, i * EACH, (i + 1) * EACH);
    }
    (void)fputc('}', text);
    finish_safetensors(text, (size_t)TENSORS * EACH);
}

static int start_on_file(void **state) {
    open_fixture(state);
    write_model();
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    assert_ok(hr_loader_start(checkpoint, device, NULL, &loader));
    return 0;
}

static int start_on_callbacks(void **state) {
    hr_source_callbacks callbacks = {.struct_size = sizeof callbacks, .name = "model", .read = read_model};
    hr_source *source = NULL;
    size_t size = 0;

    open_fixture(state);
    write_model();
    held_from = failing_from = NONE;
    file = read_whole(path.text, &size);
    callbacks.size = size;
    assert_ok(hr_source_from_callbacks(&callbacks, &source));
    assert_ok(hr_checkpoint_open_sources(&source, 1, NULL, &checkpoint));
    assert_ok(hr_loader_start(checkpoint, device, NULL, &loader));
    return 0;
}

static hr_status finish(void) {
    hr_loader *finished = loader;

    loader = NULL;
    return hr_loader_finish(finished);
}

static int close_all(void **state) {
    held_from = NONE;
    faults.hold_all = false;
    sim_release_all();
    hr_loader_cancel(loader);
    (void)finish();
    hr_checkpoint_close(checkpoint);
    free(file);
    file = NULL;
    return close_fixture(state);
}

static hr_span place_of(size_t tensor) { return arena_at(tensor * EACH, EACH); }

static hr_status add(size_t tensor, hr_span span, hr_stream *stream) {
    return hr_loader_add(loader, &(hr_move){.view.tensor = tensor, .span = span}, 1, stream);
}

static void add_all(void) {
    for (size_t i = 0; i < TENSORS; i++) assert_ok(add(i, place_of(i), NULL));
}

/* Without running anything that the simulator has queued. */
static bool holds_now(hr_span span, size_t tensor) {
    static char bytes[EACH];

    if (!sim_peek(span.address, bytes, EACH)) assert_ok(hr_download(bytes, span, EACH));
    return holds_pattern(bytes, EACH, 0, tensor * EACH);
}

static void the_first_tensors_are_there_while_reads_of_the_last_stall(void **state) {
    uint64_t done = 0;
    uint64_t total = 0;

    (void)state;
    held_from = 3;
    add_all();
    for (size_t i = 0; i < 3; i++) {
        assert_ok(hr_loader_wait(loader, i, HR_FOREVER));
        assert_true(holds_now(place_of(i), i));
        assert_ok(hr_loader_wait(loader, i, HR_NO_WAIT));
    }
    assert_fails(hr_loader_wait(loader, 3, HR_NO_WAIT), HR_TIMED_OUT, "307200 bytes are still to come");
    assert_fails(hr_loader_wait(loader, HR_ALL_TENSORS, BRIEFLY), HR_TIMED_OUT, "still to come");
    hr_loader_progress(loader, &done, &total);
    assert_true(done == (size_t)3 * EACH && total == (size_t)TENSORS * EACH);

    held_from = NONE;
    assert_ok(finish());
    for (size_t i = 0; i < TENSORS; i++) assert_true(holds_now(place_of(i), i));
}

static void a_small_load_that_is_awaited_runs_in_its_wait(void **state) {
    hr_load_options options = {.struct_size = sizeof options, .awaited = true};
    hr_move move = {.view = {0, &(hr_slice){.end = 100}, 1, 0, false}, .span = place_of(0)};
    uint64_t done = 0;

    (void)state;
    assert_ok(finish());
    assert_ok(hr_loader_start(checkpoint, device, &options, &loader));
    assert_ok(hr_loader_add(loader, &move, 1, NULL));
    usleep(BRIEFLY / 1000);
    hr_loader_progress(loader, &done, NULL);
    assert_int_equal(done, 0);
    assert_ok(hr_loader_wait(loader, 0, HR_FOREVER));
    assert_ok(add(1, place_of(1), NULL));
    assert_ok(hr_loader_wait(loader, 1, HR_FOREVER));
    assert_true(holds_now(place_of(1), 1));
}

static void a_tensor_is_whole_only_once_all_of_its_moves_are(void **state) {
    hr_slice halves[] = {{.end = EACH / 2}, {.begin = EACH / 2, .end = EACH}};

    (void)state;
    for (size_t i = 0; i < 2; i++) {
        hr_move move = {.view = {5, &halves[i], 1, 0, false}, .span = arena_at(i * EACH / 2, EACH / 2)};

        held_from = i == 0 ? NONE : 0;
        assert_ok(hr_loader_add(loader, &move, 1, NULL));
        assert_int_equal(hr_loader_wait(loader, 5, i == 0 ? HR_FOREVER : BRIEFLY), i == 0 ? HR_OK : HR_TIMED_OUT);
    }
    held_from = NONE;
    assert_ok(hr_loader_wait(loader, 5, HR_FOREVER));
    assert_true(holds_now(place_of(0), 5));
}

static void where_spans_overlap_the_later_move_stays_though_the_earlier_is_slow(void **state) {
    (void)state;
    held_from = 9;
    assert_ok(add(9, place_of(0), NULL));
    assert_ok(add(2, place_of(0), NULL));
    assert_fails(hr_loader_wait(loader, 2, BRIEFLY), HR_TIMED_OUT, "still to come");
    held_from = NONE;
    assert_ok(finish());
    assert_true(holds_now(place_of(0), 2));
}

static void the_span_of_a_tensor_that_has_arrived_is_reused_without_waiting_for_others(void **state) {
    (void)state;
    held_from = 9;
    assert_ok(add(1, place_of(0), NULL));
    assert_ok(hr_loader_wait(loader, 1, HR_FOREVER));
    assert_ok(hr_loader_add(loader, &(hr_move){.view = {9, &(hr_slice){.end = 1}, 1, 0, false}, .span = place_of(9)}, 1,
                            NULL));
    assert_ok(add(2, place_of(0), NULL));
    assert_ok(hr_loader_wait(loader, 2, 1000 * BRIEFLY));
    assert_true(holds_now(place_of(0), 2));
}

static void a_failed_load_says_which_tensors_are_whole(void **state) {
    (void)state;
    held_from = failing_from = 6;
    add_all();
    assert_ok(hr_loader_wait(loader, 5, HR_FOREVER));
    for (uint64_t done = 0; done < (size_t)6 * EACH; usleep(500)) hr_loader_progress(loader, &done, NULL);
    held_from = NONE;
    assert_fails(hr_loader_wait(loader, HR_ALL_TENSORS, HR_FOREVER), HR_IO_ERROR, "model");
    assert_int_equal(sim_live().pending_operations, 0);
    for (size_t i = 0; i < TENSORS; i++) {
        assert_int_equal(hr_loader_wait(loader, i, HR_NO_WAIT), i < 6 ? HR_OK : HR_IO_ERROR);
        assert_int_equal(holds_now(place_of(i), i), i < 6);
    }
    assert_fails(add(0, place_of(0), NULL), HR_TIMED_OUT, "model");
    assert_fails(finish(), HR_TIMED_OUT, "model");
}

static void no_tensor_is_whole_that_was_read_after_the_file_changed(void **state) {
    (void)state;
    assert_ok(add(0, place_of(0), NULL));
    assert_ok(hr_loader_wait(loader, 0, HR_FOREVER));
    faults.hold_all = true;
    assert_ok(add(1, place_of(1), NULL));
    while (faults.reading_now == 0) usleep(100);
    FILE *changed = fopen(path.text, "ab");
    assert_true(fputc(0, changed) == 0 && fclose(changed) == 0);
    faults.hold_all = false;
    assert_fails(hr_loader_wait(loader, 1, HR_FOREVER), HR_BAD_FILE, "written to");
    assert_ok(hr_loader_wait(loader, 0, HR_NO_WAIT));
}

static void no_wait_says_to_wait_again_once_the_source_and_the_device_have_failed(void **state) {
    (void)state;
    if (!is_simulated()) skip_because("only a simulated device can be made to fail");
    failing_from = 6;
    assert_ok(add(0, place_of(0), NULL));
    for (uint64_t done = 0; done < EACH; usleep(500)) hr_loader_progress(loader, &done, NULL);
    assert_ok(add(6, place_of(6), NULL));
    assert_fails(hr_loader_wait(loader, 6, HR_FOREVER), HR_IO_ERROR, "model");
    sim_fail(SIM_ANY, 1, SIM_FROM_THEN_ON);
    hr_status status = hr_loader_wait(loader, 0, HR_FOREVER);
    sim_reset();
    assert_int_equal(status, HR_IO_ERROR);
}

static hr_stream *stalled_stream(void) {
    hr_stream *stream = NULL;

    if (!is_simulated()) skip_because("only a simulated stream can be stalled");
    assert_ok(hr_stream_create(device, &stream));
    sim_stall(hr_stream_native(stream));
    assert_ok(hr_fill_bytes(place_of(20), GUARD, EACH, stream));
    return stream;
}

static void moves_wait_for_their_stream_and_hold_no_slot_meanwhile(void **state) {
    hr_stream *stream = stalled_stream();

    (void)state;
    assert_ok(add(1, place_of(1), stream));
    assert_ok(add(0, place_of(0), NULL));
    assert_fails(hr_loader_wait(loader, 1, BRIEFLY), HR_TIMED_OUT, "still to come");
    assert_false(holds_now(place_of(1), 1));
    assert_int_equal(usage_now().staging, 0);

    sim_release_all();
    /* It goes on with no call on it. */
    for (uint64_t done = 0; done < (size_t)2 * EACH; usleep(500)) hr_loader_progress(loader, &done, NULL);
    assert_ok(finish());
    assert_true(holds_now(place_of(1), 1));
    hr_stream_destroy(stream);
}

static void *cancel_soon(void *unused) {
    usleep(10000);
    hr_loader_cancel(loader);
    return unused;
}

static void another_thread_can_cancel_a_load_that_waits_for_a_stream(void **state) {
    hr_stream *stream = stalled_stream();
    pthread_t thread;

    (void)state;
    assert_ok(add(1, place_of(1), stream));
    assert_int_equal(pthread_create(&thread, NULL, cancel_soon, NULL), 0);
    assert_fails(hr_loader_wait(loader, 1, HR_FOREVER), HR_CANCELLED, "cancelled");
    pthread_join(thread, NULL);
    assert_fails(finish(), HR_CANCELLED, "cancelled");
    sim_release_all();
    hr_stream_destroy(stream);
    assert_guards(arena_bytes(), ARENA);
}

static void check_fence(bool after_another_streams) {
    hr_stream *other = NULL;
    hr_stream *stream = NULL;
    hr_pinned *copy = NULL;

    assert_ok(hr_stream_create(device, &other));
    assert_ok(hr_stream_create(device, &stream));
    assert_ok(hr_pinned_create(device, EACH, &copy));
    if (!after_another_streams) {
        assert_ok(add(0, place_of(0), stream));
        assert_ok(hr_loader_fence(loader, 0, HR_FOREVER, stream));
        assert_ok(hr_stream_synchronize(stream));
    }
    sim_stall_at_copy(1);
    hr_move small = {.view = {3, &(hr_slice){.end = KIB}, 1, 0, false}, .span = place_of(3)};
    assert_ok(hr_loader_add(loader, &small, 1, stream));
    if (after_another_streams) assert_ok(hr_loader_fence(loader, 3, HR_FOREVER, other));
    assert_ok(hr_loader_fence(loader, 3, HR_FOREVER, stream));
    assert_ok(hr_download_async(hr_pinned_data(copy), place_of(3), KIB, stream));
    hr_event *copied = NULL;
    bool done = false;
    assert_ok(hr_event_create(device, &copied));
    assert_ok(hr_event_record(copied, stream));
    for (int i = 0; i < 100 && !done; i++, usleep(500)) assert_ok(hr_event_query(copied, &done));
    assert_false(done && is_simulated());

    sim_release_all();
    assert_ok(hr_event_synchronize(copied));
    assert_true(holds_pattern(hr_pinned_data(copy), KIB, 0, (size_t)3 * EACH));
    hr_event_destroy(copied);
    hr_pinned_destroy(copy);
    hr_stream_destroy(stream);
    hr_stream_destroy(other);
}

static void a_fence_makes_a_stream_wait_for_a_tensor_that_came_after_its_last(void **state) {
    (void)state;
    check_fence(false);
}

static void a_fence_makes_a_stream_wait_though_another_does_already(void **state) {
    (void)state;
    check_fence(true);
}

static void with_no_thread_polling_alone_moves_everything(void **state) {
    hr_status status;

    (void)state;
    assert_ok(finish());
    reopen_with((hr_settings){0});
    faults.no_threads = true;
    assert_ok(hr_loader_start(checkpoint, device, NULL, &loader));
    add_all();
    assert_ok(add(1, place_of(0), NULL));
    do {
        status = hr_loader_wait(loader, HR_ALL_TENSORS, HR_NO_WAIT);
    } while (status == HR_TIMED_OUT);
    assert_ok(status);
    for (size_t i = 0; i < TENSORS; i++) assert_true(holds_now(place_of(i), i == 0 ? 1 : i));
}

static void *add_and_wait(void *first) {
    for (size_t i = *(size_t *)first; i < TENSORS; i += 4) {
        if (add(i, place_of(i), NULL) != HR_OK || hr_loader_wait(loader, i, HR_FOREVER) != HR_OK) return NULL;
    }
    return first;
}

static void threads_share_a_handle(void **state) {
    size_t firsts[] = {0, 1, 2, 3};
    pthread_t threads[COUNT(firsts)];

    (void)state;
    for (size_t i = 0; i < COUNT(firsts); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_and_wait, &firsts[i]), 0);
    for (size_t i = 0; i < COUNT(firsts); i++) {
        void *result = NULL;

        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    for (size_t i = 0; i < TENSORS; i++) assert_true(holds_now(place_of(i), i));
}

static void closing_the_device_cancels_its_loads(void **state) {
    hr_loader *loaders[2] = {NULL};
    hr_device *other = NULL;
    hr_buffer *buffer = NULL;

    (void)state;
    assert_ok(hr_device_open(device_name, NULL, &other));
    assert_ok(hr_buffer_create(other, EACH, &buffer));
    faults.sleep_us = 20000;
    for (size_t i = 0; i < 2; i++) assert_ok(hr_loader_start(checkpoint, other, NULL, &loaders[i]));
    for (size_t i = 0; i < TENSORS; i++)
        assert_ok(hr_loader_add(loaders[0], &(hr_move){.view.tensor = i, .span = hr_buffer_span(buffer)}, 1, NULL));
    hr_device_close(other);
    assert_int_equal(faults.reading_now, 0);
    assert_int_not_equal(hr_loader_wait(loaders[0], HR_ALL_TENSORS, HR_FOREVER), HR_OK);
    for (size_t i = 0; i < 2; i++) assert_int_not_equal(hr_loader_finish(loaders[i]), HR_OK);
    hr_buffer_destroy(buffer);
}

#ifdef _WIN32
SKIPPED_TEST(a_forked_child_is_refused_and_the_parent_goes_on, "Windows has no fork")
#else
static void a_forked_child_is_refused_and_the_parent_goes_on(void **state) {
    (void)state;
    held_from = 0;
    add_all();
    pid_t child = fork();
    if (child == 0) {
        alarm(20);
        hr_loader_cancel(loader);
        _exit(hr_loader_wait(loader, 0, HR_FOREVER) != HR_UNSUPPORTED || finish() != HR_UNSUPPORTED);
    }
    assert_int_equal(wait_for_child(child), 0);
    held_from = NONE;
    assert_ok(finish());
}
#endif

static void a_capturing_stream_is_refused_and_the_load_goes_on(void **state) {
    hr_stream *stream = NULL;
    hr_graph *graph = NULL;

    (void)state;
    assert_ok(hr_stream_create(device, &stream));
    assert_ok(add(0, place_of(0), stream));
    assert_ok(hr_capture_begin(stream));
    assert_fails(add(1, place_of(1), stream), HR_UNSUPPORTED, "cannot be captured");
    assert_fails(hr_loader_fence(loader, 0, HR_FOREVER, stream), HR_UNSUPPORTED, "cannot be captured");
    assert_ok(hr_capture_end(stream, &graph));
    assert_ok(finish());
    hr_graph_destroy(graph);
    hr_stream_destroy(stream);
}

#define on_file(function) cmocka_unit_test_setup_teardown(function, start_on_file, close_all)
#define on_callbacks(function) cmocka_unit_test_setup_teardown(function, start_on_callbacks, close_all)

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        on_callbacks(the_first_tensors_are_there_while_reads_of_the_last_stall),
        on_file(a_small_load_that_is_awaited_runs_in_its_wait),
        on_callbacks(a_tensor_is_whole_only_once_all_of_its_moves_are),
        on_callbacks(where_spans_overlap_the_later_move_stays_though_the_earlier_is_slow),
        on_callbacks(the_span_of_a_tensor_that_has_arrived_is_reused_without_waiting_for_others),
        on_callbacks(a_failed_load_says_which_tensors_are_whole),
        on_file(no_tensor_is_whole_that_was_read_after_the_file_changed),
        on_callbacks(no_wait_says_to_wait_again_once_the_source_and_the_device_have_failed),
        on_file(moves_wait_for_their_stream_and_hold_no_slot_meanwhile),
        on_file(another_thread_can_cancel_a_load_that_waits_for_a_stream),
        on_file(a_fence_makes_a_stream_wait_for_a_tensor_that_came_after_its_last),
        on_file(a_fence_makes_a_stream_wait_though_another_does_already),
        on_file(with_no_thread_polling_alone_moves_everything),
        on_file(threads_share_a_handle),
        on_file(closing_the_device_cancels_its_loads),
        on_callbacks(a_forked_child_is_refused_and_the_parent_goes_on),
        on_file(a_capturing_stream_is_refused_and_the_load_goes_on),
    };

    device_name = argv[argc - 1];
    return cmocka_run_group_tests(tests, NULL, NULL);
}
