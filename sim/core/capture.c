/* Stream capture: the graph that it records, and the calls that spoil it. */
#include "internal.h"

enum { MODE_GLOBAL, MODE_THREAD_LOCAL, MODE_RELAXED };
enum { STATUS_NONE, STATUS_ACTIVE, STATUS_INVALIDATED };

struct sim_node {
    bool is_work; /* false where two streams merely join */
    sim_node *after[2];
    sim_node *earlier; /* the node recorded before this one */
    bool joined;
};

struct sim_capture {
    uint64_t number;
    sim_stream *origin;
    unsigned thread;
    int mode;
    bool spoiled;
    sim_result stranded; /* why HIP failed to end it: its streams are still in it, but it bars no other call */
    sim_node *latest;
    sim_graph *graph;
    sim_capture *next;
};

static sim_capture *captures;
static uint64_t begun;
static _Thread_local int thread_mode;

static sim_result spoil(sim_capture *capture, sim_result result) {
    if (!capture) return result;
    sim_totals.spoiled_captures += !capture->spoiled;
    capture->spoiled = true;
    return result;
}

static sim_capture *find(uint64_t number) {
    sim_capture *capture = captures;

    while (capture && capture->number != number) capture = capture->next;
    return capture;
}

static bool bars_this_thread(const sim_capture *capture) {
    if (capture->stranded || thread_mode == MODE_RELAXED || capture->mode == MODE_RELAXED) return false;
    return capture->thread == sim_thread() || (thread_mode == MODE_GLOBAL && capture->mode == MODE_GLOBAL);
}

sim_result sim_capture_check_unsafe(void) {
    sim_result result = SIM_OK;

    for (sim_capture *capture = captures; capture; capture = capture->next)
        if (bars_this_thread(capture)) result = spoil(capture, SIM_CAPTURE_UNSUPPORTED);
    return result;
}

sim_result sim_capture_check_none(void) {
    sim_result result = SIM_OK;

    for (sim_capture *capture = captures; capture; capture = capture->next)
        if (!capture->stranded) result = spoil(capture, SIM_CAPTURE_IMPLICIT);
    return result;
}

/* HIP minds the captures of every device. */
sim_result sim_capture_check_device_wait(int device) {
    sim_result result = SIM_OK;

    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->capture && !stream->capture->stranded && (sim_is_hip() || stream->object.device == device))
            result = spoil(stream->capture, SIM_CAPTURE_UNSUPPORTED);
    return result;
}

/* The legacy stream would have to wait for a blocking stream that is capturing. */
static bool holds_back(const sim_stream *stream, const sim_stream *legacy) {
    const sim_capture *capture = stream->capture;

    return capture && !(capture->stranded && capture->spoiled) && stream->blocking &&
           stream->object.context == legacy->object.context;
}

static sim_result check_legacy(const sim_stream *legacy, bool spoiling) {
    sim_result result = SIM_OK;

    for (sim_stream *other = sim_streams; other; other = other->next)
        if (holds_back(other, legacy)) result = spoil(spoiling ? other->capture : NULL, SIM_CAPTURE_IMPLICIT);
    return result;
}

sim_result sim_capture_check_use(sim_stream *stream) {
    if (stream->legacy) return check_legacy(stream, true);
    return stream->capture && stream->capture->spoiled ? SIM_CAPTURE_INVALIDATED : SIM_OK;
}

sim_result sim_capture_check_host_wait(sim_stream *stream) {
    if (stream->capture) return spoil(stream->capture, SIM_CAPTURE_UNSUPPORTED);
    return sim_capture_check_unsafe();
}

sim_result sim_capture_check_event_wait(sim_capture_point point) {
    if (point.capture) return spoil(find(point.capture), SIM_CAPTURED_EVENT);
    return sim_capture_check_unsafe();
}

static void add_node(sim_stream *stream, bool is_work, sim_node *also_after) {
    sim_node *node = sim_new(sizeof *node);

    *node = (sim_node){.is_work = is_work, .after = {stream->tail, also_after}, .earlier = stream->capture->latest};
    stream->tail = stream->capture->latest = node;
}

void sim_capture_record(sim_stream *stream, sim_operation *operation) {
    sim_graph_add(stream->capture->graph, operation);
    add_node(stream, true, NULL);
}

sim_capture_point sim_capture_point_of(const sim_stream *stream) {
    return stream->capture ? (sim_capture_point){stream->capture->number, stream->tail} : (sim_capture_point){0};
}

sim_result sim_capture_join(sim_stream *stream, sim_capture_point point) {
    sim_capture *capture = find(point.capture);

    if (!point.capture) return spoil(stream->capture, SIM_CAPTURE_ISOLATION);
    if (!capture) return spoil(stream->capture, SIM_CAPTURED_EVENT);
    if (stream->legacy) return spoil(capture, SIM_CAPTURE_IMPLICIT);
    if (stream->capture && stream->capture != capture) return spoil(capture, spoil(stream->capture, SIM_CAPTURE_MERGE));
    stream->capture = capture;
    add_node(stream, false, point.node);
    return SIM_OK;
}

static bool all_joined(const sim_capture *capture) {
    if (capture->origin->tail) capture->origin->tail->joined = true;
    for (const sim_node *node = capture->latest; node; node = node->earlier) {
        if (!node->joined && node->is_work) return false;
        for (size_t i = 0; i < 2 && node->joined; i++)
            if (node->after[i]) node->after[i]->joined = true;
    }
    return true;
}

static void free_nodes(sim_node *node) {
    for (sim_node *earlier; node; node = earlier) {
        earlier = node->earlier;
        free(node);
    }
}

static void leave(sim_stream *stream) {
    stream->capture = NULL;
    stream->tail = NULL;
}

/* Returns the graph's handle. */
static void *dissolve(sim_capture *capture) {
    void *graph = sim_graph_handle(capture->graph);
    sim_capture **link = &captures;

    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->capture == capture) leave(stream);
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    free_nodes(capture->latest);
    free(capture);
    return graph;
}

void sim_capture_abandon(sim_stream *stream) {
    if (!stream->capture) return;
    if (stream->capture->origin != stream) {
        leave(stream);
        return;
    }
    spoil(stream->capture, SIM_CAPTURE_INVALIDATED);
    sim_graph_destroy(dissolve(stream->capture));
}

/* HIP never frees the graph of a capture that was left unjoined. */
static void replace_stranded(sim_capture *capture) {
    bool unjoined = capture->stranded == SIM_CAPTURE_UNJOINED;
    void *graph = dissolve(capture);

    if (!unjoined) sim_graph_destroy(graph);
}

sim_result sim_capture_begin(void *stream_handle, int mode) {
    sim_stream *stream;

    if (mode < MODE_GLOBAL || mode > MODE_RELAXED) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_find(stream_handle, &stream));
    if (stream->legacy) return SIM_CAPTURE_UNSUPPORTED;
    if (stream->capture && stream->capture->stranded && stream->capture->spoiled) replace_stranded(stream->capture);
    if (stream->capture) return SIM_ILLEGAL_STATE;
    stream->capture = sim_new(sizeof *stream->capture);
    *stream->capture =
        (sim_capture){.number = ++begun, .origin = stream, .thread = sim_thread(), .mode = mode, .next = captures};
    stream->capture->graph = sim_graph_create(stream->object.context);
    captures = stream->capture;
    return SIM_OK;
}

static sim_result judge(sim_capture *capture) {
    if (capture->stranded) return SIM_CAPTURE_WRONG_THREAD; /* HIP has forgotten whose it was */
    if (capture->mode != MODE_RELAXED && capture->thread != sim_thread())
        return spoil(capture, SIM_CAPTURE_WRONG_THREAD);
    if (capture->spoiled) return SIM_CAPTURE_INVALIDATED;
    return all_joined(capture) ? SIM_OK : spoil(sim_is_hip() ? NULL : capture, SIM_CAPTURE_UNJOINED);
}

sim_result sim_capture_end(void *stream_handle, void **graph) {
    sim_stream *stream;

    if (!graph) return SIM_INVALID_VALUE;
    *graph = NULL;
    SIM_TRY(sim_stream_find(stream_handle, &stream));
    if (!stream->capture) return SIM_ILLEGAL_STATE;
    if (stream->capture->origin != stream) return spoil(stream->capture, SIM_CAPTURE_UNMATCHED);

    sim_result result = judge(stream->capture);
    if (result == SIM_CAPTURE_WRONG_THREAD) return result;
    if (sim_is_hip()) stream->capture->stranded = result;
    if (stream->capture->stranded) return result;
    void *made = dissolve(stream->capture);
    if (result == SIM_OK)
        *graph = made;
    else
        sim_graph_destroy(made);
    return result;
}

sim_result sim_capture_status(void *stream_handle, int *status) {
    sim_stream *stream;

    if (!status) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_find(stream_handle, &stream));
    if (stream->legacy) SIM_TRY(check_legacy(stream, false));
    *status = STATUS_NONE;
    if (stream->capture) *status = stream->capture->spoiled ? STATUS_INVALIDATED : STATUS_ACTIVE;
    return SIM_OK;
}

sim_result sim_capture_identify(void *stream_handle, int *status, uint64_t *id, void **graph) {
    sim_stream *stream;

    SIM_TRY(sim_capture_status(stream_handle, status));
    SIM_TRY(sim_stream_find(stream_handle, &stream));
    if (*status != STATUS_ACTIVE) return SIM_OK;
    if (id) *id = stream->capture->number;
    if (graph) *graph = sim_graph_handle(stream->capture->graph);
    return SIM_OK;
}

sim_result sim_capture_exchange_mode(int *mode) {
    int before = thread_mode;

    if (!mode || *mode < MODE_GLOBAL || *mode > MODE_RELAXED) return SIM_INVALID_VALUE;
    thread_mode = *mode;
    *mode = before;
    return SIM_OK;
}
