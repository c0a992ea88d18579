/* Beginning and ending captures, and finding the one that a stream is in. */
#include <stdlib.h>

#include "base/error.h"
#include "device/attachments.h"
#include "device/footprint.h"
#include "driver/registry.h"

struct hr_capture {
    hr_capture *next;
    hr_device *device; /* a reference */
    void *origin;      /* the native stream on which it began */
    uint64_t id;
    bool is_private;
    hr_footprint *footprint;    /* one of the attachments */
    hr_attachment *attachments; /* owned; guarded by the state lock, as a stream that joined may be another thread's */
};

static hr_capture *captures; /* guarded by the state lock */
static _Thread_local hr_capture *this_threads;

/* Unlike the list, a count covers a capture for as long as the driver does. */
static struct {
    hr_mutex lock;
    atomic_size_t open;
} gates[HR_DRIVER_COUNT] = {{.lock = HR_MUTEX_INIT}, {.lock = HR_MUTEX_INIT}, {.lock = HR_MUTEX_INIT}};

bool hr_captures_pause(const hr_device *device) {
    hr_lock(&gates[device->info.kind].lock);
    if (gates[device->info.kind].open == 0) return true;
    hr_captures_resume(device);
    return false;
}

void hr_captures_resume(const hr_device *device) { hr_unlock(&gates[device->info.kind].lock); }

/* The CPU device takes no lock, as it goes on in a forked child. */
static hr_status begin_in_driver(const hr_device *device, void *stream) {
    bool gated = device->info.kind != HR_DEVICE_CPU;

    if (gated) hr_lock(&gates[device->info.kind].lock);
    hr_status status = device->driver->capture_begin(stream);
    if (status == HR_OK) gates[device->info.kind].open++;
    if (gated) hr_captures_resume(device);
    return status;
}

static hr_status end_in_driver(const hr_device *device, void *stream, void **graph) {
    hr_status status = device->driver->capture_end(stream, graph);

    gates[device->info.kind].open--;
    return status;
}

static hr_capture *find(const hr_driver *driver, uint64_t id) {
    hr_lock(hr_state_lock());
    hr_capture *capture = captures;
    while (capture && (capture->id != id || capture->device->driver != driver)) capture = capture->next;
    hr_unlock(hr_state_lock());
    return capture;
}

/* Under the state lock, as another thread's capture may end at any moment. */
static bool shuts_out(const hr_stream *stream, uint64_t id) {
    const hr_capture *at = captures;

    while (at && (at->id != id || at->device->driver != stream->device->driver)) at = at->next;
    return at && at->is_private && at->origin == stream->native;
}

static hr_status admit_other_thread(const hr_stream *stream, uint64_t id) {
    hr_lock(hr_state_lock());
    bool refused = shuts_out(stream, id);
    hr_unlock(hr_state_lock());
    if (!refused) return HR_OK;
    return hr_fail(HR_UNSUPPORTED,
                   "another thread's hr_ring_replay() is capturing the stream, and its graph would take "
                   "in this work; try again, or give each thread a stream");
}

bool hr_capture_is_open(const hr_device *device, uint64_t id) { return find(device->driver, id) != NULL; }

hr_status hr_capture_state_of(const hr_stream *stream, hr_capture_state *out) {
    const hr_driver *driver = stream->device->driver;

    *out = (hr_capture_state){0};
    HR_TRY(driver->stream_is_capturing(stream->native, &out->capturing));
    if (!out->capturing) return HR_OK;
    if (hr_is_legacy_stream(stream->native)) {
        return hr_fail(HR_UNSUPPORTED, "work on the default stream would spoil the capture of a stream that orders "
                                       "against it; use a stream from hr_stream_create()");
    }
    HR_TRY(driver->capture_identify(stream->native, &out->id, &out->graph));
    out->ours = find(driver, out->id);
    return out->ours == this_threads ? HR_OK : admit_other_thread(stream, out->id);
}

hr_status hr_capture_before_join(hr_stream *stream, uint64_t id) {
    const hr_stream_watcher *watcher = stream->device->watcher;
    hr_capture *capture = watcher ? find(stream->device->driver, id) : NULL;

    return capture ? watcher->in_capture(stream, capture) : HR_OK;
}

hr_status hr_capture_forbid(const char *what, const char *instead) {
    return this_threads ? hr_fail(HR_UNSUPPORTED, "%s cannot be captured; %s", what, instead) : HR_OK;
}

hr_status hr_capture_attach(hr_capture *capture, const hr_attachment_kind *kind, void *object) {
    hr_attachment *added = malloc(sizeof *added);
    hr_attachment **link = &capture->attachments;
    bool known = false;

    if (!added) return hr_fail_memory("a capture");
    hr_lock(hr_state_lock());
    for (; *link && (uintptr_t)(*link)->object <= (uintptr_t)object; link = &(*link)->next) {
        known |= (*link)->object == object && (*link)->kind == kind;
    }
    *added = (hr_attachment){.next = *link, .kind = kind, .object = object};
    if (!known) *link = added;
    hr_unlock(hr_state_lock());

    if (known) free(added);
    if (!known && kind->retain) kind->retain(object);
    return HR_OK;
}

hr_status hr_capture_note(const hr_capture_state *state, const void *address) {
    return state->ours ? hr_footprint_add(state->ours->footprint, address) : HR_OK;
}

bool hr_capture_has(const hr_capture *capture, const void *object) {
    const hr_attachment *at = capture->attachments;

    while (at && at->object != object) at = at->next;
    return at != NULL;
}

/* Takes the calling thread's capture off the books. Its device and attachments are then the caller's. */
static hr_capture forget(void) {
    hr_capture **link = &captures;

    hr_lock(hr_state_lock());
    while (*link != this_threads) link = &(*link)->next;
    hr_capture ended = **link;
    *link = ended.next;
    hr_unlock(hr_state_lock());
    free(this_threads);
    this_threads = NULL;
    return ended;
}

/* Gives the first failure. */
static hr_status tell_of_end(const hr_capture *ended) {
    hr_status status = HR_OK;

    for (const hr_attachment *at = ended->attachments; at; at = at->next) {
        hr_status after = at->kind->after_capture ? at->kind->after_capture(at->object) : HR_OK;

        if (status == HR_OK) status = after;
    }
    return status;
}

/* With no `graph`, what was recorded is dropped. The attachments hear of the end even if it fails. */
static hr_status finish(const hr_capture *ended, void **graph) {
    const hr_status made = end_in_driver(ended->device, ended->origin, graph);
    hr_message message;

    hr_message_save(&message);
    hr_status status = tell_of_end(ended);
    if (made != HR_OK) hr_message_restore(&message);
    if (made == HR_OK && status != HR_OK && graph) ended->device->driver->graph_destroy(*graph);
    return made == HR_OK ? status : made;
}

static void abandon(void *unused) {
    hr_message message;
    hr_entry entry;

    (void)unused;
    if (!this_threads) return;
    hr_capture ended = forget();
    hr_message_save(&message);
    if (hr_device_enter_to_free(ended.device, &entry)) {
        (void)finish(&ended, NULL);
        hr_device_leave(ended.device, &entry);
    }
    hr_attachments_release(ended.attachments);
    hr_device_release(ended.device);
    hr_message_restore(&message);
}

/* No other thread could end the capture. */
static bool abandon_at_thread_end(void) {
    static hr_thread_key key;
    static bool has_key;

    hr_lock(hr_state_lock());
    if (!has_key) has_key = hr_thread_key_create(&key, abandon);
    bool set = has_key && hr_thread_key_set(key, &key);
    hr_unlock(hr_state_lock());
    return set;
}

static hr_status begin(const hr_stream *stream, uint64_t *id) {
    const hr_driver *driver = stream->device->driver;
    bool capturing = false;
    void *graph = NULL;
    hr_message message;

    HR_TRY(driver->stream_is_capturing(stream->native, &capturing));
    if (capturing) return hr_fail(HR_INVALID_ARGUMENT, "the stream is already capturing; end that capture first");
    HR_TRY(begin_in_driver(stream->device, stream->native));
    hr_status status = driver->capture_identify(stream->native, id, &graph);
    if (status == HR_OK) return HR_OK;
    hr_message_save(&message);
    (void)end_in_driver(stream->device, stream->native, NULL);
    hr_message_restore(&message);
    return status;
}

static hr_status tell_watcher(hr_stream *stream, hr_capture *capture) {
    const hr_stream_watcher *watcher = stream->device->watcher;
    hr_status status = HR_OK;

    if (watcher) HR_ON_DEVICE(status, stream->device, watcher->in_capture(stream, capture));
    return status;
}

static void drop_unbegun(hr_device *device, hr_capture *capture) {
    hr_message message;
    hr_entry entry;

    hr_message_save(&message);
    if (hr_device_enter_to_free(device, &entry)) {
        (void)tell_of_end(capture);
        hr_device_leave(device, &entry);
    }
    hr_message_restore(&message);
    hr_attachments_release(capture->attachments);
    free(capture);
}

static hr_status open_capture(hr_stream *stream, bool is_private) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    if (this_threads) return hr_fail(HR_INVALID_ARGUMENT, "this thread is already capturing; end that capture first");
    if (hr_is_legacy_stream(stream->native)) {
        return hr_fail(HR_UNSUPPORTED, "the default stream cannot be captured; capture one from hr_stream_create(), "
                                       "and launch the graph on any stream");
    }
    hr_capture *capture = abandon_at_thread_end() ? calloc(1, sizeof *capture) : NULL;
    if (!capture) return hr_fail_memory("a capture");
    status = hr_footprint_create(capture, &capture->footprint);
    if (status == HR_OK) status = tell_watcher(stream, capture);
    if (status == HR_OK) HR_ON_DEVICE(status, stream->device, begin(stream, &capture->id));
    if (status != HR_OK) {
        drop_unbegun(stream->device, capture);
        return status;
    }
    capture->device = hr_device_retain(stream->device);
    capture->origin = stream->native;
    capture->is_private = is_private;
    hr_lock(hr_state_lock());
    capture->next = captures;
    this_threads = captures = capture;
    hr_unlock(hr_state_lock());
    return HR_OK;
}

hr_status hr_capture_begin(hr_stream *stream) { return open_capture(stream, false); }
hr_status hr_capture_begin_private(hr_stream *stream) { return open_capture(stream, true); }

static bool began_on(const hr_stream *stream) {
    return this_threads && this_threads->origin == stream->native &&
           this_threads->device->driver == stream->device->driver;
}

void hr_capture_abandon(hr_stream *stream) {
    if (stream && began_on(stream)) abandon(NULL);
}

hr_status hr_capture_end(hr_stream *stream, hr_graph **out) {
    void *native = NULL;
    hr_entry entry;

    if (out) *out = NULL;
    if (!stream) return hr_fail_null("stream");
    if (!began_on(stream)) {
        return hr_fail(
            HR_INVALID_ARGUMENT,
            "this thread began no capture on the stream; a capture ends on the thread and the stream where it began");
    }
    hr_status status = out ? tell_watcher(stream, this_threads) : hr_fail_null("out");
    if (status == HR_OK) status = hr_device_enter(this_threads->device, &entry);
    if (status != HR_OK) {
        abandon(NULL);
        return status;
    }
    hr_capture ended = forget();
    status = finish(&ended, &native);
    hr_device_leave(ended.device, &entry);
    if (status == HR_OK) {
        status = hr_graph_adopt(ended.device, native, ended.attachments, out);
    } else {
        hr_attachments_release(ended.attachments);
    }
    hr_device_release(ended.device);
    return status;
}
