/* What becomes of a lane when its stream ends, so that memory does not grow with the number of streams there have been.
 */
#include "compute/lane.h"

/* Some callers wrap a stream for each call, and would pay for a new workspace each time if none were kept. */
enum { MOST_PARTED = 8 };

/* The vendor may give the stream's handle to a new one. The lane is locked. */
static void retire(hr_lane *lane) {
    hr_lock(hr_state_lock());
    lane->key = 0;
    lane->on_offer = lane->session && !lane->in_unseen_graph;
    hr_unlock(hr_state_lock());
    lane->is_retired = true;
    lane->lent_on = NULL;
    lane->is_parted = false;
    hr_workspace_set_release_all(&lane->workspaces);
    hr_lane_collect(lane);
}

static hr_lane *first_from(hr_lane *lane, unsigned generation) {
    while (lane && lane->generation != generation) lane = lane->next;
    return lane;
}

/* Under the state lock. */
#define FOR_EACH_LANE(lane, device, generation)                                                                        \
    for (hr_lane * (lane) = first_from(hr_lane_first(device), generation); lane;                                       \
         (lane) = first_from((lane)->next, generation))

hr_lane *hr_lane_borrow(const hr_stream *stream, const hr_capture *capture) {
    unsigned generation = hr_fork_generation();
    hr_lane *found = NULL, *unused = NULL;
    bool has_graphs = false;

    hr_lock(hr_state_lock());
    uintptr_t key = hr_lane_key_of(stream);
    FOR_EACH_LANE(lane, stream->device, generation) {
        has_graphs |= lane->key == key && lane->sharers > 0;
        if (lane->borrower == key) found = lane;
        /* What the capture has already may be in use on another of its branches. */
        if (lane->on_offer && !lane->borrower && lane->sharers > 0 && !hr_capture_has(capture, lane)) unused = lane;
    }
    if (!found && !has_graphs) found = unused;
    if (!key) found = NULL;
    if (found) {
        found->borrower = key;
        found->references++;
    }
    hr_unlock(hr_state_lock());
    return found;
}

/* Whether the stream had borrowed a lane. */
static bool give_back(const hr_stream *stream) {
    unsigned generation = hr_fork_generation();
    bool had = false;

    hr_lock(hr_state_lock());
    FOR_EACH_LANE(lane, stream->device, generation) {
        if (lane->borrower != (uintptr_t)stream->native) continue;
        lane->borrower = 0;
        had = true;
    }
    hr_unlock(hr_state_lock());
    return had;
}

static void retire_surplus(const hr_device *device) {
    unsigned generation = hr_fork_generation();
    hr_lane *oldest = NULL;
    size_t parted = 0;

    hr_lock(hr_state_lock());
    FOR_EACH_LANE(lane, device, generation) {
        if (lane->is_parted && ++parted > MOST_PARTED) oldest = lane;
    }
    if (oldest) oldest->references++;
    hr_unlock(hr_state_lock());
    if (!oldest) return;
    hr_lane_lock(oldest);
    if (oldest->is_parted) retire(oldest);
    hr_lane_unlock(oldest);
    hr_lane_drop_if_idle(oldest);
}

/* A wrapped stream may die unseen, unless it is a default one or in a capture. */
static bool may_end(const hr_stream *stream) {
    bool capturing = true;

    if (stream->owned) return true;
    return (uintptr_t)stream->native > HR_PER_THREAD_STREAM &&
           stream->device->driver->stream_is_capturing(stream->native, &capturing) == HR_OK && !capturing;
}

static bool is_known_to_caller(const hr_lane *lane) {
    return (lane->is_lent && hr_workspace_set_has_loan(&lane->workspaces)) || lane->holds > 0 || lane->in_unseen_graph;
}

/* A stream that takes over the handle of a wrapped one must wait for its work. */
static void part_from(hr_lane *lane, const hr_stream *stream, bool ending, bool borrowed) {
    bool needless = stream->owned || (ending && !is_known_to_caller(lane));

    if (lane->unmarked == stream || needless) {
        (void)hr_lane_catch_up(lane);
        lane->unmarked = NULL;
    }
    if (lane->lent_on == stream || needless) lane->lent_on = NULL;
    lane->must_wait = true;
    lane->is_parted = needless;
    if (stream->owned || (needless && (borrowed || lane->sharers > 0))) retire(lane);
}

void hr_lane_bequeath(const hr_stream *stream) {
    bool ending = may_end(stream);
    bool borrowed = ending && give_back(stream);
    hr_lane *lane = NULL;

    if (hr_lane_find(stream, false, &lane) != HR_OK || !lane) return;
    hr_lane_lock(lane);
    part_from(lane, stream, ending, borrowed);
    hr_lane_unlock(lane);
    hr_lane_drop_if_idle(lane);
    retire_surplus(stream->device);
}
