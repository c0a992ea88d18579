/* A stream's queue of operations. Nothing runs until a thread needs it done; that thread then runs it, and no more. */
#include "internal.h"

enum { POLLS_BEFORE_PROGRESS = 3, AWAIT_SECONDS = 30 };

sim_stream *sim_streams;

static unsigned blocked_threads;

sim_stream *sim_queue_create(int context) {
    sim_stream *stream = sim_new(sizeof *stream);

    *stream = (sim_stream){
        .object = {.device = sim_device_of(context), .context = context}, .references = 1, .next = sim_streams};
    sim_streams = stream;
    return stream;
}

void sim_queue_drop(sim_stream *stream) {
    sim_stream **link = &sim_streams;

    if (--stream->references > 0) return;
    while (*link != stream) link = &(*link)->next;
    *link = stream->next;
    free(stream);
}

sim_mark sim_mark_now(sim_stream *stream) { return (sim_mark){stream, stream->queued}; }

sim_mark sim_mark_keep(sim_mark mark) {
    if (mark.stream) mark.stream->references++;
    return mark;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow the count of references */
void sim_mark_drop(sim_mark mark) {
    if (mark.stream) sim_queue_drop(mark.stream);
}

static bool is_reached(sim_mark mark) { return !mark.stream || mark.stream->done >= mark.count; }
/* NOLINTEND(clang-analyzer-unix.Malloc) */

void sim_queue_push(sim_stream *stream, sim_operation *operation) {
    for (size_t i = 0; i < 2; i++)
        if (operation->uses[i]) operation->uses[i]->pending++;
    *(stream->first ? &stream->last->next : &stream->first) = operation;
    stream->last = operation;
    stream->queued++;
    stream->references++;
    stream->staged_bytes += operation->staged_bytes;
    sim_alive.pending_operations += operation->run != NULL;
    if (operation->on_queue) operation->on_queue(operation, stream);
}

void sim_queue_push_wait(sim_stream *stream, sim_mark mark) {
    if (is_reached(mark) || mark.stream == stream) return;
    sim_operation *wait = sim_new(sizeof *wait);
    wait->after = sim_mark_keep(mark);
    sim_queue_push(stream, wait);
}

/* The caller holds a reference to the stream, and has set `running`. */
static void run_first(sim_stream *stream) {
    sim_operation *operation = stream->first;

    if (operation->run) {
        sim_unlock();
        operation->run(operation);
        sim_lock();
        sim_alive.pending_operations--;
    }
    for (size_t i = 0; i < 2; i++)
        if (operation->uses[i]) operation->uses[i]->pending--;
    stream->first = operation->next;
    stream->done++;
    stream->references--;
    stream->staged_bytes -= operation->staged_bytes;
    stream->running = false;
    sim_mark_drop(operation->after);
    free(operation);
    sim_os_wake_all();
}

typedef struct aside {
    sim_os_task task;
    sim_stream *stream;
} aside;

static void run_first_aside(sim_os_task *task) {
    sim_stream *stream = ((aside *)task)->stream;

    free(task);
    sim_lock();
    run_first(stream);
    sim_queue_drop(stream);
    sim_unlock();
}

/* A poll must not block, so it leaves the program's own code to another thread. */
static void start_aside(sim_stream *stream) {
    aside *work = sim_new(sizeof *work);

    *work = (aside){.task.run = run_first_aside, .stream = stream};
    if (sim_os_start_thread(&work->task)) {
        stream->running = true;
        stream->references++;
    } else {
        free(work);
    }
}

/* The stream whose first operation must run next for `mark` to be reached. */
static sim_stream *next_needed(sim_mark mark) {
    sim_stream *stream = mark.stream;

    while (!stream->stalled && !is_reached(stream->first->after)) stream = stream->first->after.stream;
    return stream;
}

static void wait_out_stall(const sim_stream *stream) {
    blocked_threads++;
    sim_os_wake_all();
    while (stream->stalled) sim_os_sleep();
    blocked_threads--;
}

/* Takes one step towards `mark`. False if that would block and may not. */
static bool advance(sim_mark mark, bool may_block) {
    sim_stream *stream = next_needed(mark);

    if (!may_block && (stream->stalled || stream->running || stream->first->may_block)) {
        if (!stream->stalled && !stream->running) start_aside(stream);
        return false;
    }
    stream->references++;
    if (stream->running) {
        sim_os_sleep();
    } else if (stream->stalled) {
        wait_out_stall(stream);
    } else {
        stream->running = true;
        run_first(stream);
    }
    sim_queue_drop(stream);
    return true;
}

static bool reach(sim_mark mark, bool may_block) {
    sim_mark_keep(mark);
    while (!is_reached(mark) && advance(mark, may_block)) continue;
    bool reached = is_reached(mark);
    sim_mark_drop(mark);
    return reached;
}

void sim_finish(sim_mark mark) { reach(mark, true); }

sim_result sim_poll(sim_mark mark, unsigned *polls) {
    if (!is_reached(mark) && ++*polls <= POLLS_BEFORE_PROGRESS) return SIM_NOT_READY;
    *polls = 0;
    return reach(mark, false) ? SIM_OK : SIM_NOT_READY;
}

/* Work that other threads queue meanwhile is not waited for. */
static void finish_streams(int device, int context) {
    size_t count = 0;

    for (sim_stream *stream = sim_streams; stream; stream = stream->next) count++;
    sim_mark *marks = sim_new((count + 1) * sizeof *marks);
    count = 0;
    for (sim_stream *stream = sim_streams; stream; stream = stream->next)
        if ((device < 0 || stream->object.device == device) && (context < 0 || stream->object.context == context))
            marks[count++] = sim_mark_keep(sim_mark_now(stream));
    for (size_t i = 0; i < count; i++) {
        sim_finish(marks[i]);
        sim_mark_drop(marks[i]);
    }
    free(marks);
}

void sim_finish_device(int device) { finish_streams(device, -1); }

void sim_finish_context(int context) { finish_streams(-1, context); }

bool sim_await_blocked(unsigned threads) {
    time_t deadline = time(NULL) + AWAIT_SECONDS;

    sim_lock();
    while (blocked_threads < threads && sim_os_sleep_until(deadline)) continue;
    bool blocked = blocked_threads >= threads;
    sim_unlock();
    return blocked;
}
