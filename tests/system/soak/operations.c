/* What a thread may do in one step. Each operation checks every byte that it moved or computed. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

enum { MOST_CHOSEN = 24, MOST_RANGES = 8, MOST_RING_STEPS = 16, VISITOR_SIZE = 64 << 10 };

static size_t draw_offset(kit *self, size_t size) { return draw(&self->random, self->size - size + 1); }

static const unsigned char *draw_bytes(kit *self) {
    return self->world->noise + draw(&self->random, self->world->size);
}

static bool copy_pageable(kit *self) {
    static const hr_route routes[] = {HR_ROUTE_AUTO, HR_ROUTE_AUTO, HR_ROUTE_WINDOWED, HR_ROUTE_STAGED};
    size_t size = draw_size(&self->random, self->size), offset = draw_offset(self, size);
    hr_copy_options options = {.struct_size = sizeof options, .route = routes[draw(&self->random, COUNT(routes))]};
    const unsigned char *bytes = draw_bytes(self);

    options.asynchronous = draw(&self->random, 2);
    options.stream = options.asynchronous ? self->stream : NULL;
    MUST(hr_upload_with(arena_part(self, offset, size), bytes, size, &options));
    memcpy(self->mirror + offset, bytes, size);
    return check_arena(self, offset, size);
}

/* Up on one stream, and across the device and down on another, with only an event between them. */
static bool copy_pinned(kit *self) {
    size_t half = self->size / 2, size = draw_size(&self->random, half);
    size_t low = draw(&self->random, half - size + 1), high = half + draw(&self->random, half - size + 1);
    unsigned char *pinned = hr_pinned_data(self->pinned);
    const unsigned char *bytes = draw_bytes(self);

    memcpy(pinned + low, bytes, size);
    MUST(hr_upload_async(arena_part(self, low, size), pinned + low, size, self->side));
    MUST(hr_event_record(self->event, self->side));
    MUST(hr_stream_wait(self->stream, self->event));
    MUST(hr_copy_on_device(arena_part(self, high, size), arena_part(self, low, size), size, self->stream));
    MUST(hr_download_async(pinned + high, arena_part(self, high, size), size, self->stream));
    memcpy(self->mirror + low, bytes, size);
    memcpy(self->mirror + high, bytes, size);
    MUST(hr_event_record(self->event, self->stream));
    MUST(hr_event_synchronize(self->event));
    return compare(self, pinned + high, bytes, size);
}

static bool copy_rows(kit *self) {
    size_t size = draw_size(&self->random, self->size), offset = draw_offset(self, size);
    size_t pitch = draw_size(&self->random, size), width = 1 + draw(&self->random, pitch);
    hr_rows shape = {.width = width, .rows = size / pitch, .host_pitch = width, .device_pitch = pitch};
    const unsigned char *bytes = draw_bytes(self);

    MUST(hr_upload_2d(arena_part(self, offset, size), bytes, shape, NULL));
    for (size_t i = 0; i < shape.rows; i++) memcpy(self->mirror + offset + i * pitch, bytes + i * width, width);
    MUST(hr_download_2d(self->landing, arena_part(self, offset, size), shape, NULL));
    return compare(self, self->landing, bytes, shape.rows * width) && check_arena(self, offset, size);
}

static const unsigned char *contents(const kit *self, const hr_tensor_info *tensor) {
    return self->world->noise + strtoull(tensor->name.data, NULL, 10);
}

/* Tensors in the order of their bytes, each of which fits the kit. */
static hr_load_options choose_tensors(kit *self, size_t chosen[MOST_CHOSEN]) {
    const hr_checkpoint *checkpoint = self->world->checkpoint;
    size_t total = hr_checkpoint_tensor_count(checkpoint), most = draw_size(&self->random, MOST_CHOSEN), count = 0;

    for (size_t i = draw(&self->random, total); i < total && count < most; i += draw_size(&self->random, 4)) {
        if (hr_checkpoint_tensor(checkpoint, i)->size <= self->size) chosen[count++] = i;
    }
    return (hr_load_options){.struct_size = sizeof(hr_load_options), .tensors = chosen, .tensor_count = count};
}

static bool check_weights(kit *self, const hr_weights *weights, const hr_load_options *options) {
    for (size_t i = 0; i < options->tensor_count; i++) {
        const hr_tensor_info *tensor = hr_checkpoint_tensor(self->world->checkpoint, options->tensors[i]);
        hr_span span;

        MUST(hr_weights_span(weights, options->tensors[i], &span));
        MUST(hr_download(self->landing, span, tensor->size));
        if (!compare(self, self->landing, contents(self, tensor), tensor->size)) return false;
    }
    return true;
}

static bool load(kit *self) {
    size_t chosen[MOST_CHOSEN];
    hr_load_options options = choose_tensors(self, chosen);
    hr_checkpoint *checkpoint;
    hr_weights *weights;

    MUST(hr_checkpoint_open(self->world->folder, NULL, &checkpoint));
    hr_status loading = hr_load(checkpoint, self->world->device, &options, &weights);
    hr_checkpoint_close(checkpoint);
    MUST(loading);
    bool ok = check_weights(self, weights, &options);
    hr_weights_destroy(weights);
    return ok;
}

typedef struct placing {
    kit *self;
    size_t used;
    bool cancelled;
} placing;

static bool place(void *user, size_t index, hr_span *out) {
    placing *state = user;
    kit *self = state->self;
    const hr_tensor_info *tensor = hr_checkpoint_tensor(self->world->checkpoint, index);

    state->cancelled = tensor->size > self->size - state->used || draw(&self->random, 32) == 0;
    if (state->cancelled) return false;
    *out = arena_part(self, state->used, tensor->size);
    memcpy(self->mirror + state->used, contents(self, tensor), tensor->size);
    state->used += tensor->size;
    return true;
}

/* What a cancelled load has written is open, so other bytes replace it: a late write would show in them. */
static bool load_placed(kit *self) {
    size_t chosen[MOST_CHOSEN];
    hr_load_options options = choose_tensors(self, chosen);
    placing state = {.self = self};

    options.stream = self->stream;
    hr_status loading = hr_load_placed(self->world->checkpoint, self->world->device, place, &state, &options);
    if (!state.cancelled) {
        MUST(loading);
    } else {
        if (loading != HR_CANCELLED) return blame(self, "a cancelled load gave %s", hr_status_name(loading));
        memcpy(self->mirror, draw_bytes(self), state.used);
        MUST(hr_upload(arena_part(self, 0, state.used), self->mirror, state.used));
    }
    return check_arena(self, 0, state.used);
}

static bool load_ranges(kit *self) {
    const hr_checkpoint *checkpoint = self->world->checkpoint;
    size_t count = draw_size(&self->random, MOST_RANGES), share = self->size / count;
    hr_range ranges[MOST_RANGES];
    size_t offsets[MOST_RANGES];

    for (size_t i = 0; i < count; i++) {
        size_t index = draw(&self->random, hr_checkpoint_tensor_count(checkpoint));
        const hr_tensor_info *tensor = hr_checkpoint_tensor(checkpoint, index);
        size_t size = 1 + draw(&self->random, tensor->size < share ? tensor->size : share);
        size_t skip = draw(&self->random, tensor->size - size + 1);

        offsets[i] = i * share + draw(&self->random, share - size + 1);
        ranges[i] = (hr_range){.path = hr_checkpoint_file(checkpoint, tensor->file)->path,
                               .offset = tensor->offset + skip,
                               .size = size,
                               .span = arena_part(self, offsets[i], size)};
        memcpy(self->mirror + offsets[i], contents(self, tensor) + skip, size);
    }
    MUST(hr_load_ranges(self->world->device, ranges, count, NULL));
    for (size_t i = 0; i < count; i++) {
        if (!check_arena(self, offsets[i], ranges[i].size)) return false;
    }
    return true;
}

static bool launch(kit *self) {
    size_t size = draw_size(&self->random, self->size), offset = draw_offset(self, size);
    hr_span span = arena_part(self, offset, size);

    for (size_t left = draw_size(&self->random, 4); left > 0; left--) {
        MUST(queue_scramble(self->world, span, span, size, self->stream));
        scramble(self->mirror + offset, self->mirror + offset, size);
    }
    return check_arena(self, offset, size);
}

/* Launches of one graph keep their order across streams, and destroying it waits for them. */
static bool launch_graph(kit *self) {
    size_t size = draw_size(&self->random, self->size), offset = draw_offset(self, size);
    hr_span span = arena_part(self, offset, size);
    hr_graph *graph;

    MUST(hr_capture_begin(self->stream));
    hr_status launching = queue_scramble(self->world, span, span, size, self->stream);
    MUST(hr_capture_end(self->stream, &graph));
    for (size_t left = draw_size(&self->random, 4); left > 0 && launching == HR_OK; left--) {
        launching = hr_graph_launch(graph, left % 2 ? self->side : self->stream);
        scramble(self->mirror + offset, self->mirror + offset, size);
    }
    hr_graph_destroy(graph);
    MUST(launching);
    return check_arena(self, offset, size);
}

static hr_status ring_step(void *user, hr_stream *stream, const hr_ring_slot *slots) {
    return queue_scramble(user, slots[1].span, slots[0].span, slots[0].size, stream);
}

/* A slot's tag is where its input lies in the noise. */
static bool ring_send(kit *self, bool replays) {
    hr_ring_slot slots[2];

    MUST(hr_ring_acquire(self->inputs, HR_FOREVER, &slots[0]));
    MUST(hr_ring_acquire(self->results, HR_FOREVER, &slots[1]));
    if (!replays) slots[0].size = slots[1].size = draw_size(&self->random, self->slot_size);
    slots[1].tag = draw(&self->random, self->world->size);
    memcpy(slots[0].host, self->world->noise + slots[1].tag, slots[0].size);
    MUST(replays ? hr_ring_replay(slots, 2, self->stream, self->replay)
                 : hr_ring_submit(slots, 2, self->stream, ring_step, (void *)self->world));
    return true;
}

static bool ring_receive(kit *self) {
    hr_ring_slot result;

    MUST(hr_ring_receive(self->results, HR_FOREVER, &result));
    scramble(self->landing, self->world->noise + result.tag, result.size);
    bool ok = compare(self, result.host, self->landing, result.size);
    MUST(hr_ring_release(result));
    return ok;
}

static bool turn_rings(kit *self, bool replays) {
    size_t steps = 1 + draw(&self->random, MOST_RING_STEPS);

    for (size_t sent = 0, received = 0; received < steps;) {
        bool sends = sent < steps && sent - received < RING_SLOTS;

        if (!(sends ? ring_send(self, replays) : ring_receive(self))) return false;
        ++*(sends ? &sent : &received);
    }
    return true;
}

static bool ring_submit(kit *self) { return turn_rings(self, false); }
static bool ring_replay(kit *self) { return turn_rings(self, true); }

static void *visit(void *argument) {
    kit *host = argument, own;
    bool ok = kit_open(&own, host->world, VISITOR_SIZE, draw(&host->random, UINT32_MAX)) && copy_pageable(&own) &&
              copy_pinned(&own) && turn_rings(&own, host->world->captures);

    if (ok && draw(&own.random, 8) == 0 && hr_device_trim(own.world->device) != HR_OK) {
        ok = blame(&own, "hr_device_trim: %s", hr_last_error());
    }
    kit_close(&own);
    host->checked += own.checked;
    if (!ok) blame(host, "%s", own.fault);
    return ok ? host : NULL;
}

/* A thread that comes, makes streams, memory and rings of its own, uses them, may trim the pool, and ends. */
static bool visitor(kit *self) {
    pthread_t thread;
    void *ok = NULL;

    if (pthread_create(&thread, NULL, visit, self) != 0) return blame(self, "cannot start a thread");
    pthread_join(thread, &ok);
    return ok != NULL;
}

const operation operations[KINDS] = {
    {"pageable copy", 8, false, copy_pageable},
    {"pinned copy", 4, false, copy_pinned},
    {"strided copy", 4, false, copy_rows},
    {"load", 3, false, load},
    {"placed load", 3, false, load_placed},
    {"load of ranges", 3, false, load_ranges},
    {"launch", 6, false, launch},
    {"graph", 2, true, launch_graph},
    {"ring", 4, false, ring_submit},
    {"replayed ring", 4, true, ring_replay},
    {"passing thread", 1, false, visitor},
};
