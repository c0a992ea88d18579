/* Keeps work away from a slot that is not being submitted, whether it is launched directly or from a graph. */
#include "base/checked.h"
#include "base/error.h"
#include "feed/ring.h"

static hr_status check_graph(void *object, hr_stream *stream) {
    const hr_seat *seat = object;

    (void)stream;
    if (seat->state == HR_SEAT_SUBMITTING) return HR_OK;
    return hr_fail(HR_INVALID_ARGUMENT,
                   "the graph captured slot %zu of a ring, which is not being submitted; launch each slot's own graph "
                   "from the work of hr_ring_submit(), or use hr_ring_replay()",
                   seat->slot.index);
}

static void retain(void *seat) { ((hr_seat *)seat)->slot.ring->references++; }
static void release(void *seat) { hr_ring_drop(((hr_seat *)seat)->slot.ring); }

hr_status hr_ring_admit(hr_guarded_range *range, const hr_capture_state *capture, hr_span span) {
    static const hr_attachment_kind captured_slot = {
        .before_launch = check_graph, .retain = retain, .release = release};
    hr_ring *ring = (hr_ring *)range;
    size_t offset = (size_t)((const char *)span.address - range->start);
    size_t index = offset / ring->pitch;

    if (!hr_fits(offset % ring->pitch, span.size, ring->size)) {
        return hr_fail(HR_INVALID_ARGUMENT, "a span of %zu bytes leaves slot %zu of a ring", span.size, index);
    }
    if (capture->ours) return hr_capture_attach(capture->ours, &captured_slot, &ring->seats[index]);
    if (capture->capturing || ring->seats[index].state == HR_SEAT_SUBMITTING) return HR_OK;
    return hr_fail(
        HR_INVALID_ARGUMENT,
        "slot %zu of a ring is not being submitted; use it only in the work that you give to hr_ring_submit()", index);
}
