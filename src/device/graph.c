/* Launching and destroying graphs. */
#include <stdlib.h>

#include "base/error.h"
#include "device/attachments.h"

struct hr_graph {
    hr_device *device; /* a reference */
    void *native;
    hr_attachment *attachments; /* owned */
    hr_mutex launching;
    void *finished; /* an event after the latest launch: HIP does not promise to order launches, or to outlast them */
    _Atomic(hr_stream *) stream; /* of that launch; held */
};

void hr_attachments_release(hr_attachment *list) {
    hr_message message;

    hr_message_save(&message);
    for (hr_attachment *next; list; list = next) {
        next = list->next;
        if (list->kind->release) list->kind->release(list->object);
        free(list);
    }
    hr_message_restore(&message);
}

static void release_parts(const hr_graph *graph) {
    const hr_driver *driver = graph->device->driver;
    hr_message message;
    hr_entry entry;

    if (hr_device_enter_to_free(graph->device, &entry)) {
        hr_message_save(&message);
        if (graph->finished) {
            hr_outlast_event(graph->device, graph->finished, graph->stream);
            driver->event_destroy(graph->finished);
        }
        driver->graph_destroy(graph->native);
        hr_message_restore(&message);
        hr_device_leave(graph->device, &entry);
    }
    hr_attachments_release(graph->attachments);
}

hr_status hr_graph_adopt(hr_device *device, void *native, hr_attachment *attachments, hr_graph **out) {
    hr_graph parts = {.device = device, .native = native, .attachments = attachments};
    hr_status status;

    HR_ON_DEVICE(status, device, device->driver->event_create(&parts.finished));
    *out = status == HR_OK ? malloc(sizeof **out) : NULL;
    if (!*out) {
        release_parts(&parts);
        return status == HR_OK ? hr_fail_memory("a graph") : status;
    }
    **out = parts;
    hr_mutex_init(&(*out)->launching);
    hr_device_retain(device);
    return HR_OK;
}

void hr_graph_destroy(hr_graph *graph) {
    if (!graph) return;
    release_parts(graph);
    hr_stream_hold(&graph->stream, NULL);
    hr_mutex_destroy(&graph->launching);
    hr_device_release(graph->device);
    free(graph);
}

static hr_status queue(hr_graph *graph, hr_stream *stream) {
    const hr_driver *driver = graph->device->driver;

    HR_TRY(driver->stream_wait(stream->native, graph->finished));
    HR_TRY(driver->graph_launch(graph->native, stream->native));
    hr_status status = driver->event_record(graph->finished, stream->native);
    if (status == HR_OK) hr_stream_hold(&graph->stream, stream);
    if (status != HR_OK) (void)driver->stream_synchronize(stream->native); /* nothing else would wait for this launch */
    return status;
}

/* `*busy` is set if an attachment must be awaited first. */
static hr_status queue_with_attachments(hr_graph *graph, hr_stream *stream, const hr_attachment **busy) {
    const hr_attachment *end = graph->attachments;
    hr_status status = HR_OK;

    while (end && status == HR_OK) {
        if (end->kind->before_launch) status = end->kind->before_launch(end->object, stream);
        if (status == HR_OK) end = end->next;
    }
    *busy = end && status == HR_TIMED_OUT ? end : NULL;
    if (status == HR_OK) {
        hr_lock(&graph->launching);
        status = queue(graph, stream);
        hr_unlock(&graph->launching);
    }
    for (const hr_attachment *at = graph->attachments; at != end; at = at->next) {
        hr_status after = at->kind->after_launch ? at->kind->after_launch(at->object, stream) : HR_OK;

        if (status == HR_OK) status = after;
    }
    return status;
}

static hr_status launch(hr_graph *graph, hr_stream *stream) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    if (capture.capturing) {
        return hr_fail(HR_UNSUPPORTED, "a graph's launch cannot be captured; queue its work again in this capture");
    }
    for (const hr_attachment *busy = NULL;;) {
        hr_status status = queue_with_attachments(graph, stream, &busy);

        if (!busy) return status;
        HR_TRY(busy->kind->await(busy->object));
    }
}

hr_status hr_graph_launch(hr_graph *graph, hr_stream *stream) {
    hr_status status;

    if (!graph || !stream) return hr_fail_null(!graph ? "graph" : "stream");
    HR_TRY(hr_stream_check_device(stream, graph->device));
    HR_ON_DEVICE(status, graph->device, launch(graph, stream));
    return status;
}
