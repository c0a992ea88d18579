/* What a program's copies show: hazards 1, 2 and 5, and the time that goes into pageable memory. */
#include "base/os_thread.h"
#include "check/graphs.h"
#include "check/journal.h"
#include "check/pinned.h"

/* What goes from before a copy to after it. */
enum { TICKET, STARTED, DIRECTION, WAITS };

static const size_t smallest_timed = (size_t)2 << 20;
static const uint64_t patience_before_timing_ns = 1000000000;

static void expose(hr_cause cause, size_t size) {
    const hr_site *site = hr_calling_site(NULL);

    if (!site->in_headrace) hr_record(cause, site, NULL, 1, size);
}

/* Such a copy waits for the stream's earlier work anyway, and that time is not the copy's. */
static void start_timing(hr_copy_call *call, const hr_queue *queue, const hr_host_copy *copy) {
    if (hr_calling_site(NULL)->in_headrace || !hr_queue_drain(queue, patience_before_timing_ns)) return;
    call->kept[DIRECTION] = copy->direction;
    call->kept[STARTED] = hr_now_ns();
}

static void examine(hr_copy_call *call, const hr_queue *queue, const hr_host_copy *copy) {
    const hr_rows *shape = &copy->tile.shape;
    hr_read rows = {copy->tile.host, shape->width, shape->rows, shape->host_pitch, .cause = HR_CAUSE_COPY_RACE};
    bool pinned = copy->host_kind != HR_MEMORY_PAGEABLE && hr_is_pinned(copy->driver, &rows);
    bool registered = pinned && hr_pinned_note_copy(rows.start).registered;
    bool up = copy->direction == HR_UPLOAD;

    if (up && !pinned && copy->host_extent > HR_WINDOW) expose(HR_CAUSE_LARGE_UPLOAD, copy->host_extent);
    if (!up && !pinned) expose(HR_CAUSE_PAGEABLE_DOWNLOAD, copy->size);
    if (!up && registered) expose(HR_CAUSE_REGISTERED_DOWNLOAD, copy->size);
    if (call->in_graph || call->in_batch) return;

    if (!pinned && !call->synchronous) {
        call->kept[WAITS] = true;
        hr_begin_wait(NULL);
    }
    if (!pinned && copy->size >= smallest_timed && hr_queue_capture(queue) == 0) start_timing(call, queue, copy);
    if (pinned && !up) hr_before_pinned_download(queue);
    /* The rows of an opaque copy are only a bound, unless there is one. */
    if (pinned && up && !call->synchronous && (!call->opaque || rows.rows == 1))
        call->kept[TICKET] = hr_before_reads(queue, hr_queue_capture(queue), &rows, 1);
}

bool hr_before_copy(hr_copy_call *call) {
    hr_queue queue = hr_queue_of(call->library, call->stream, HR_LEGACY_DEFAULT);
    hr_host_copy copy;

    hr_totals()->calls++;
    hr_totals()->copies += !call->in_graph || call->width > 0; /* a node may be of another kind */
    if (call->in_graph) hr_graph_edited(call->executable);
    call->kept[WAITS] = call->synchronous;
    if (call->synchronous) hr_begin_wait(NULL);
    if (queue.driver && hr_copy_resolve(call, queue.driver, &copy)) examine(call, &queue, &copy);
    return false;
}

void hr_after_copy(hr_copy_call *call) {
    if (call->kept[WAITS]) hr_end_wait();
    if (call->kept[TICKET] && call->code != 0) hr_unwatch(call->kept[TICKET]);
    if (!call->kept[STARTED] || call->code != 0) return;

    hr_slow_copies *slow = &hr_totals()->slow[call->kept[DIRECTION]];
    slow->count++;
    slow->bytes += call->width * call->rows;
    slow->nanoseconds += hr_now_ns() - call->kept[STARTED];
}
