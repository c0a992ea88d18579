/* Streams as a program sees them: created, legacy and per-thread ones, the order between them, and stalls. */
#include "internal.h"

enum { LEGACY_HANDLE = 1, PER_THREAD_HANDLE = 2, NON_BLOCKING = 1 };

typedef struct host_call {
    sim_operation operation;
    void (*function)(void *);
    void *user;
} host_call;

static sim_stream *legacy_streams[SIM_MAX_CONTEXTS];
static uint64_t copies_until_stall;

/* Its queued work stays, and keeps it alive. */
static void give_up(sim_stream *stream) {
    sim_capture_abandon(stream);
    if (stream->object.handle) sim_handle_close(&stream->object);
    if (stream->legacy) legacy_streams[stream->object.context] = NULL;
    stream->owner = 0;
    stream->legacy = false;
    sim_queue_drop(stream);
}

static void end_thread(sim_os_task *unused) {
    (void)unused;
    sim_lock();
    for (sim_stream *stream = sim_streams, *next; stream; stream = next) {
        next = stream->next;
        if (stream->owner == sim_thread()) give_up(stream);
    }
    sim_unlock();
}

static sim_stream *per_thread_stream(int context) {
    static sim_os_task at_end = {end_thread};
    sim_stream *stream;

    for (stream = sim_streams; stream; stream = stream->next)
        if (stream->owner == sim_thread() && stream->object.context == context) return stream;
    stream = sim_queue_create(context);
    stream->owner = sim_thread();
    stream->blocking = true;
    sim_os_at_thread_end(&at_end);
    return stream;
}

static bool is_default(const void *handle) { return (uintptr_t)handle <= PER_THREAD_HANDLE; }

static sim_stream *lookup(const void *handle) {
    int context = sim_context_or_first();

    if (!is_default(handle)) return sim_handle_find(SIM_HANDLE_STREAM, handle);
    if ((uintptr_t)handle > LEGACY_HANDLE) return per_thread_stream(context);
    if (!legacy_streams[context]) legacy_streams[context] = sim_queue_create(context);
    legacy_streams[context]->legacy = true;
    return legacy_streams[context];
}

sim_result sim_stream_find(const void *handle, sim_stream **stream) {
    int device;

    sim_this_call.record.stream = handle;
    if (is_default(handle)) SIM_TRY(sim_device_current(&device));
    *stream = !handle && sim_this_call.per_thread ? per_thread_stream(sim_context_or_first()) : lookup(handle);
    return *stream ? SIM_OK : SIM_INVALID_HANDLE;
}

sim_result sim_stream_use(const void *handle, sim_stream **stream) {
    SIM_TRY(sim_stream_find(handle, stream));
    return sim_capture_check_use(*stream);
}

sim_mark sim_stream_order(sim_stream *stream) {
    sim_stream *legacy = legacy_streams[stream->object.context];

    if (stream->blocking && legacy) sim_queue_push_wait(stream, sim_mark_now(legacy));
    for (sim_stream *other = sim_streams; stream->legacy && other; other = other->next)
        if (other->blocking && other->object.context == stream->object.context)
            sim_queue_push_wait(stream, sim_mark_now(other));
    return sim_mark_now(stream);
}

void sim_stream_submit(sim_stream *stream, sim_operation *operation) {
    if (stream->capture) {
        sim_capture_record(stream, operation);
        return;
    }
    sim_stream_order(stream);
    sim_queue_push(stream, operation);
}

sim_result sim_stream_create(unsigned flags, void **handle) {
    int device;

    if (!handle || flags > NON_BLOCKING) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_current(&device));
    sim_stream *stream = sim_queue_create(sim_context_or_first());
    stream->blocking = flags != NON_BLOCKING;
    sim_handle_open(SIM_HANDLE_STREAM, &stream->object, stream->object.context);
    *handle = stream->object.handle;
    return SIM_OK;
}

sim_result sim_stream_destroy(void *handle) {
    sim_stream *stream;

    if (is_default(handle)) return SIM_INVALID_HANDLE;
    SIM_TRY(sim_stream_find(handle, &stream));
    give_up(stream);
    return SIM_OK;
}

sim_result sim_stream_describe(void *handle, unsigned *flags, int *device, void **context) {
    sim_stream *stream;

    SIM_TRY(sim_stream_find(handle, &stream));
    if (flags) *flags = stream->blocking || stream->legacy ? 0 : NON_BLOCKING;
    if (device) *device = stream->object.device;
    if (context) *context = sim_context_handle(stream->object.context);
    return SIM_OK;
}

void sim_streams_close_context(int context) {
    for (sim_stream *stream = sim_streams, *next; stream; stream = next) {
        next = stream->next;
        if (stream->object.context == context && (stream->object.handle || stream->legacy || stream->owner))
            give_up(stream);
    }
}

sim_result sim_stream_synchronize(void *handle) {
    sim_stream *stream;

    SIM_TRY(sim_stream_use(handle, &stream));
    SIM_TRY(sim_capture_check_host_wait(stream));
    sim_finish(stream->legacy ? sim_stream_order(stream) : sim_mark_now(stream));
    return SIM_OK;
}

sim_result sim_stream_query(void *handle) {
    sim_stream *stream;

    SIM_TRY(sim_stream_use(handle, &stream));
    SIM_TRY(sim_capture_check_host_wait(stream));
    return sim_poll(stream->legacy ? sim_stream_order(stream) : sim_mark_now(stream), &stream->polls);
}

static void run_host_call(const sim_operation *operation) {
    const host_call *call = (const host_call *)operation;
    const sim_call_state waiting = sim_this_call;

    sim_in_host_function = true;
    call->function(call->user);
    sim_in_host_function = false;
    sim_this_call = waiting;
}

sim_result sim_stream_call_host(void *handle, void (*function)(void *), void *user) {
    sim_stream *stream;

    if (!function) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_use(handle, &stream));
    host_call *call = sim_new(sizeof *call);
    *call = (host_call){.operation = {.run = run_host_call, .may_block = true}, .function = function, .user = user};
    sim_stream_submit(stream, &call->operation);
    return SIM_OK;
}

static void set_stalled(const char *name, const void *handle, bool stalled) {
    sim_lock();
    sim_this_call.record.name = name;
    sim_stream *stream = lookup(handle);
    if (stream)
        stream->stalled = stalled;
    else
        sim_misuse("%p is no stream", handle);
    sim_os_wake_all();
    sim_unlock();
}

void sim_stall(const void *stream) { set_stalled(__func__, stream, true); }

void sim_release(const void *stream) { set_stalled(__func__, stream, false); }

void sim_stream_note_copy(sim_stream *stream) {
    if (copies_until_stall > 0 && --copies_until_stall == 0) stream->stalled = true;
}

void sim_stall_at_copy(uint64_t nth) {
    sim_lock();
    copies_until_stall = nth;
    sim_unlock();
}

void sim_release_all(void) {
    sim_lock();
    copies_until_stall = 0;
    for (sim_stream *stream = sim_streams; stream; stream = stream->next) stream->stalled = false;
    sim_os_wake_all();
    sim_unlock();
}
