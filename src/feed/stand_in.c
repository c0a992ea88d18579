/* A device has one stand-in, as each stream on which a matmul is captured costs a workspace. */
#include "feed/stand_in.h"

#include <stdlib.h>

#include "base/error.h"
#include "compute/lane.h"

typedef struct hr_stand_in {
    hr_close_hook hook;
    hr_stream *stream; /* owned */
} hr_stand_in;

static void destroy(hr_stand_in *stand_in) {
    hr_stream_destroy(stand_in->stream);
    free(stand_in);
}

static void close_stand_in(hr_device *device) { destroy(atomic_exchange(&device->stand_in, NULL)); }

/* Of threads that race, the first one's serves them all. */
static hr_status create(hr_device *device) {
    hr_stand_in *made = calloc(1, sizeof *made);

    if (!made) return hr_fail_memory("a stream");
    hr_status status = hr_stream_create(device, &made->stream);
    hr_lock(hr_state_lock());
    bool kept = status == HR_OK && !device->stand_in;
    if (kept) {
        made->hook = (hr_close_hook){.next = device->hooks, .run = close_stand_in};
        device->hooks = &made->hook;
        device->stand_in = made;
    }
    hr_unlock(hr_state_lock());
    if (!kept) destroy(made);
    return status;
}

static hr_status has_session(const hr_stream *stream, bool *out) {
    hr_lane *lane = NULL;

    HR_TRY(hr_lane_find(stream, false, &lane));
    if (!lane) return HR_OK;
    hr_lane_lock(lane);
    *out = lane->session != NULL;
    hr_lane_unlock(lane);
    hr_lane_drop(lane);
    return HR_OK;
}

/* The caller cannot name the stand-in to prepare it. A failure is left to the matmul, as the work may have none. */
static void prepare_like(hr_stream *stand_in, const hr_stream *stream) {
    bool prepared = false;
    hr_message message;
    hr_status status;

    hr_message_save(&message);
    HR_ON_DEVICE(status, stream->device, has_session(stream, &prepared));
    if (status == HR_OK && prepared) (void)hr_matmul_prepare(stand_in);
    hr_message_restore(&message);
}

hr_status hr_stream_to_capture(hr_stream *stream, hr_stream **out) {
    hr_device *device = stream->device;

    *out = stream;
    if (!hr_is_legacy_stream(stream->native)) return HR_OK;
    if (!device->stand_in) HR_TRY(create(device));
    *out = atomic_load(&device->stand_in)->stream;
    if (hr_blas_of(device->info.kind)->objection_to_captures) prepare_like(*out, stream);
    return HR_OK;
}
