/* Submitting slots with their work: the copies on either side of it, and the events that tell when it has ended. */
#include "base/error.h"
#include "feed/ring.h"
#include "headrace/graph.h"

typedef struct submission {
    hr_stream *stream;
    size_t count;
    hr_seat *seats[HR_MOST_SUBMITTED];
    hr_ring_slot slots[HR_MOST_SUBMITTED];
} submission;

static hr_status open_seat(const hr_ring_slot *slot, hr_seat **seat) {
    HR_TRY(hr_seat_find(slot, seat));
    if ((*seat)->state == HR_SEAT_RECEIVED) {
        return hr_fail(HR_INVALID_ARGUMENT, "slot %zu holds a result; release it and acquire another", slot->index);
    }
    if (slot->size > slot->ring->size) {
        return hr_fail(HR_INVALID_ARGUMENT, "%zu bytes do not fit in a slot of %zu", slot->size, slot->ring->size);
    }
    (*seat)->slot.size = slot->size;
    (*seat)->slot.tag = slot->tag;
    hr_seat_move(*seat, HR_SEAT_SUBMITTING);
    return HR_OK;
}

static hr_status add_slot(submission *step, const hr_ring_slot *slot) {
    if (!slot->ring) return hr_fail_null("a slot's ring");
    HR_TRY(hr_stream_check_device(step->stream, slot->ring->device));

    hr_lock(&slot->ring->lock);
    hr_status status = open_seat(slot, &step->seats[step->count]);
    if (status == HR_OK) step->slots[step->count] = step->seats[step->count]->slot;
    hr_unlock(&slot->ring->lock);
    step->count += status == HR_OK;
    return status;
}

static void move_seats(const submission *step, hr_seat_state inputs, hr_seat_state results) {
    for (size_t i = 0; i < step->count; i++) {
        hr_ring *ring = step->slots[i].ring;

        hr_stream_hold(&step->seats[i]->stream, step->stream);
        hr_lock(&ring->lock);
        hr_seat_move(step->seats[i], ring->direction == HR_UPLOAD ? inputs : results);
        hr_unlock(&ring->lock);
    }
}

/* Makes later work on `to` wait for what is queued on `from`. */
static hr_status hand_over(const hr_seat *seat, const hr_stream *from, const hr_stream *to) {
    const hr_driver *driver = from->device->driver;

    HR_TRY(driver->event_record(seat->handover, from->native));
    return driver->stream_wait(to->native, seat->handover);
}

/* The slot's last work has ended, so its copy waits for nothing and overlaps the steps before it. */
static hr_status upload_inputs(const submission *step) {
    for (size_t i = 0; i < step->count; i++) {
        const hr_ring_slot *slot = &step->slots[i];
        const hr_ring *ring = slot->ring;

        if (!ring->side || ring->direction != HR_UPLOAD) continue;
        HR_TRY(hr_upload_async(slot->span, slot->host, slot->size, ring->side));
        HR_TRY(hand_over(step->seats[i], ring->side, step->stream));
    }
    return HR_OK;
}

static hr_status mark_ends(const submission *step) {
    for (size_t i = 0; i < step->count; i++) {
        const hr_ring_slot *slot = &step->slots[i];
        const hr_ring *ring = slot->ring;
        const hr_stream *last = step->stream;

        if (hr_ring_finishes_aside(ring)) {
            last = ring->side;
            HR_TRY(hand_over(step->seats[i], step->stream, last));
            HR_TRY(hr_download_async(slot->host, slot->span, slot->size, ring->side));
        }
        HR_TRY(last->device->driver->event_record(step->seats[i]->finished, last->native));
    }
    return HR_OK;
}

/* Where events have failed, only a full wait shows that nothing uses the slots any more. */
static void give_up(const submission *step) {
    hr_message message;

    hr_message_save(&message);
    bool quiet = hr_stream_synchronize(step->stream) == HR_OK;
    for (size_t i = 0; i < step->count; i++) {
        hr_stream *side = step->slots[i].ring->side;

        if (side && hr_stream_synchronize(side) != HR_OK) quiet = false;
    }
    hr_message_restore(&message);
    move_seats(step, quiet ? HR_SEAT_IDLE : HR_SEAT_LOST, quiet ? HR_SEAT_IDLE : HR_SEAT_LOST);
}

/* For a driver that fails before any slot has been taken from the caller. */
static void release_all(const hr_ring_slot *slots, size_t count) {
    hr_message message;

    hr_message_save(&message);
    for (size_t i = 0; i < count; i++) (void)hr_ring_release(slots[i]);
    hr_message_restore(&message);
}

static hr_status refuse_capture(const hr_stream *stream, const char *why) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    return capture.capturing ? hr_fail(HR_UNSUPPORTED, "%s", why) : HR_OK;
}

static hr_status before_work(submission *step, const hr_ring_slot *slots, size_t count) {
    hr_status status = refuse_capture(
        step->stream, "a submission cannot be captured; capture inside its work, or use hr_ring_replay()");

    for (size_t i = 0; i < count && status == HR_OK; i++) status = add_slot(step, &slots[i]);
    if (status != HR_OK) {
        move_seats(step, HR_SEAT_ACQUIRED, HR_SEAT_ACQUIRED);
        return status;
    }
    status = upload_inputs(step);
    if (status != HR_OK) give_up(step);
    return status;
}

static hr_status after_work(const submission *step) {
    HR_TRY(refuse_capture(
        step->stream,
        "the submitted work left its stream capturing; end the capture and launch the graph before it returns"));
    return mark_ends(step);
}

hr_status hr_ring_submit(const hr_ring_slot *slots, size_t count, hr_stream *stream, hr_work work, void *user) {
    submission step = {.stream = stream};
    hr_status status;

    if (!slots || !stream || !work) return hr_fail_null(!slots ? "slots" : !stream ? "stream" : "work");
    if (count == 0 || count > HR_MOST_SUBMITTED) {
        return hr_fail(HR_INVALID_ARGUMENT, "a submission has 1 to %d slots, not %zu", HR_MOST_SUBMITTED, count);
    }
    HR_TRY(hr_capture_forbid("a submission", "capture inside its work, or use hr_ring_replay()"));
    HR_ON_DEVICE(status, stream->device, before_work(&step, slots, count));
    if (step.count == 0 && (status == HR_DRIVER_ERROR || status == HR_OUT_OF_MEMORY)) release_all(slots, count);
    HR_TRY(status);

    hr_status worked = work(user, stream, step.slots);
    if (worked != HR_OK) hr_capture_abandon(stream);
    HR_ON_DEVICE(status, stream->device, after_work(&step));
    if (status != HR_OK) {
        hr_capture_abandon(stream);
        give_up(&step);
        return status;
    }
    /* Work that failed may have queued some of itself. */
    move_seats(&step, HR_SEAT_RUNNING, worked == HR_OK ? HR_SEAT_PENDING : HR_SEAT_RUNNING);
    return worked;
}
