#include "feeds.h"

#include <string.h>

__typeof__(feed_create) ring_create;
__typeof__(feed_destroy) ring_destroy;
__typeof__(feed_send) ring_send;
__typeof__(feed_receive) ring_receive;

static const feed_kind ring_feed = {
    .create = ring_create, .destroy = ring_destroy, .send = ring_send, .receive = ring_receive};
static const feed_kind *chosen;

hr_route download_route;

bool choose_feed(const char *name) {
    chosen = NULL;
    if (strcmp(name, "ring") == 0) chosen = &ring_feed;
    if (strcmp(name, "reused") == 0) chosen = &reused_feed;
    for (hr_route route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        if (strcmp(name, route == HR_ROUTE_AUTO ? "synchronized" : hr_route_name(route)) != 0) continue;
        chosen = &synchronized_feed;
        download_route = route;
    }
    return chosen != NULL;
}

hr_status feed_create(const forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream,
                      step_feed **out) {
    return chosen->create(pass, limits, device, stream, out);
}

void feed_destroy(step_feed *feed) {
    if (feed) chosen->destroy(feed);
}

hr_status feed_send(step_feed *feed, const token_row *rows, step_shape shape, bool replayed) {
    return chosen->send(feed, rows, shape, replayed);
}

hr_status feed_receive(step_feed *feed, prediction *out) { return chosen->receive(feed, out); }
