/* Events: each holds the place in a stream, or in a capture, at which it was last recorded. */
#include "internal.h"

typedef struct sim_event {
    sim_object object;
    sim_mark mark;
    sim_capture_point point;
    unsigned polls;
} sim_event;

static sim_result find(const void *handle, sim_event **event) {
    *event = sim_handle_find(SIM_HANDLE_EVENT, handle);
    return *event ? SIM_OK : SIM_INVALID_HANDLE;
}

sim_result sim_event_create(void **handle) {
    int device;

    if (!handle) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_current(&device));
    sim_event *event = sim_new(sizeof *event);
    sim_handle_open(SIM_HANDLE_EVENT, &event->object, sim_context_or_first());
    *handle = event->object.handle;
    return SIM_OK;
}

sim_result sim_event_destroy(void *handle) {
    sim_event *event;

    SIM_TRY(find(handle, &event));
    sim_handle_close(&event->object);
    sim_mark_drop(event->mark);
    free(event);
    return SIM_OK;
}

sim_result sim_event_record(void *event_handle, void *stream_handle) {
    sim_event *event;
    sim_stream *stream;

    SIM_TRY(find(event_handle, &event));
    SIM_TRY(sim_stream_use(stream_handle, &stream));
    if (stream->object.context != event->object.context) return SIM_INVALID_HANDLE;
    sim_mark_drop(event->mark);
    event->mark = stream->capture ? (sim_mark){0} : sim_mark_keep(sim_stream_order(stream));
    event->point = sim_capture_point_of(stream);
    event->polls = 0;
    return SIM_OK;
}

/* HIP judges an event by what its stream is doing now, even if it was recorded before the capture began. */
static bool is_judged_by_stream(const sim_event *event) {
    return sim_is_hip() && event->mark.stream && event->mark.stream->capture;
}

static sim_result check_wait(const sim_event *event) {
    const sim_stream *stream = event->mark.stream;

    if (sim_is_hip() && stream && !stream->object.handle && !stream->legacy && !stream->owner)
        sim_misuse("HIP reads the stream on which event %p was recorded, and it was destroyed", event->object.handle);
    return sim_capture_check_event_wait(is_judged_by_stream(event) ? sim_capture_point_of(stream) : event->point);
}

sim_result sim_event_query(void *handle) {
    sim_event *event;

    SIM_TRY(find(handle, &event));
    SIM_TRY(check_wait(event));
    return sim_poll(event->mark, &event->polls);
}

sim_result sim_event_synchronize(void *handle) {
    sim_event *event;

    SIM_TRY(find(handle, &event));
    SIM_TRY(check_wait(event));
    sim_finish(event->mark);
    return SIM_OK;
}

/* No time is simulated. */
sim_result sim_event_interval(void *start_handle, void *end_handle, float *milliseconds) {
    if (!milliseconds) return SIM_INVALID_VALUE;
    SIM_TRY(sim_event_query(end_handle));
    SIM_TRY(sim_event_query(start_handle));
    *milliseconds = 0;
    return SIM_OK;
}

sim_result sim_stream_wait(void *stream_handle, void *event_handle, unsigned flags) {
    sim_event *event;
    sim_stream *stream;

    if (flags != 0) return SIM_INVALID_VALUE;
    SIM_TRY(find(event_handle, &event));
    SIM_TRY(sim_stream_use(stream_handle, &stream));
    if (is_judged_by_stream(event) && !stream->capture) return SIM_CAPTURE_ISOLATION;
    if (event->point.capture || (stream->capture && event->mark.stream)) return sim_capture_join(stream, event->point);
    sim_queue_push_wait(stream, event->mark);
    return SIM_OK;
}
