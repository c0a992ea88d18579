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

static hr_status watch(hr_event *event, hr_status (*tick)(void *context), void *context) {
    const uint64_t start = hr_now_ns();

    for (uint64_t next_tick = start + TICK_NS;;) {
        bool done = false;

        HR_TRY(hr_event_query(event, &done));
        if (done) return HR_OK;

        uint64_t now = hr_now_ns();
        if (now >= next_tick) {
            HR_TRY(tick(context));
            next_tick = hr_now_ns() + TICK_NS;
        } else if (now - start > SPIN_NS) {
            nap_until(now + hr_min((now - start) / NAPS_PER_WAIT, LONGEST_NAP_NS));
        }
    }
}

hr_status hr_stream_await(hr_stream *stream, hr_status (*tick)(void *context), void *context) {
    hr_device *device = stream->device;
    hr_event *event = NULL;
    bool capturing = false;
    bool idle = false;
    hr_status status;

    if (!tick) return hr_stream_synchronize(stream);
    HR_ON_DEVICE(status, device, device->driver->stream_is_capturing(stream->native, &capturing));
    HR_TRY(status);
    if (capturing) return hr_stream_synchronize(stream); /* which refuses it */
    /* Even on an idle stream an event goes to the device and back, and a load waits after each allocation. */
    HR_ON_DEVICE(status, device, device->driver->stream_query(stream->native, &idle));
    if (status != HR_OK || idle) return status;

    HR_TRY(hr_event_create(device, &event));
    status = hr_event_record(event, stream);
    if (status == HR_OK) status = watch(event, tick, context);
    hr_event_destroy(event);
    return status;
}
