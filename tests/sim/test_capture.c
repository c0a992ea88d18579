/* The simulator's stream capture: what it records, and each thing that spoils it. */
#include "either.h"

static int end(void *queue) {
    void *graph;
    int result = end_capture(queue, &graph);

    return result ? result : graph_destroy(graph);
}

/* On HIP only another capture takes the streams out of one that failed to end. */
static void start_afresh(void *queue) {
    hr_hip_capture_status status;
    void *left = NULL;

    OK(hipStreamGetCaptureInfo_v2(queue, &status, NULL, &left, NULL, NULL));
    assert_int_not_equal(stream_synchronize(queue), 0);
    OK(begin_capture(queue, RELAXED));
    OK(end(queue));
    if (left) OK(graph_destroy(left));
}

static int finish(void *queue) {
    int result = end(queue);

    if (is_hip() && (result == HR_hipErrorStreamCaptureInvalidated || result == HR_hipErrorStreamCaptureUnjoined))
        start_afresh(queue);
    return result;
}

static int status_of(void *queue) {
    int status = -1;

    OK(capture_status(queue, &status));
    return status;
}

/* The argument points to the thread's own mode. */
static int allocate_in_mode(void *wanted) {
    int mode = *(int *)wanted;
    char *address;

    exchange_mode(&mode);
    int result = allocate(&address, 1);
    if (result == 0) result = release(address);
    exchange_mode(&mode);
    return result;
}

TEST(captured_work_does_not_run) {
    assert_int_equal(status_of(stream), HR_CU_STREAM_CAPTURE_STATUS_NONE);
    OK(begin_capture(stream, GLOBAL));
    assert_int_equal(status_of(stream), HR_CU_STREAM_CAPTURE_STATUS_ACTIVE);
    GIVES(begin_capture(stream, GLOBAL), ILLEGAL_STATE);
    OK(upload(device, pinned, SIZE, stream));
    OK(finish(stream));
    OK(device_synchronize());
    assert_false(device_holds(device, SIZE, 1));
    assert_false(sim_capture_was_spoiled());
    GIVES(finish(stream), ILLEGAL_STATE);
    GIVES(begin_capture(NULL, GLOBAL), STREAM_CAPTURE_UNSUPPORTED);
}

TEST(an_unsafe_call_is_barred_according_to_both_modes) {
    /* By the capture's mode, then the calling thread's. */
    const bool barred_here[3][3] = {{true, true, false}, {true, true, false}, {false, false, false}};
    const bool barred_elsewhere[3][3] = {{true, false, false}, {false, false, false}, {false, false, false}};

    for (int i = 0; i < 18; i++) {
        int capture_mode = i % 3;
        int mode = i / 3 % 3;
        bool elsewhere = i >= 9;
        bool barred = (elsewhere ? barred_elsewhere : barred_here)[capture_mode][mode];

        sim_reset();
        OK(begin_capture(stream, capture_mode));
        int result = elsewhere ? on_another_thread(allocate_in_mode, &mode) : allocate_in_mode(&mode);
        assert_int_equal(result, barred ? HR_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : 0);
        assert_int_equal(finish(stream), barred ? HR_CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : 0);
        assert_int_equal(sim_capture_was_spoiled(), barred);
    }
}

TEST(a_spoiled_capture_takes_no_work_until_it_is_ended) {
    OK(begin_capture(stream, THREAD_LOCAL));
    GIVES(free_pinned(pinned), STREAM_CAPTURE_UNSUPPORTED);
    assert_int_equal(status_of(stream), HR_CU_STREAM_CAPTURE_STATUS_INVALIDATED);
    GIVES(upload(device, pinned, SIZE, stream), STREAM_CAPTURE_INVALIDATED);
    GIVES(finish(stream), STREAM_CAPTURE_INVALIDATED);
    OK(upload(device, pinned, SIZE, stream));
}

#define SPOILS(call, error)                                                                                            \
    do {                                                                                                               \
        OK(begin_capture(stream, RELAXED));                                                                            \
        GIVES(call, error);                                                                                            \
        GIVES(finish(stream), STREAM_CAPTURE_INVALIDATED);                                                             \
    } while (0)

TEST(waiting_for_captured_work_spoils_even_a_relaxed_capture) {
    SPOILS(stream_synchronize(stream), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS(stream_query(stream), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS(device_synchronize(), STREAM_CAPTURE_UNSUPPORTED);
    SPOILS((event_record(event, stream), event_query(event)), CAPTURED_EVENT);
    SPOILS((event_record(event, stream), event_synchronize(event)), CAPTURED_EVENT);
}

TEST(a_capture_may_not_wait_for_work_outside_it) {
    OK(event_record(event, other));
    SPOILS(stream_wait(stream, event), STREAM_CAPTURE_ISOLATION);

    OK(begin_capture(other, RELAXED));
    OK(event_record(event, other));
    SPOILS(stream_wait(stream, event), STREAM_CAPTURE_MERGE);
    GIVES(finish(other), STREAM_CAPTURE_INVALIDATED);
}

TEST(the_legacy_stream_spoils_the_capture_of_a_blocking_stream) {
    void *blocking = new_stream(BLOCKING);
    int status;

    OK(begin_capture(stream, RELAXED));
    OK(fill(device, 0, 1, NULL));
    OK(begin_capture(blocking, RELAXED));
    GIVES(capture_status(NULL, &status), STREAM_CAPTURE_IMPLICIT);
    assert_false(sim_capture_was_spoiled());
    GIVES(fill(device, 0, 1, NULL), STREAM_CAPTURE_IMPLICIT);
    GIVES(finish(blocking), STREAM_CAPTURE_INVALIDATED);
    OK(finish(stream));
    OK(stream_destroy(blocking));
}

static int copy_synchronously(void *from) { return upload_now(device, from, SIZE); }

TEST(on_hip_a_synchronous_copy_anywhere_spoils_every_capture) {
    OK(begin_capture(stream, RELAXED));
    assert_int_equal(on_another_thread(copy_synchronously, pinned), is_hip() ? HR_hipErrorStreamCaptureImplicit : 0);
    assert_int_equal(finish(stream), is_hip() ? HR_hipErrorStreamCaptureInvalidated : 0);
}

TEST(waiting_for_another_stream_is_unsafe) {
    OK(begin_capture(stream, THREAD_LOCAL));
    GIVES(stream_synchronize(other), STREAM_CAPTURE_UNSUPPORTED);
    GIVES(finish(stream), STREAM_CAPTURE_INVALIDATED);
}

static void fork_other(void) {
    OK(begin_capture(stream, GLOBAL));
    OK(event_record(event, stream));
    OK(stream_wait(other, event));
    assert_int_equal(status_of(other), HR_CU_STREAM_CAPTURE_STATUS_ACTIVE);
    OK(fill(device, 0, 1, other));
}

TEST(a_forked_stream_must_be_joined) {
    fork_other();
    GIVES(finish(stream), STREAM_CAPTURE_UNJOINED);
    fork_other();
    GIVES(finish(other), STREAM_CAPTURE_UNMATCHED);
    GIVES(finish(stream), STREAM_CAPTURE_INVALIDATED);
    fork_other();
    OK(event_record(event, other));
    OK(stream_wait(stream, event));
    OK(finish(stream));
    assert_int_equal(status_of(other), HR_CU_STREAM_CAPTURE_STATUS_NONE);
}

TEST(another_thread_may_end_only_a_relaxed_capture) {
    OK(begin_capture(stream, RELAXED));
    OK(on_another_thread(finish, stream));
    OK(begin_capture(stream, THREAD_LOCAL));
    GIVES(on_another_thread(finish, stream), STREAM_CAPTURE_WRONG_THREAD);
    GIVES(finish(stream), STREAM_CAPTURE_INVALIDATED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(captured_work_does_not_run),
        CASE(an_unsafe_call_is_barred_according_to_both_modes),
        CASE(a_spoiled_capture_takes_no_work_until_it_is_ended),
        CASE(waiting_for_captured_work_spoils_even_a_relaxed_capture),
        CASE(a_capture_may_not_wait_for_work_outside_it),
        CASE(the_legacy_stream_spoils_the_capture_of_a_blocking_stream),
        CASE(on_hip_a_synchronous_copy_anywhere_spoils_every_capture),
        CASE(waiting_for_another_stream_is_unsafe),
        CASE(a_forked_stream_must_be_joined),
        CASE(another_thread_may_end_only_a_relaxed_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
