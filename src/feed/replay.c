/* A step as graphs: one for each set of slots and their sizes, since a graph's addresses and shapes are fixed. */
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "feed/ring.h"
#include "feed/stand_in.h"
#include "headrace/graph.h"

/* For one set of slots. A step of yet another shape runs with no graph, so that their memory is bounded. */
enum { MOST_SHAPES = 32 };

/* All zero past the last slot. */
typedef struct slot_set {
    uint64_t rings[HR_MOST_SUBMITTED];
    size_t indices[HR_MOST_SUBMITTED];
} slot_set;

/* What the work can see of a step. */
typedef struct shape {
    size_t sizes[HR_MOST_SUBMITTED];
    uint64_t tags[HR_MOST_SUBMITTED];
} shape;

typedef struct recording {
    struct recording *next;
    slot_set slots;
    shape shape;
    hr_graph *graph; /* owned */
} recording;

struct hr_replay {
    hr_work work;
    void *user;
    bool hides_result_tags;
    /* It only grows. Two threads never look for the same set, as a slot has one holder. */
    _Atomic(recording *) recordings;
};

typedef struct request {
    hr_replay *replay;
    size_t count;
} request;

hr_status hr_replay_create(hr_work work, void *user, hr_replay **out) {
    if (out) *out = NULL;
    if (!work || !out) return hr_fail_null(!work ? "work" : "out");
    *out = malloc(sizeof **out);
    if (!*out) return hr_fail_memory("a replay");
    **out = (hr_replay){.work = work, .user = user};
    return HR_OK;
}

void hr_replay_hide_result_tags(hr_replay *replay) {
    if (replay) replay->hides_result_tags = true;
}

void hr_replay_destroy(hr_replay *replay) {
    if (!replay) return;
    for (recording *at = replay->recordings, *next; at; at = next) {
        next = at->next;
        hr_graph_destroy(at->graph);
        free(at);
    }
    free(replay);
}

static hr_status capture(const hr_replay *replay, hr_stream *stream, const hr_ring_slot *slots, hr_graph **out) {
    HR_TRY(hr_stream_to_capture(stream, &stream));
    HR_TRY(hr_capture_begin_private(stream));
    hr_status status = replay->work(replay->user, stream, slots);
    if (status == HR_OK) return hr_capture_end(stream, out);
    hr_capture_abandon(stream);
    return status;
}

static hr_status record(hr_replay *replay, hr_stream *stream, const hr_ring_slot *slots, const recording *wanted,
                        recording **out) {
    recording *made = malloc(sizeof *made);

    if (!made) return hr_fail_memory("a replay");
    *made = *wanted;
    hr_status status = capture(replay, stream, slots, &made->graph);
    if (status != HR_OK) {
        free(made);
        return status;
    }
    while (!atomic_compare_exchange_weak(&replay->recordings, &made->next, made)) continue;
    *out = made;
    return HR_OK;
}

static hr_status launch(void *user, hr_stream *stream, const hr_ring_slot *submitted) {
    const request *asked = user;
    hr_replay *replay = asked->replay;
    recording wanted = {0}, *found = replay->recordings;
    hr_ring_slot slots[HR_MOST_SUBMITTED];
    size_t shapes = 0;

    for (size_t i = 0; i < asked->count; i++) {
        slots[i] = submitted[i];
        if (replay->hides_result_tags && slots[i].ring->direction == HR_DOWNLOAD) slots[i].tag = 0;
        wanted.slots.rings[i] = slots[i].ring->serial;
        wanted.slots.indices[i] = slots[i].index;
        wanted.shape.sizes[i] = slots[i].size;
        wanted.shape.tags[i] = slots[i].tag;
    }
    for (; found; found = found->next) {
        if (memcmp(&found->slots, &wanted.slots, sizeof wanted.slots) != 0) continue;
        if (memcmp(&found->shape, &wanted.shape, sizeof wanted.shape) == 0) break;
        shapes++;
    }
    if (!found && shapes == MOST_SHAPES) return replay->work(replay->user, stream, slots);
    if (!found) HR_TRY(record(replay, stream, slots, &wanted, &found));
    return hr_graph_launch(found->graph, stream);
}

hr_status hr_ring_replay(const hr_ring_slot *slots, size_t count, hr_stream *stream, hr_replay *replay) {
    request asked = {.replay = replay, .count = count};

    if (!replay) return hr_fail_null("replay");
    return hr_ring_submit(slots, count, stream, launch, &asked);
}
