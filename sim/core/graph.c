/* Graphs and their launches. A launch queues the recorded operations, which run as late as any others. */
#include "internal.h"

enum { USES = sizeof((sim_operation){0}).uses / sizeof(sim_allocation *) };

typedef struct step {
    sim_operation *operation; /* owned */
    const char *starts[USES]; /* of the allocations that it uses, to find out whether they still exist */
    struct step *next;
} step;

struct sim_graph {
    sim_object object;
    unsigned references; /* the handle, executables and queued launches */
    step *first, *last;
};

typedef struct executable {
    sim_object object;
    sim_graph *graph;
    sim_mark latest_launch;
} executable;

/* One step of a launch, or with no `recorded` its end. */
typedef struct replay {
    sim_operation operation;
    const sim_operation *recorded;
    sim_graph *graph;
} replay;

sim_graph *sim_graph_create(int context) {
    sim_graph *graph = sim_new(sizeof *graph);

    graph->references = 1;
    sim_handle_open(SIM_HANDLE_GRAPH, &graph->object, context);
    return graph;
}

void *sim_graph_handle(const sim_graph *graph) { return graph->object.handle; }

void sim_graph_add(sim_graph *graph, sim_operation *operation) {
    step *added = sim_new(sizeof *added);

    added->operation = operation;
    for (size_t i = 0; i < USES; i++)
        if (operation->uses[i]) added->starts[i] = operation->uses[i]->range.start;
    *(graph->last ? &graph->last->next : &graph->first) = added;
    graph->last = added;
}

static void drop(sim_graph *graph) {
    if (--graph->references > 0) return;
    for (step *at = graph->first, *next; at; at = next) {
        next = at->next;
        free(at->operation);
        free(at);
    }
    free(graph);
}

sim_result sim_graph_destroy(void *handle) {
    sim_graph *graph = sim_handle_find(SIM_HANDLE_GRAPH, handle);

    if (!graph) return SIM_INVALID_VALUE;
    sim_handle_close(&graph->object);
    drop(graph);
    return SIM_OK;
}

sim_result sim_graph_instantiate(void *graph_handle, unsigned long long flags, void **handle) {
    sim_graph *graph = sim_handle_find(SIM_HANDLE_GRAPH, graph_handle);

    if (!graph || !handle || flags != 0) return SIM_INVALID_VALUE;
    executable *made = sim_new(sizeof *made);
    made->graph = graph;
    graph->references++;
    sim_handle_open(SIM_HANDLE_EXECUTABLE, &made->object, graph->object.context);
    *handle = made->object.handle;
    return SIM_OK;
}

sim_result sim_executable_destroy(void *handle) {
    executable *gone = sim_handle_find(SIM_HANDLE_EXECUTABLE, handle);

    if (!gone) return SIM_INVALID_VALUE;
    sim_handle_close(&gone->object);
    sim_mark_drop(gone->latest_launch);
    drop(gone->graph);
    free(gone);
    return SIM_OK;
}

static sim_result check_memory(const sim_graph *graph) {
    for (const step *at = graph->first; at; at = at->next) {
        for (size_t i = 0; i < USES; i++) {
            const sim_allocation *now = at->starts[i] ? sim_allocation_at(at->starts[i]) : NULL;

            if (now == at->operation->uses[i] && !(now && now->freed)) continue;
            sim_misuse("the graph uses memory at %p after it was freed", (const void *)at->starts[i]);
            return SIM_INVALID_VALUE;
        }
    }
    return SIM_OK;
}

static void run_step(const sim_operation *operation) {
    const sim_operation *recorded = ((const replay *)operation)->recorded;

    recorded->run(recorded);
}

static void run_end(const sim_operation *operation) {
    sim_lock();
    drop(((const replay *)operation)->graph);
    sim_unlock();
}

static void queue_steps(sim_graph *graph, sim_stream *stream) {
    for (const step *at = graph->first; at; at = at->next) {
        replay *again = sim_new(sizeof *again);

        *again =
            (replay){.operation = {.run = run_step, .may_block = at->operation->may_block}, .recorded = at->operation};
        memcpy((void *)again->operation.uses, (const void *)at->operation->uses, sizeof again->operation.uses);
        sim_queue_push(stream, &again->operation);
        if (at->operation->on_queue) at->operation->on_queue(at->operation, stream);
    }
    replay *end = sim_new(sizeof *end);
    *end = (replay){.operation.run = run_end, .graph = graph};
    graph->references++;
    sim_queue_push(stream, &end->operation);
}

/* CUDA runs the launches of one executable in order, whatever their streams. HIP makes no such promise. */
sim_result sim_executable_launch(void *handle, void *stream_handle) {
    executable *launched = sim_handle_find(SIM_HANDLE_EXECUTABLE, handle);
    sim_stream *stream;

    if (!launched) return SIM_INVALID_VALUE;
    SIM_TRY(sim_stream_use(stream_handle, &stream));
    if (stream->capture) return sim_capture_check_host_wait(stream);
    if (stream->object.device != launched->object.device) return SIM_INVALID_VALUE;
    SIM_TRY(check_memory(launched->graph));
    sim_stream_order(stream);
    if (!sim_is_hip()) sim_queue_push_wait(stream, launched->latest_launch);
    queue_steps(launched->graph, stream);
    sim_mark_drop(launched->latest_launch);
    launched->latest_launch = sim_mark_keep(sim_mark_now(stream));
    return SIM_OK;
}
