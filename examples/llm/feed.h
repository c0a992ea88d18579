/* How a step's input reaches the device, and how its result comes back. */
#ifndef LLM_FEED_H
#define LLM_FEED_H

#include "forward.h"

/* The most steps that may be sent and not yet received. */
enum { FEED_DEPTH = 4 };

typedef struct step_feed step_feed;

/* Free `*out` with feed_destroy(), also after a failure. */
hr_status feed_create(const forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream,
                      step_feed **out);
void feed_destroy(step_feed *feed);

/* Queues a step, and does not wait for it. `rows` may change as soon as this returns. A step that is `replayed` runs
 * as a graph, so all such steps must have one shape. */
hr_status feed_send(step_feed *feed, const token_row *rows, step_shape shape, bool replayed);

/* Waits for the oldest step that is not yet received, and for nothing later. `out` gets its predictions. */
hr_status feed_receive(step_feed *feed, prediction *out);

#endif
