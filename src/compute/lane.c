/* The order in which streams use a lane. */
#include "compute/lane.h"

#include "base/error.h"

void hr_lane_lock(hr_lane *lane) {
    uint64_t thread = hr_lane_thread();

    if (atomic_load_explicit(&lane->holder, memory_order_relaxed) != thread) hr_lock(&lane->lock);
    atomic_store_explicit(&lane->holder, thread, memory_order_relaxed);
    lane->depth++;
}

void hr_lane_unlock(hr_lane *lane) {
    if (--lane->depth > 0) return;
    atomic_store_explicit(&lane->holder, 0, memory_order_relaxed);
    hr_unlock(&lane->lock);
}

/* If the mark fails the work is waited for, as nothing else would order it. */
static hr_status mark(hr_lane *lane, hr_stream *stream) {
    const hr_driver *driver = lane->device->driver;
    hr_status status = driver->event_record(lane->last_use, stream->native);

    if (status != HR_OK) (void)driver->stream_synchronize(stream->native);
    if (status == HR_OK) hr_stream_hold(&lane->marked_on, stream);
    lane->unmarked = NULL;
    return status;
}

hr_status hr_lane_catch_up(hr_lane *lane) {
    bool capturing = false;

    if (!lane->unmarked) return HR_OK;
    HR_TRY(lane->device->driver->stream_is_capturing(lane->unmarked->native, &capturing));
    return capturing ? HR_OK : mark(lane, lane->unmarked);
}

void hr_lane_relay(hr_lane *lane) {
    const hr_driver *driver = lane->device->driver;

    if ((lane->relay || driver->stream_create(&lane->relay) == HR_OK) &&
        driver->stream_wait(lane->relay, lane->last_use) == HR_OK)
        (void)driver->event_record(lane->last_use, lane->relay);
    hr_stream_hold(&lane->marked_on, NULL);
}

/* No other thread can name such a stream to mark it later, and its lane passes to another when the thread ends. */
static bool is_per_thread(const hr_stream *stream) { return (uintptr_t)stream->native == HR_PER_THREAD_STREAM; }

static hr_status attach(hr_lane *lane, hr_capture *capture) {
    HR_TRY(hr_capture_attach(capture, &hr_lane_attachment, lane));
    lane->in_our_capture = true;
    return HR_OK;
}

static hr_status follow_last_use(hr_lane *lane, const hr_stream *stream, const hr_capture_state *capture) {
    if (capture->ours) return attach(lane, capture->ours);
    if (capture->capturing || !(lane->must_wait || is_per_thread(stream))) return HR_OK;
    HR_TRY(lane->device->driver->stream_wait(stream->native, lane->last_use));
    lane->must_wait = false;
    return HR_OK;
}

/* A use in a capture needs no turn, as it only runs with its graph's launch. */
static hr_status lock_own(const hr_stream *stream, const hr_capture_state *capture, hr_lane **out) {
    for (;; hr_lane_drop(*out)) {
        HR_TRY(hr_lane_find(stream, true, out));
        if (capture->capturing) hr_lane_lock(*out);
        hr_status status = capture->capturing ? HR_OK : hr_lane_take_turn(*out);
        if (status != HR_OK) hr_lane_drop(*out);
        if (status != HR_OK || !(*out)->is_retired) return status;
        hr_lane_unlock(*out);
    }
}

static hr_status begin_locked(hr_lane *lane, const hr_stream *stream, const hr_capture_state *capture) {
    hr_status status = follow_last_use(lane, stream, capture);

    lane->is_parted = false;
    if (status == HR_OK) return HR_OK;
    hr_lane_unlock(lane);
    hr_lane_drop(lane);
    return status;
}

hr_status hr_lane_begin(const hr_stream *stream, const hr_capture_state *capture, hr_lane **out) {
    HR_TRY(lock_own(stream, capture, out));
    return begin_locked(*out, stream, capture);
}

hr_status hr_lane_begin_product(const hr_stream *stream, const hr_capture_state *capture, hr_lane **out) {
    *out = capture->ours ? hr_lane_borrow(stream, capture->ours) : NULL;
    if (!*out) return hr_lane_begin(stream, capture, out);
    hr_lane_lock(*out);
    return begin_locked(*out, stream, capture);
}

hr_status hr_lane_end(hr_lane *lane, hr_stream *stream, const hr_capture_state *capture, hr_status status) {
    hr_status marked = HR_OK;

    if (capture->capturing) {
        lane->in_unseen_graph |= !capture->ours && lane->holds == 0 && status == HR_OK;
    } else if (lane->sharers > 0 || is_per_thread(stream)) {
        marked = mark(lane, stream);
    } else {
        lane->unmarked = stream;
    }
    hr_lane_unlock(lane);
    hr_lane_drop(lane);
    return status == HR_OK ? marked : status;
}

hr_status hr_lane_begin_visit(hr_lane *lane, const hr_stream *stream) {
    hr_status status = lane->device->driver->stream_wait(stream->native, lane->last_use);

    if (status != HR_OK) hr_lane_unlock(lane);
    return status;
}

hr_status hr_lane_end_visit(hr_lane *lane, hr_stream *stream) {
    hr_status status = mark(lane, stream);

    lane->must_wait = true;
    hr_lane_unlock(lane);
    return status;
}

static void await_last_use(const hr_lane *lane) {
    hr_message message;
    hr_entry entry;

    if (!hr_device_enter_to_free(lane->device, &entry)) return;
    hr_message_save(&message);
    hr_outlast_event(lane->device, lane->last_use, lane->marked_on);
    hr_message_restore(&message);
    hr_device_leave(lane->device, &entry);
}

void hr_lane_collect(hr_lane *lane) {
    if (lane->sharers > 0 || lane->in_unseen_graph || !hr_workspace_set_has_spare(&lane->workspaces)) return;
    await_last_use(lane);
    hr_workspace_set_free_spare(&lane->workspaces);
}

void hr_lane_share(hr_lane *lane) {
    lane->references++;
    hr_lane_lock(lane);
    lane->sharers++;
    hr_lane_unlock(lane);
}

void hr_lane_unshare(hr_lane *lane) {
    if (lane->generation != hr_fork_generation()) return; /* a thread of the parent may have held the lock */
    hr_lane_lock(lane);
    lane->sharers--;
    hr_lane_collect(lane);
    hr_lane_unlock(lane);
    hr_lane_drop_if_idle(lane);
}

void hr_lane_lend(hr_lane *lane, hr_stream *stream) {
    bool is_default = is_per_thread(stream) || hr_is_legacy_stream(stream->native);

    lane->is_lent = true;
    if (!lane->lent_on || stream->owned) lane->lent_on = is_default ? &lane->legacy : stream;
}

static bool is_at_home(const hr_lane *lane, const hr_stream *visitor) {
    hr_lock(hr_state_lock());
    bool same = hr_lane_key_of(visitor) == lane->key;
    hr_unlock(hr_state_lock());
    return same;
}

/* The caller may queue BLAS calls of its own on the lane's stream at any time. So a graph that is launched elsewhere
 * follows all of that stream's work, and is followed by it, unless a hold tells us of those calls. A stream cannot be
 * touched while it captures, so the two ends of a capture, which have no `visitor`, make up for that. */
static bool may_meet_unseen_uses(const hr_lane *lane, const hr_stream *visitor) {
    return lane->is_lent && lane->holds == 0 && !(visitor && is_at_home(lane, visitor));
}

/* NULL if there is none, or it cannot be touched now. */
static hr_status find_unseen_user(const hr_lane *lane, const hr_stream *visitor, hr_stream **out) {
    bool capturing = false;

    *out = NULL;
    if (!lane->lent_on || !may_meet_unseen_uses(lane, visitor)) return HR_OK;
    HR_TRY(lane->device->driver->stream_is_capturing(lane->lent_on->native, &capturing));
    if (!capturing) *out = lane->lent_on;
    return HR_OK;
}

/* For a launch that found no unseen user. Any blocking stream's capture bars the default stream, so there the ends of
 * one of ours prove nothing. */
static hr_status refuse_unordered(const hr_lane *lane, const hr_stream *visitor) {
    if (!hr_workspace_set_has_loan(&lane->workspaces) || !may_meet_unseen_uses(lane, visitor)) return HR_OK;
    if (!lane->lent_on) {
        return hr_fail(HR_UNSUPPORTED,
                       "the graph could race your own BLAS calls on the stream that captured it, whose wrapper is "
                       "gone; keep the wrapper, or call hr_workspace_release() for your handles before you destroy it");
    }
    if (lane->in_our_capture && lane->lent_on != &lane->legacy) return HR_OK;
    return hr_fail(HR_UNSUPPORTED,
                   "the graph could race your own BLAS calls on the stream that captured it, which another capture now "
                   "bars; launch it when that has ended, or order those calls through hr_workspace_hold_create()");
}

static hr_status follow_unseen_uses(hr_lane *lane, const hr_stream *visitor) {
    hr_stream *user = NULL;

    HR_TRY(find_unseen_user(lane, visitor, &user));
    if (!user) return visitor ? refuse_unordered(lane, visitor) : HR_OK;
    HR_TRY(lane->device->driver->stream_wait(user->native, lane->last_use));
    HR_TRY(mark(lane, user));
    if (!visitor) hr_lane_relay(lane); /* HIP cannot wait for an event whose stream is capturing */
    return HR_OK;
}

static hr_status precede_unseen_uses(const hr_lane *lane, const hr_stream *visitor) {
    hr_stream *user = NULL;

    HR_TRY(find_unseen_user(lane, visitor, &user));
    return user ? lane->device->driver->stream_wait(user->native, lane->last_use) : HR_OK;
}

hr_status hr_lane_attach_lent(hr_lane *lane, hr_stream *stream, hr_capture *capture) {
    if (lane->lent_on && !lane->lent_on->owned) lane->lent_on = NULL;
    hr_lane_lend(lane, stream);
    if (lane->sharers > 0) HR_TRY(follow_unseen_uses(lane, NULL));
    return attach(lane, capture);
}

/* What was queued before the capture could not be marked during it. */
static hr_status after_capture(void *object) {
    hr_lane *lane = object;

    hr_lane_lock(lane);
    lane->in_our_capture = false;
    hr_status status = hr_lane_catch_up(lane);
    if (status == HR_OK) status = precede_unseen_uses(lane, NULL);
    hr_lane_unlock(lane);
    return status;
}

static hr_status before_launch(void *lane, hr_stream *stream) {
    if (!hr_lane_try_turn(lane)) return HR_TIMED_OUT;
    hr_status status = follow_unseen_uses(lane, stream);
    if (status == HR_OK) return hr_lane_begin_visit(lane, stream);
    hr_lane_unlock(lane);
    return status;
}

static hr_status after_launch(void *lane, hr_stream *stream) {
    hr_lane_lock(lane);
    hr_status status = hr_lane_end_visit(lane, stream);
    if (status == HR_OK) status = precede_unseen_uses(lane, stream);
    hr_lane_unlock(lane);
    return status;
}

static hr_status await(void *lane) { return hr_lane_await_turn(lane); }
static void retain(void *lane) { hr_lane_share(lane); }
static void release(void *lane) { hr_lane_unshare(lane); }

const hr_attachment_kind hr_lane_attachment = {.after_capture = after_capture,
                                               .before_launch = before_launch,
                                               .after_launch = after_launch,
                                               .await = await,
                                               .retain = retain,
                                               .release = release};
