#include "device/await.h"

#include "base/checked.h"
#include "base/error.h"

/* No driver waits with a timeout, so this polls: without a pause at first, and then with naps that are a small part
 * of the time waited. */
enum { SPIN_NS = 500000, NAPS_PER_WAIT = 32, LONGEST_NAP_NS = 1000000, TICK_NS = 50000000 };

static void nap_until(uint64_t deadline_ns) {
    hr_condition never;
    hr_mutex lock;

    hr_mutex_init(&lock);
    hr_condition_init(&never);
    hr_lock(&lock);
    hr_wait_until(&never, &lock, deadline_ns);
    hr_unlock(&lock);
    hr_condition_destroy(&never);
    hr_mutex_destroy(&lock);
}

void hr_pause_polling(uint64_t start_ns) {
    uint64_t now = hr_now_ns();

    if (now - start_ns > SPIN_NS) nap_until(now + hr_min((now - start_ns) / NAPS_PER_WAIT, LONGEST_NAP_NS));
}

static hr_status watch(hr_event *event, hr_status (*tick)(void *context), void *context) {
    const uint64_t start = hr_now_ns();

    for (uint64_t next_tick = start + TICK_NS;; hr_pause_polling(start)) {
        bool done = false;

        HR_TRY(hr_event_query(event, &done));
        if (done) return HR_OK;
        if (hr_now_ns() < next_tick) continue;
        HR_TRY(tick(context));
        next_tick = hr_now_ns() + TICK_NS;
    }
}

/* Freeing memory waits for the device, and a relaxed thread may free during any capture. */
hr_status hr_device_drain(const hr_device *device) {
    void *byte = NULL;

    hr_status status = device->driver->allocate(1, false, &byte);
    if (status != HR_OK) return hr_fail(status, "cannot wait for %s in a capture: %s", device->name, hr_last_error());
    device->driver->free(byte, 1);
    return HR_OK;
}

hr_status hr_default_stream_is_barred(const hr_device *device, bool *barred) {
    return device->driver->stream_is_capturing(NULL, barred);
}

hr_status hr_default_stream_finish(const hr_device *device) {
    bool barred = false;
    hr_status asked = hr_default_stream_is_barred(device, &barred);

    /* If nothing else serves, a wait that spoils a capture is better than work that outlives its memory. */
    if (!barred || hr_device_drain(device) != HR_OK) HR_TRY(device->driver->stream_synchronize(NULL));
    return asked;
}

/* Only work on the legacy stream is promised to follow the other streams, so a wait for the stream would not do. */
static hr_status mark_default_stream(const hr_device *device, void *event) {
    bool barred = false;

    HR_TRY(hr_default_stream_is_barred(device, &barred));
    return barred ? hr_device_drain(device) : device->driver->event_record(event, NULL);
}

static hr_status is_idle(const hr_stream *stream, bool whole_turn, bool *idle) {
    const hr_driver *driver = stream->device->driver;
    bool capturing = false;

    HR_TRY(driver->stream_is_capturing(stream->native, &capturing));
    if (capturing) return hr_fail(HR_UNSUPPORTED, "cannot wait for a stream during a capture; end the capture first");
    /* Even on an idle stream an event goes to the device and back, and a load marks it after each allocation. */
    return whole_turn && !stream->owned ? HR_OK : driver->stream_query(stream->native, idle);
}

hr_status hr_stream_mark(hr_device *device, hr_stream *stream, bool whole_turn, hr_event **out) {
    bool idle = !stream && device->policy.traits.host_addressable;
    hr_status status = HR_OK;

    *out = NULL;
    if (stream) HR_ON_DEVICE(status, device, is_idle(stream, whole_turn, &idle));
    if (status != HR_OK || idle) return status;

    HR_TRY(hr_event_create(device, out));
    if (stream) status = hr_event_record(*out, stream);
    if (!stream) HR_ON_DEVICE(status, device, mark_default_stream(device, hr_event_native(*out)));
    if (status == HR_OK) return HR_OK;
    hr_event_destroy(*out);
    *out = NULL;
    return status;
}

static hr_status await(hr_device *device, hr_stream *stream, hr_status (*tick)(void *context), void *context) {
    hr_event *event = NULL;

    HR_TRY(hr_stream_mark(device, stream, true, &event));
    if (!event) return HR_OK;
    hr_status status = tick ? watch(event, tick, context) : hr_event_synchronize(event);
    hr_event_destroy(event);
    return status;
}

hr_status hr_stream_await_turn(hr_stream *stream, hr_status (*tick)(void *context), void *context) {
    return !tick && stream->owned ? hr_stream_synchronize(stream) : await(stream->device, stream, tick, context);
}

hr_status hr_default_stream_await(hr_device *device, hr_status (*tick)(void *context), void *context) {
    return await(device, NULL, tick, context);
}
