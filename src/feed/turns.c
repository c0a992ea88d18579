/* Handing slots out and taking them back. */
#include "base/checked.h"
#include "base/error.h"
#include "feed/ring.h"

/* No driver waits for an event with a timeout, or for the first of several. So such a wait polls: without a pause
 * at first, and then with naps. */
static const uint64_t spin_ns = 100000;
static const uint64_t nap_ns = 50000;

static hr_seat **queue_of(hr_ring *ring, hr_seat_state state) {
    if (state == HR_SEAT_IDLE) return &ring->idle;
    if (state == HR_SEAT_RUNNING) return &ring->running;
    return state == HR_SEAT_PENDING ? &ring->pending : NULL;
}

void hr_seat_move(hr_seat *seat, hr_seat_state state) {
    hr_ring *ring = seat->slot.ring;
    hr_seat **link = queue_of(ring, seat->state);

    while (link && *link && *link != seat) link = &(*link)->next;
    if (link && *link) *link = seat->next;
    seat->next = NULL;
    seat->state = state;

    link = queue_of(ring, state);
    if (!link) return;
    while (*link) link = &(*link)->next;
    *link = seat;
    hr_wake_all(&ring->changed);
}

hr_status hr_seat_find(const hr_ring_slot *slot, hr_seat **out) {
    hr_ring *ring = slot->ring;
    hr_seat *seat = slot->index < ring->count ? &ring->seats[slot->index] : NULL;

    if (!seat || seat->slot.turn != slot->turn ||
        (seat->state != HR_SEAT_ACQUIRED && seat->state != HR_SEAT_RECEIVED)) {
        return hr_fail(HR_INVALID_ARGUMENT, "slot %zu has already been submitted or released; acquire another",
                       slot->index);
    }
    *out = seat;
    return HR_OK;
}

/* What one look at the ring found. */
typedef struct sighting {
    hr_seat *seat;
    bool unfinished; /* its work must still be waited for */
} sighting;

static hr_status check_wait(const hr_ring *ring, const hr_seat *seat) {
    return hr_ring_finishes_aside(ring) ? HR_OK : hr_stream_check_event_wait(seat->stream);
}

/* Later work on the oldest seat's stream is passed over, which keeps the slots in their order. */
static hr_status poll_queue(const hr_ring *ring, hr_seat *oldest, bool any, hr_seat **found) {
    for (hr_seat *seat = oldest; seat && !*found; seat = any ? seat->next : NULL) {
        bool done = false;

        if (seat != oldest && seat->stream == oldest->stream) continue;
        HR_TRY(check_wait(ring, seat));
        HR_TRY(ring->device->driver->event_query(seat->finished, &done));
        if (done) *found = seat;
    }
    return HR_OK;
}

static bool on_one_stream(const hr_seat *oldest) {
    const hr_seat *seat = oldest;

    while (seat && seat->stream == oldest->stream) seat = seat->next;
    return !seat;
}

static bool has_lost_seat(const hr_ring *ring) {
    size_t i = 0;

    while (i < ring->count && ring->seats[i].state != HR_SEAT_LOST) i++;
    return i < ring->count;
}

static hr_status look(hr_ring *ring, bool for_result, bool forever, sighting *out) {
    hr_seat *oldest = for_result ? ring->pending : ring->running;

    *out = (sighting){.seat = for_result ? NULL : ring->idle};
    if (out->seat) return HR_OK;
    if (forever && !oldest) {
        if (for_result) return hr_fail(HR_INVALID_ARGUMENT, "no result can come, as no slot of the ring is submitted");
        if (has_lost_seat(ring)) {
            return hr_fail(HR_DRIVER_ERROR, "the ring has lost slots, as the driver failed while they were submitted; "
                                            "destroy it and create another");
        }
        return hr_fail(HR_INVALID_ARGUMENT, "none of the ring's %zu slots would ever come free; first %s", ring->count,
                       ring->pending ? "receive a result and release it" : "submit or release one");
    }
    if (!forever || !(for_result || on_one_stream(oldest))) return poll_queue(ring, oldest, !for_result, &out->seat);
    HR_TRY(check_wait(ring, oldest));
    *out = (sighting){.seat = oldest, .unfinished = true};
    return HR_OK;
}

/* With the lock held, which it lets go between looks. */
static hr_status watch(hr_ring *ring, bool for_result, uint64_t timeout, sighting *out) {
    for (uint64_t start = 0;;) {
        HR_TRY(look(ring, for_result, timeout == HR_FOREVER, out));
        if (out->seat) return HR_OK;

        uint64_t now = hr_now_ns();
        if (start == 0) start = now;
        uint64_t waited = now - start;
        if (waited >= timeout)
            return hr_fail(HR_TIMED_OUT, "no %s in time", for_result ? "result came" : "slot came free");
        if (waited < spin_ns) {
            hr_unlock(&ring->lock);
            hr_lock(&ring->lock);
        } else {
            hr_wait_until(&ring->changed, &ring->lock, now + hr_min(nap_ns, timeout - waited));
        }
    }
}

static hr_status complete(const hr_ring *ring, const sighting *found, const hr_ring_slot *slot, bool for_result) {
    hr_copy_options options = {.struct_size = sizeof options, .stream = ring->side};

    if (found->unfinished) HR_TRY(ring->device->driver->event_synchronize(found->seat->finished));
    return for_result && hr_ring_downloads_late(ring) ? hr_download_with(slot->host, slot->span, slot->size, &options)
                                                      : HR_OK;
}

static hr_ring_slot start_turn(hr_seat *seat, bool for_result) {
    hr_seat_move(seat, for_result ? HR_SEAT_RECEIVED : HR_SEAT_ACQUIRED);
    seat->slot.turn++;
    if (!for_result) {
        seat->slot.size = seat->slot.span.size;
        seat->slot.tag = 0;
    }
    return seat->slot;
}

/* It is the oldest still, so the next receive gets it and skips no step. */
static void put_back_result(hr_seat *seat) {
    hr_ring *ring = seat->slot.ring;

    seat->state = HR_SEAT_PENDING;
    seat->next = ring->pending;
    ring->pending = seat;
    hr_wake_all(&ring->changed);
}

static hr_status take(hr_ring *ring, bool for_result, uint64_t timeout, hr_ring_slot *out) {
    hr_ring_slot slot = {0};
    sighting found;

    hr_lock(&ring->lock);
    hr_status status = watch(ring, for_result, timeout, &found);
    if (status == HR_OK) slot = start_turn(found.seat, for_result);
    hr_unlock(&ring->lock);
    HR_TRY(status);

    status = complete(ring, &found, &slot, for_result);
    if (status == HR_OK) {
        *out = slot;
        return HR_OK;
    }
    hr_lock(&ring->lock);
    if (for_result) {
        put_back_result(found.seat);
    } else {
        hr_seat_move(found.seat, HR_SEAT_RUNNING);
    }
    hr_unlock(&ring->lock);
    return status;
}

hr_status hr_ring_acquire(hr_ring *ring, uint64_t timeout, hr_ring_slot *out) {
    hr_status status;

    if (out) *out = (hr_ring_slot){0};
    if (!ring || !out) return hr_fail_null(!ring ? "ring" : "out");
    HR_ON_DEVICE(status, ring->device, take(ring, false, timeout, out));
    return status;
}

hr_status hr_ring_receive(hr_ring *ring, uint64_t timeout, hr_ring_slot *out) {
    hr_status status;

    if (out) *out = (hr_ring_slot){0};
    if (!ring || !out) return hr_fail_null(!ring ? "ring" : "out");
    if (ring->direction != HR_DOWNLOAD) {
        return hr_fail(HR_INVALID_ARGUMENT, "an input ring has no results; use hr_result_ring_create()");
    }
    HR_ON_DEVICE(status, ring->device, take(ring, true, timeout, out));
    return status;
}

hr_status hr_ring_release(hr_ring_slot slot) {
    hr_seat *seat = NULL;

    if (!slot.ring) return hr_fail_null("the slot's ring");
    hr_lock(&slot.ring->lock);
    hr_status status = hr_seat_find(&slot, &seat);
    if (status == HR_OK) hr_seat_move(seat, HR_SEAT_IDLE);
    hr_unlock(&slot.ring->lock);
    return status;
}
