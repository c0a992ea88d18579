/* The feed that cannot race: no ring and no graph, blocking copies, and a full synchronize after every step. */
#include <stdlib.h>
#include <string.h>

#include "feeds.h"

struct step_feed {
    const forward_pass *pass;
    hr_stream *stream;
    buffer_list *memory;
    hr_span input, result;
    prediction *kept; /* FEED_DEPTH results, in pageable memory, until they are received */
    size_t room;      /* predictions for each */
    size_t sizes[FEED_DEPTH];
    size_t sent, received;
};

static hr_status create(const forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream,
                        step_feed **out) {
    step_feed *feed = *out = malloc(sizeof *feed);

    if (!feed) return REFUSE("out of memory");
    *feed = (step_feed){.pass = pass, .stream = stream, .room = limits.micro_batch};
    feed->kept = calloc(FEED_DEPTH, limits.micro_batch * sizeof(prediction));
    if (!feed->kept) return REFUSE("out of memory");
    TRY(allocate(&feed->memory, device, limits.micro_batch, sizeof(token_row), &feed->input));
    return allocate(&feed->memory, device, limits.micro_batch, sizeof(prediction), &feed->result);
}

static void destroy(step_feed *feed) {
    free_buffers(feed->memory);
    free(feed->kept);
    free(feed);
}

static hr_status download(const step_feed *feed, void *to, size_t size) {
    hr_route taken = HR_ROUTE_AUTO;
    hr_copy_options options = {.struct_size = sizeof options, .route = download_route, .route_taken = &taken};

    TRY(hr_download_with(to, feed->result, size, &options));
    if (size == 0 || download_route == HR_ROUTE_AUTO || taken == download_route) return HR_OK;
    return REFUSE("the download was %s, not %s", hr_route_name(taken), hr_route_name(download_route));
}

static hr_status send(step_feed *feed, const token_row *rows, step_shape shape, bool replayed) {
    size_t place = feed->sent++ % FEED_DEPTH;

    (void)replayed;
    TRY(hr_upload(feed->input, rows, shape.rows * sizeof *rows));
    TRY(forward_queue(feed->pass, shape, feed->input, feed->result, feed->stream));
    TRY(hr_stream_synchronize(feed->stream));
    feed->sizes[place] = shape.outputs * sizeof(prediction);
    return download(feed, feed->kept + place * feed->room, feed->sizes[place]);
}

static hr_status receive(step_feed *feed, prediction *out) {
    size_t place = feed->received++ % FEED_DEPTH;

    memcpy(out, feed->kept + place * feed->room, feed->sizes[place]);
    return HR_OK;
}

const feed_kind synchronized_feed = {.create = create, .destroy = destroy, .send = send, .receive = receive};
