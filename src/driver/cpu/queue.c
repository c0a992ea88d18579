/* Capture on the CPU device. A graph is the list of operations in the order of recording, which respects every edge. */
#include "driver/cpu/queue.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "base/os_thread.h"

enum { ARGUMENT_ALIGNMENT = 64 };

typedef struct node {
    hr_cpu_work run; /* NULL where two streams merely meet */
    struct node *after[2];
    struct node *earlier, *later; /* in the order of recording */
    bool joined;
    _Alignas(ARGUMENT_ALIGNMENT) char arguments[];
} node;

typedef struct recording {
    uint64_t id;
    node *first, *last; /* owned */
} recording;

/* Where a stream, or an event's last record, stands in a capture. */
typedef struct place {
    struct place *next;
    uintptr_t handle;
    recording *capture;
    node *tail;
} place;

static place *places;          /* under the state lock */
static atomic_size_t captures; /* spares all other work the lock */
static atomic_uintptr_t numbers = HR_PER_THREAD_STREAM;

static uintptr_t resolve(const void *handle) {
    static _Thread_local uintptr_t own_stream;

    if ((uintptr_t)handle != HR_PER_THREAD_STREAM) return (uintptr_t)handle;
    if (!own_stream) own_stream = ++numbers;
    return own_stream;
}

/* The link that points to the handle's place, or to NULL. */
static place **find(const void *handle) {
    uintptr_t wanted = resolve(handle);
    place **link = &places;

    while (*link && (*link)->handle != wanted) link = &(*link)->next;
    return link;
}

static void remove_place(place **link) {
    place *gone = *link;

    if (gone) *link = gone->next;
    free(gone);
}

static hr_status add_place(const void *handle, recording *capture, node *tail) {
    place *added = malloc(sizeof *added);

    if (!added) return hr_fail_memory("a capture");
    *added = (place){.next = places, .handle = resolve(handle), .capture = capture, .tail = tail};
    places = added;
    return HR_OK;
}

static hr_status add_node(place *stream, node *also_after, hr_cpu_work run, const void *arguments, size_t size) {
    recording *capture = stream->capture;
    node *added = hr_aligned_allocate(ARGUMENT_ALIGNMENT, hr_round_up(sizeof *added + size, ARGUMENT_ALIGNMENT));

    if (!added) return hr_fail_memory("a captured operation");
    *added = (node){.run = run, .after = {stream->tail, also_after}, .earlier = capture->last};
    if (size > 0) memcpy(added->arguments, arguments, size);
    *(capture->last ? &capture->last->later : &capture->first) = added;
    stream->tail = capture->last = added;
    return HR_OK;
}

hr_status hr_cpu_submit(void *stream, hr_cpu_work run, const void *arguments, size_t size) {
    if (captures == 0) return run(arguments);

    hr_lock(hr_state_lock());
    place *at = *find(stream);
    hr_status status = at ? add_node(at, NULL, run, arguments, size) : HR_OK;
    hr_unlock(hr_state_lock());
    return at ? status : run(arguments);
}

hr_status hr_cpu_handle_create(void **handle) {
    *handle = (void *)++numbers; /* NOLINT(performance-no-int-to-ptr): never read */
    return HR_OK;
}

void hr_cpu_handle_destroy(void *handle) {
    hr_lock(hr_state_lock());
    remove_place(find(handle));
    hr_unlock(hr_state_lock());
}

hr_status hr_cpu_stream_wait(void *stream, void *event) {
    hr_status status = HR_OK;

    if (captures == 0) return HR_OK;
    hr_lock(hr_state_lock());
    const place *mark = *find(event);
    place *at = *find(stream);
    if (mark) status = at ? add_node(at, mark->tail, NULL, NULL, 0) : add_place(stream, mark->capture, mark->tail);
    hr_unlock(hr_state_lock());
    return status;
}

hr_status hr_cpu_event_record(void *event, void *stream) {
    if (captures == 0) return HR_OK;

    hr_lock(hr_state_lock());
    remove_place(find(event));
    const place *at = *find(stream);
    hr_status status = at ? add_place(event, at->capture, at->tail) : HR_OK;
    hr_unlock(hr_state_lock());
    return status;
}

static uint64_t capture_of(const void *stream) {
    if (captures == 0) return 0;

    hr_lock(hr_state_lock());
    const place *at = *find(stream);
    uint64_t id = at ? at->capture->id : 0;
    hr_unlock(hr_state_lock());
    return id;
}

hr_status hr_cpu_stream_is_capturing(void *stream, bool *capturing) {
    *capturing = capture_of(stream) != 0;
    return HR_OK;
}

hr_status hr_cpu_capture_identify(void *stream, uint64_t *id, void **unfinished_graph) {
    *id = capture_of(stream);
    *unfinished_graph = NULL;
    return HR_OK;
}

hr_status hr_cpu_capture_begin(void *stream) {
    recording *capture = calloc(1, sizeof *capture);

    if (!capture) return hr_fail_memory("a capture");
    capture->id = ++numbers;
    hr_lock(hr_state_lock());
    hr_status status = add_place(stream, capture, NULL);
    captures += status == HR_OK;
    hr_unlock(hr_state_lock());
    if (status != HR_OK) free(capture);
    return status;
}

/* Whether every operation leads to `end`. */
static bool all_joined(const recording *capture, node *end) {
    if (end) end->joined = true;
    for (const node *at = capture->last; at; at = at->earlier) {
        if (!at->joined && at->run) return false;
        for (size_t i = 0; i < HR_COUNT(at->after) && at->joined; i++) {
            if (at->after[i]) at->after[i]->joined = true;
        }
    }
    return true;
}

/* Returns the stream's place as it was, which has no capture if the stream had none. */
static place dissolve(const void *stream) {
    hr_lock(hr_state_lock());
    const place *at = *find(stream);
    place origin = at ? *at : (place){0};
    for (place **link = &places; *link;) {
        if ((*link)->capture == origin.capture) {
            remove_place(link);
        } else {
            link = &(*link)->next;
        }
    }
    captures -= origin.capture != NULL;
    hr_unlock(hr_state_lock());
    return origin;
}

hr_status hr_cpu_capture_end(void *stream, void **graph) {
    place origin = dissolve(stream);

    if (!origin.capture) return hr_fail(HR_INVALID_ARGUMENT, "the stream is not capturing");
    bool joined = all_joined(origin.capture, origin.tail);
    if (joined && graph) {
        *graph = origin.capture;
    } else {
        hr_cpu_graph_destroy(origin.capture);
    }
    return joined ? HR_OK : hr_fail(HR_INVALID_ARGUMENT, HR_UNJOINED_MESSAGE);
}

hr_status hr_cpu_graph_launch(void *graph, void *stream) {
    (void)stream;
    for (const node *at = ((const recording *)graph)->first; at; at = at->later) {
        if (at->run) HR_TRY(at->run(at->arguments));
    }
    return HR_OK;
}

void hr_cpu_graph_destroy(void *graph) {
    for (node *at = ((recording *)graph)->first, *later; at; at = later) {
        later = at->later;
        hr_aligned_free(at);
    }
    free(graph);
}
