/* Workspaces for the caller's own handles and graphs. */
#include <stdlib.h>

#include "base/error.h"
#include "compute/lane.h"

struct hr_workspace_hold {
    hr_lane *lane; /* shared */
    /* Both are set under the lane's lock. */
    _Atomic uint64_t insider;        /* the thread that has entered, or 0 */
    _Atomic(hr_stream *) entered_on; /* held until it leaves */
    hr_workspace_hold *next;         /* among those that are entered */
};

static hr_workspace_hold *entered; /* guarded by the state lock */

static hr_status lend(hr_stream *stream, void *handle, hr_workspace_kind kind, bool binding, hr_span *out) {
    hr_device *device = stream->device;
    hr_capture_state capture;
    hr_lane *lane = NULL;

    HR_TRY(hr_capture_state_of(stream, &capture));
    HR_TRY(hr_lane_begin(stream, &capture, &lane));
    hr_status status = hr_workspace_set_claim(&lane->workspaces, device, handle, kind, true, out);
    if (status == HR_OK && binding) status = hr_blas_of(device->info.kind)->bind(handle, stream->native, *out);
    if (status == HR_OK) hr_lane_lend(lane, stream);
    return hr_lane_end(lane, stream, &capture, status);
}

size_t hr_workspace_size(const hr_device *device) { return device ? device->policy.workspace_size : 0; }

hr_status hr_workspace_get(hr_stream *stream, void *handle, hr_workspace_kind kind, hr_span *out) {
    hr_status status;

    if (out) *out = (hr_span){0};
    if (!stream || !out) return hr_fail_null(!stream ? "stream" : "out");
    if ((unsigned)kind > HR_WORKSPACE_BLAS)
        return hr_fail(HR_INVALID_ARGUMENT, "%d is no kind of workspace", (int)kind);
    HR_ON_DEVICE(status, stream->device, lend(stream, handle, kind, false, out));
    if (status != HR_OK) *out = (hr_span){0};
    return status;
}

hr_status hr_workspace_bind(hr_stream *stream, void *handle) {
    hr_span workspace;
    hr_status status;

    if (!stream || !handle) return hr_fail_null(!stream ? "stream" : "handle");
    HR_TRY(hr_blas_of(stream->device->info.kind)->find_classic());
    HR_ON_DEVICE(status, stream->device, lend(stream, handle, HR_WORKSPACE_BLAS, true, &workspace));
    return status;
}

static hr_status refuse_capturing(const hr_stream *stream, const char *advice) {
    hr_capture_state capture;

    HR_TRY(hr_capture_state_of(stream, &capture));
    return capture.capturing ? hr_fail(HR_UNSUPPORTED, "the stream is capturing; %s", advice) : HR_OK;
}

/* The lock is held through the wait, so that no other thread queues a use behind it. */
static hr_status release(const hr_stream *stream, const void *handle) {
    hr_lane *lane = NULL;

    HR_TRY(refuse_capturing(stream, "release its workspace after the capture has ended"));
    HR_TRY(hr_lane_find(stream, false, &lane));
    if (!lane) return HR_OK;
    hr_lane_lock(lane);
    hr_status status = stream->device->driver->stream_synchronize(stream->native);
    if (status == HR_OK) {
        lane->unmarked = NULL;
        hr_workspace_set_release(&lane->workspaces, handle);
        hr_lane_collect(lane);
    }
    hr_lane_unlock(lane);
    hr_lane_drop_if_idle(lane);
    return status;
}

hr_status hr_workspace_release(hr_stream *stream, void *handle) {
    hr_status status;

    if (!stream) return hr_fail_null("stream");
    HR_ON_DEVICE(status, stream->device, release(stream, handle));
    return status;
}

/* Whatever is queued so far counts as a use, since the caller's own calls may be among it. */
static hr_status start_holding(hr_stream *stream, hr_workspace_hold *hold) {
    const hr_capture_state not_capturing = {0};
    hr_lane *lane = NULL;

    HR_TRY(refuse_capturing(stream, "take the hold before the capture begins"));
    HR_TRY(hr_lane_begin(stream, &not_capturing, &lane));
    hr_lane_share(lane);
    lane->holds++;
    hold->lane = lane;
    return hr_lane_end(lane, stream, &not_capturing, HR_OK);
}

hr_status hr_workspace_hold_create(hr_stream *stream, hr_workspace_hold **out) {
    hr_status status;

    if (out) *out = NULL;
    if (!stream || !out) return hr_fail_null(!stream ? "stream" : "out");
    hr_workspace_hold *hold = calloc(1, sizeof *hold);
    if (!hold) return hr_fail_memory("a hold");
    HR_ON_DEVICE(status, stream->device, start_holding(stream, hold));
    if (status == HR_OK) {
        *out = hold;
    } else {
        hr_workspace_hold_destroy(hold);
    }
    return status;
}

static hr_status check_visitor(const hr_workspace_hold *hold, const hr_stream *stream) {
    HR_TRY(hr_stream_check_device(stream, hold->lane->device));
    return refuse_capturing(stream, "enter and leave round the graph's launch, not round its capture");
}

static hr_status mark_last_use(const hr_workspace_hold *hold, hr_stream *stream) {
    if (!stream) return hr_fail_null("stream");
    HR_TRY(check_visitor(hold, stream));
    hr_lane_lock(hold->lane);
    return hr_lane_end_visit(hold->lane, stream);
}

static void unlist(const hr_workspace_hold *hold) {
    hr_workspace_hold **link = &entered;

    hr_lock(hr_state_lock());
    while (*link && *link != hold) link = &(*link)->next;
    if (*link) *link = hold->next;
    hr_unlock(hr_state_lock());
}

static hr_status leave(hr_workspace_hold *hold, hr_stream *stream) {
    hr_status status;

    HR_ON_DEVICE(status, hold->lane->device, mark_last_use(hold, stream));
    hr_lane_lock(hold->lane);
    unlist(hold);
    hold->insider = 0;
    hr_stream_hold(&hold->entered_on, NULL);
    hr_lane_step_out(hold->lane);
    hr_lane_unlock(hold->lane);
    return status;
}

void hr_workspace_hold_destroy(hr_workspace_hold *hold) {
    hr_message message;

    if (hold && hold->lane && hold->lane->generation == hr_fork_generation()) {
        hr_lane_lock(hold->lane);
        hr_message_save(&message);
        if (hold->insider) (void)leave(hold, hold->entered_on);
        hr_message_restore(&message);
        hold->lane->holds--;
        hr_lane_unlock(hold->lane);
        hr_lane_unshare(hold->lane);
    }
    unlist(hold); /* in a forked child, one of the parent's may still be listed */
    free(hold);
}

/* Under the state lock. With a `lane`, only its holds count. */
static hr_workspace_hold *find_entered(uint64_t thread, const hr_lane *lane) {
    hr_workspace_hold *hold = entered;

    while (hold &&
           (hold->insider != thread || (lane && hold->lane != lane) || hold->lane->generation != hr_fork_generation()))
        hold = hold->next;
    return hold;
}

/* Another thread may be destroying the hold, so it is sought again once its lane is locked. */
static void leave_all(void *thread) {
    for (;;) {
        hr_lock(hr_state_lock());
        hr_workspace_hold *hold = find_entered((uintptr_t)thread, NULL);
        hr_lane *lane = hold ? hold->lane : NULL;
        if (lane) lane->references++;
        hr_unlock(hr_state_lock());
        if (!lane) return;

        hr_lane_lock(lane);
        hr_lock(hr_state_lock());
        hold = find_entered((uintptr_t)thread, lane);
        hr_unlock(hr_state_lock());
        if (hold) (void)leave(hold, hold->entered_on);
        hr_lane_unlock(lane);
        hr_lane_drop(lane);
    }
}

/* The other threads would wait for ever. */
static hr_status leave_at_thread_end(void) {
    static hr_thread_key key;
    static bool has_key;

    hr_lock(hr_state_lock());
    if (!has_key) has_key = hr_thread_key_create(&key, leave_all);
    bool set = has_key && hr_thread_key_set(key, (void *)(uintptr_t)hr_lane_thread()); /* NOLINT(*-no-int-to-ptr) */
    hr_unlock(hr_state_lock());
    return set ? HR_OK : hr_fail_memory("a hold");
}

static bool is_inside(const hr_workspace_hold *hold) { return hold->insider == hr_lane_thread(); }

static hr_status enter(hr_workspace_hold *hold, hr_stream *stream) {
    HR_TRY(check_visitor(hold, stream));
    HR_TRY(leave_at_thread_end());
    HR_TRY(hr_lane_take_turn(hold->lane));
    HR_TRY(hr_lane_begin_visit(hold->lane, stream));
    hold->insider = hr_lane_thread();
    hr_stream_hold(&hold->entered_on, stream);
    hr_lock(hr_state_lock());
    hold->next = entered;
    entered = hold;
    hr_unlock(hr_state_lock());
    hr_lane_step_in(hold->lane);
    hr_lane_unlock(hold->lane);
    return HR_OK;
}

hr_status hr_workspace_enter(hr_workspace_hold *hold, hr_stream *stream) {
    hr_status status;

    if (!hold || !stream) return hr_fail_null(!hold ? "hold" : "stream");
    if (is_inside(hold)) return hr_fail(HR_INVALID_ARGUMENT, "this thread has entered the hold already");
    HR_ON_DEVICE(status, hold->lane->device, enter(hold, stream));
    return status;
}

hr_status hr_workspace_leave(hr_workspace_hold *hold, hr_stream *stream) {
    if (!hold) return hr_fail_null("hold");
    if (!is_inside(hold)) return hr_fail(HR_INVALID_ARGUMENT, "this thread has not entered the hold");
    return leave(hold, stream);
}
