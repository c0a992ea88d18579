/* The broken feed: every step's input is written to one pinned buffer, which a kernel reads in place. The address goes
 * as a number, so that placement cannot refuse it. Results use a ring, as the example's do.
 *
 * The race is no matter of luck. The host waits only for the step FEED_DEPTH back, so it writes step n + 1 while step
 * n is still queued behind others. That holds whenever a step takes the device longer to run than the host to queue.
 * Each field of a row is valid in any step, so the answers are wrong but no kernel leaves its memory. */
#include <stdlib.h>
#include <string.h>

#include "feeds.h"

static const char source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(read_host, (int *, out), (hr_u64, address), (hr_u64, count)) {\n"
                             "    HR_FOR_EACH(i, count) out[i] = ((const int *)address)[i];\n"
                             "}\n";

struct step_feed {
    const forward_pass *pass;
    hr_stream *stream;
    hr_pinned *host;
    hr_module *module;
    hr_kernel *read_host;
    buffer_list *memory;
    hr_span input;
    hr_ring *results;
    hr_replay *replay;
    step_shape shape; /* of the step that is being sent */
};

static hr_status queue_step(void *user, hr_stream *stream, const hr_ring_slot *result) {
    const step_feed *feed = user;
    uint64_t address = (uintptr_t)hr_pinned_data(feed->host);
    uint64_t count = feed->shape.rows * sizeof(token_row) / sizeof(int);
    const hr_argument arguments[] = {hr_writes(feed->input), HR_VALUE(address), HR_VALUE(count)};

    TRY(hr_launch(feed->read_host, count, arguments, COUNT(arguments), stream));
    return forward_queue(feed->pass, feed->shape, feed->input, result->span, stream);
}

static hr_status create(const forward_pass *pass, engine_limits limits, hr_device *device, hr_stream *stream,
                        step_feed **out) {
    step_feed *feed = *out = malloc(sizeof *feed);

    if (!feed) return REFUSE("out of memory");
    *feed = (step_feed){.pass = pass, .stream = stream};
    TRY(hr_pinned_create(device, limits.micro_batch * sizeof(token_row), &feed->host));
    TRY(hr_module_compile(device, source, NULL, &feed->module));
    TRY(hr_module_kernel(feed->module, "read_host", &feed->read_host));
    TRY(allocate(&feed->memory, device, limits.micro_batch, sizeof(token_row), &feed->input));
    TRY(hr_result_ring_create(device, FEED_DEPTH, limits.micro_batch * sizeof(prediction), &feed->results));
    return hr_replay_create(queue_step, feed, &feed->replay);
}

static void destroy(step_feed *feed) {
    hr_replay_destroy(feed->replay);
    hr_ring_destroy(feed->results);
    free_buffers(feed->memory);
    hr_module_destroy(feed->module);
    hr_pinned_destroy(feed->host);
    free(feed);
}

static hr_status send(step_feed *feed, const token_row *rows, step_shape shape, bool replayed) {
    hr_ring_slot result;

    memcpy(hr_pinned_data(feed->host), rows, shape.rows * sizeof *rows);
    feed->shape = shape;
    TRY(hr_ring_acquire(feed->results, HR_FOREVER, &result));
    result.size = shape.outputs * sizeof(prediction);
    if (replayed) return hr_ring_replay(&result, 1, feed->stream, feed->replay);
    return hr_ring_submit(&result, 1, feed->stream, queue_step, feed);
}

static hr_status receive(step_feed *feed, prediction *out) {
    hr_ring_slot slot;

    TRY(hr_ring_receive(feed->results, HR_FOREVER, &slot));
    memcpy(out, slot.host, slot.size);
    return hr_ring_release(slot);
}

const feed_kind reused_feed = {.create = create, .destroy = destroy, .send = send, .receive = receive};
