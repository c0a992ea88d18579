#include "check/graphs.h"

#include <search.h>
#include <stdlib.h>

#include "check/journal.h"
#include "check/state.h"

enum { MOST_READS = 32 };

typedef struct recording {
    uint64_t capture;
    const hr_vendor_library *library;
    unsigned references; /* the capture itself, the graph and its executables */
    bool gated;
    bool downloads;
    size_t count;
    hr_read reads[MOST_READS];
} recording;

typedef struct handle_of_recording {
    const void *handle;
    recording *recorded;
    uint64_t edits; /* of a graph: `graph_edits` when it was made */
    bool is_outdated;
    hr_queue last; /* of an executable: where it was last launched, if it was */
} handle_of_recording;

static void *recordings, *handles;
static uint64_t graph_edits;

static int order(uintptr_t a, uintptr_t b) { return (a > b) - (a < b); }

static int compare_recordings(const void *left, const void *right) {
    const recording *a = left;
    const recording *b = right;

    return a->capture != b->capture ? order(a->capture, b->capture) : order(a->library->kind, b->library->kind);
}

static int compare_handles(const void *left, const void *right) {
    return order((uintptr_t)((const handle_of_recording *)left)->handle,
                 (uintptr_t)((const handle_of_recording *)right)->handle);
}

static recording *find_recording(const hr_vendor_library *library, uint64_t capture) {
    void **node = tfind(&(recording){capture, .library = library}, &recordings, compare_recordings);

    return node ? *node : NULL;
}

static recording *recording_of(const hr_vendor_library *library, uint64_t capture) {
    recording *found = find_recording(library, capture);

    if (found) return found;
    found = hr_check_allocate(sizeof *found);
    *found = (recording){capture, library, .references = 1};
    hr_check_must(tsearch(found, &recordings, compare_recordings));
    return found;
}

static void release(recording *recorded) {
    if (--recorded->references > 0) return;
    tdelete(recorded, &recordings, compare_recordings);
    free(recorded);
}

static handle_of_recording *find_handle(const void *handle) {
    void **node = tfind(&(handle_of_recording){.handle = handle}, &handles, compare_handles);

    return node ? *node : NULL;
}

static void unbind(const void *handle) {
    handle_of_recording *bound = find_handle(handle);

    if (!bound) return;
    tdelete(bound, &handles, compare_handles);
    release(bound->recorded);
    free(bound);
}

static void bind_handle(const void *handle, recording *recorded, bool is_outdated) {
    handle_of_recording *bound = hr_check_allocate(sizeof *bound);

    *bound = (handle_of_recording){handle, recorded, graph_edits, .is_outdated = is_outdated};
    recorded->references++;
    unbind(handle);
    hr_check_must(tsearch(bound, &handles, compare_handles));
}

/* ---- Capturing ---- */

uint64_t hr_before_reads(const hr_queue *queue, uint64_t capture, const hr_read *reads, size_t count) {
    if (capture == HR_NO_WORK) return 0;
    if (capture == 0) return hr_watch(queue, reads, count);

    hr_check_lock();
    recording *recorded = recording_of(queue->library, capture);
    /* After a gate, the host may lawfully write until it lets the graph go on. */
    for (size_t i = 0; i < count && recorded->count < MOST_READS; i++) {
        hr_read *read = &recorded->reads[recorded->count];

        *read = reads[i];
        if (read->cause == HR_CAUSE_COPY_RACE) read->cause = HR_CAUSE_GRAPH_RACE;
        recorded->count += !recorded->gated || read->cause == HR_CAUSE_KERNEL_RACE;
    }
    hr_check_unlock();
    return 0;
}

void hr_before_gate(const hr_queue *queue) {
    uint64_t capture = queue->driver ? hr_queue_capture(queue) : HR_NO_WORK;

    if (capture == 0) {
        hr_note_writer(queue); /* as a host function or a kernel may be */
        hr_close_hold(queue);
    }
    if (capture == 0 || capture == HR_NO_WORK) return;
    hr_check_lock();
    recording_of(queue->library, capture)->gated = true;
    hr_check_unlock();
}

void hr_before_pinned_download(const hr_queue *queue) {
    uint64_t capture = hr_queue_capture(queue);

    if (capture == 0) hr_note_writer(queue);
    if (capture == 0 || capture == HR_NO_WORK) return;
    hr_check_lock();
    recording_of(queue->library, capture)->downloads = true;
    hr_check_unlock();
}

void hr_capture_ended(const hr_vendor_library *library, uint64_t capture, void *graph) {
    if (capture == 0 || capture == HR_NO_WORK) return;
    hr_check_lock();
    recording *recorded = recording_of(library, capture);
    if (graph) bind_handle(graph, recorded, false);
    release(recorded);
    hr_check_unlock();
}

bool hr_capture_lives(const hr_vendor_library *library, uint64_t capture) {
    return find_recording(library, capture) != NULL;
}

/* ---- Graphs and executables ---- */

void hr_graph_instantiated(void *executable, const void *graph) {
    hr_check_lock();
    const handle_of_recording *source = find_handle(graph);
    if (source) {
        bind_handle(executable, source->recorded, source->edits != graph_edits);
    } else {
        unbind(executable);
    }
    hr_check_unlock();
}

void hr_graph_destroyed(const void *handle) {
    hr_check_lock();
    unbind(handle);
    hr_check_unlock();
}

void hr_graph_edited(const void *executable) {
    hr_check_lock();
    handle_of_recording *bound = find_handle(executable);
    if (bound) bound->is_outdated = true;
    graph_edits += !executable;
    hr_check_unlock();
}

uint64_t hr_before_graph_launch(const hr_queue *queue, const void *executable) {
    recording known = {.gated = true};
    size_t count = 0;

    hr_totals()->calls++;
    hr_totals()->graph_launches++;
    if (!queue->driver) return 0;
    hr_check_lock();
    handle_of_recording *bound = find_handle(executable);
    bool moved = bound && bound->last.library && !hr_same_queue(&bound->last, queue);
    if (bound && !bound->is_outdated) known = *bound->recorded;
    if (bound) bound->last = *queue;
    hr_check_unlock();

    /* CUDA orders an executable's launches across streams, so the last may yet write what this one reads. */
    if (moved && (known.gated || known.downloads)) {
        hr_totals()->unwatched += known.count > 0;
        known = (recording){.gated = true};
    }

    for (size_t i = 0; i < known.count; i++)
        if (hr_is_pinned(queue->driver, &known.reads[i])) known.reads[count++] = known.reads[i];
    uint64_t ticket = count > 0 ? hr_before_reads(queue, hr_queue_capture(queue), known.reads, count) : 0;
    if (known.downloads) hr_before_pinned_download(queue);
    if (known.gated) hr_before_gate(queue);
    return ticket;
}
