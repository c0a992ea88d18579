/* The feed, on an input ring and a result ring. */
#include "feed.h"

#include <stdlib.h>
#include <string.h>

enum { INPUT, RESULT };

struct step_feed {
    const forward_pass *pass;
    hr_stream *stream;
    hr_ring *inputs;
    hr_ring *results;
    hr_replay *replay;
};

static hr_status queue_step(void *user, hr_stream *stream, const hr_ring_slot *slots) {
    const step_feed *feed = user;
    step_shape shape = {slots[INPUT].size / sizeof(token_row), slots[RESULT].size / sizeof(prediction)};

    return forward_queue(feed->pass, shape, slots[INPUT].span, slots[RESULT].span, stream);
}

hr_status feed_create(const forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream,
                      step_feed **out) {
    step_feed *feed = *out = malloc(sizeof *feed);

    if (!feed) return REFUSE("out of memory");
    *feed = (step_feed){.pass = pass, .stream = stream};
    TRY(hr_input_ring_create(device, 2, limits.micro_batch * sizeof(token_row), &feed->inputs));
    TRY(hr_result_ring_create(device, FEED_DEPTH, limits.micro_batch * sizeof(prediction), &feed->results));
    return hr_replay_create(queue_step, feed, &feed->replay);
}

void feed_destroy(step_feed *feed) {
    if (!feed) return;
    hr_replay_destroy(feed->replay);
    hr_ring_destroy(feed->results);
    hr_ring_destroy(feed->inputs);
    free(feed);
}

hr_status feed_send(step_feed *feed, const token_row *rows, step_shape shape, bool replayed) {
    hr_ring_slot slots[2];

    TRY(hr_ring_acquire(feed->inputs, HR_FOREVER, &slots[INPUT]));
    slots[INPUT].size = shape.rows * sizeof(token_row);
    memcpy(slots[INPUT].host, rows, slots[INPUT].size);

    TRY(hr_ring_acquire(feed->results, HR_FOREVER, &slots[RESULT]));
    slots[RESULT].size = shape.outputs * sizeof(prediction);

    if (replayed) return hr_ring_replay(slots, COUNT(slots), feed->stream, feed->replay);
    return hr_ring_submit(slots, COUNT(slots), feed->stream, queue_step, feed);
}

hr_status feed_receive(step_feed *feed, prediction *out) {
    hr_ring_slot slot;

    TRY(hr_ring_receive(feed->results, HR_FOREVER, &slot));
    memcpy(out, slot.host, slot.size);
    return hr_ring_release(slot);
}
