/* A device's lanes: finding a stream's, and ending it with the stream or the device. */
#include <stdlib.h>

#include "base/error.h"
#include "compute/lane.h"

typedef struct hr_session {
    struct hr_session *next;
    void *native;
} hr_session;

/* Guarded by the state lock. */
typedef struct hr_lanes {
    hr_stream_watcher watcher; /* first, so that the device's pointer to it is one to the table */
    hr_close_hook hook;
    hr_lane *first;   /* a reference to each */
    hr_session *idle; /* closing one waits for the whole device, so it is kept for the next stream */
} hr_lanes;

static hr_lanes *table_of(const hr_device *device) { return (hr_lanes *)device->watcher; }

hr_lane *hr_lane_first(const hr_device *device) { return table_of(device) ? table_of(device)->first : NULL; }

/* ---- Keys ---- */

/* Its address stands for a thread's own stream. A later thread gets it again, and so the workspace too. */
typedef struct seat {
    struct seat *next;
    bool taken;
} seat;

static _Thread_local seat *this_seat;

static void leave_seat(void *taken) {
    hr_lock(hr_state_lock());
    ((seat *)taken)->taken = false;
    hr_unlock(hr_state_lock());
    this_seat = NULL;
}

/* Under the state lock. */
static seat *take_seat(void) {
    static seat *seats;
    static hr_thread_key key;
    static bool has_key;
    seat **link = &seats;

    while (*link && (*link)->taken) link = &(*link)->next;
    if (!*link) *link = calloc(1, sizeof **link);
    if (!has_key) has_key = hr_thread_key_create(&key, leave_seat);
    if (!*link || !has_key || !hr_thread_key_set(key, *link)) return NULL;
    (*link)->taken = true;
    return *link;
}

uintptr_t hr_lane_key_of(const hr_stream *stream) {
    if (hr_is_legacy_stream(stream->native)) return HR_LEGACY_STREAM;
    if ((uintptr_t)stream->native != HR_PER_THREAD_STREAM) return (uintptr_t)stream->native;
    if (!this_seat) this_seat = take_seat();
    return (uintptr_t)this_seat;
}

/* ---- Sessions ---- */

static hr_status open_session(hr_device *device, const hr_capture_state *capture, void **native) {
    const hr_blas *blas = hr_blas_of(device->info.kind);

    if (!blas->objection_to_captures) return blas->open(native);
    if (capture->capturing || !hr_captures_pause(device))
        return hr_fail(HR_UNSUPPORTED, "%s", blas->objection_to_captures);
    hr_status status = blas->open(native);
    hr_captures_resume(device);
    return status;
}

static hr_status take_session(hr_device *device, const hr_capture_state *capture, hr_session **out) {
    hr_lanes *table = table_of(device);

    hr_lock(hr_state_lock());
    *out = table->idle;
    if (*out) table->idle = (*out)->next;
    hr_unlock(hr_state_lock());
    if (*out) return HR_OK;

    hr_session *session = calloc(1, sizeof *session);
    if (!session) return hr_fail_memory("a BLAS handle");
    hr_status status = open_session(device, capture, &session->native);
    if (status == HR_OK) {
        *out = session;
    } else {
        free(session);
    }
    return status;
}

hr_status hr_lane_session(hr_lane *lane, const hr_capture_state *capture, void **out) {
    if (!lane->session) HR_TRY(take_session(lane->device, capture, &lane->session));
    *out = lane->session->native;
    return HR_OK;
}

static void give_up_session(hr_device *device, hr_session *session) {
    hr_lock(hr_state_lock());
    hr_lanes *table = table_of(device);
    if (table) {
        session->next = table->idle;
        table->idle = session;
    }
    hr_unlock(hr_state_lock());
    if (table) return;
    hr_blas_of(device->info.kind)->close(session->native);
    free(session);
}

/* ---- Ends ---- */

void hr_lane_drop(hr_lane *lane) {
    hr_device *device = lane->device;
    hr_message message;
    hr_entry entry;

    if (--lane->references > 0 || !hr_device_enter_to_free(device, &entry)) return;
    hr_message_save(&message);
    hr_outlast_event(device, lane->last_use, lane->marked_on);
    device->driver->event_destroy(lane->last_use);
    hr_stream_hold(&lane->marked_on, NULL);
    if (lane->relay) device->driver->stream_destroy(lane->relay);
    if (lane->session) give_up_session(device, lane->session);
    hr_workspace_set_release_all(&lane->workspaces);
    hr_workspace_set_free_spare(&lane->workspaces);
    hr_message_restore(&message);
    hr_device_leave(device, &entry);
    hr_condition_destroy(&lane->left);
    hr_mutex_destroy(&lane->lock);
    free(lane);
    hr_device_release(device);
}

/* Under the state lock. The table's reference is then the caller's. */
static bool unlist(hr_lane *lane) {
    hr_lanes *table = table_of(lane->device);

    for (hr_lane **link = table ? &table->first : NULL; link && *link; link = &(*link)->next) {
        if (*link != lane) continue;
        *link = lane->next;
        return true;
    }
    return false;
}

void hr_lane_drop_if_idle(hr_lane *lane) {
    hr_lane_lock(lane);
    bool empty = !lane->workspaces.first && !lane->unmarked && !lane->in_unseen_graph;
    hr_lock(hr_state_lock());
    if (empty && lane->references == 2 && unlist(lane)) lane->references--;
    hr_unlock(hr_state_lock());
    hr_lane_unlock(lane);
    hr_lane_drop(lane);
}

static hr_lane *find_marked_on(const hr_stream *stream) {
    hr_lock(hr_state_lock());
    hr_lane *lane = hr_lane_first(stream->device);
    while (lane && (lane->marked_on != stream || lane->generation != hr_fork_generation())) lane = lane->next;
    if (lane) lane->references++;
    hr_unlock(hr_state_lock());
    return lane;
}

static void before_stream_ends(const hr_stream *stream) {
    hr_lane *lane = NULL;
    hr_message message;
    hr_entry entry;

    if (!hr_device_enter_to_free(stream->device, &entry)) return;
    hr_message_save(&message);
    hr_lane_bequeath(stream);
    while (!stream->owned && (lane = find_marked_on(stream))) {
        hr_lane_lock(lane);
        if (lane->marked_on == stream) hr_lane_relay(lane);
        hr_lane_unlock(lane);
        hr_lane_drop(lane);
    }
    hr_message_restore(&message);
    hr_device_leave(stream->device, &entry);
}

/* The capture may hold the caller's own calls, with a workspace that was asked for before it began. */
static hr_status in_capture(hr_stream *stream, hr_capture *capture) {
    hr_lane *lane = NULL;

    HR_TRY(hr_lane_find(stream, false, &lane));
    if (!lane) return HR_OK;
    hr_lane_lock(lane);
    hr_status status = lane->is_lent && !lane->is_retired ? hr_lane_attach_lent(lane, stream, capture) : HR_OK;
    hr_lane_unlock(lane);
    hr_lane_drop(lane);
    return status;
}

static void close_lanes(hr_device *device, const hr_lanes *table) {
    for (hr_lane *lane = table->first, *next; lane; lane = next) {
        next = lane->next;
        if (lane->generation != hr_fork_generation()) continue;
        hr_lane_lock(lane);
        (void)hr_lane_catch_up(lane);
        lane->unmarked = lane->lent_on = NULL;
        hr_lane_unlock(lane);
        hr_lane_drop(lane);
    }
    for (hr_session *session = table->idle, *next; session; session = next) {
        next = session->next;
        give_up_session(device, session);
    }
}

static void close_table(hr_device *device) {
    hr_lanes *table = table_of(device);
    hr_message message;
    hr_entry entry;

    if (!hr_device_enter_to_free(device, &entry)) return;
    hr_lock(hr_state_lock());
    device->watcher = NULL;
    hr_unlock(hr_state_lock());
    hr_message_save(&message);
    close_lanes(device, table);
    hr_message_restore(&message);
    hr_device_leave(device, &entry);
    free(table);
}

/* ---- Finding ---- */

/* Under the state lock, like the next. */
static hr_lanes *need_table(hr_device *device) {
    hr_lanes *table = table_of(device);

    if (table) return table;
    table = calloc(1, sizeof *table);
    if (!table) return NULL;
    table->watcher = (hr_stream_watcher){.before_stream_ends = before_stream_ends, .in_capture = in_capture};
    table->hook = (hr_close_hook){.next = device->hooks, .run = close_table};
    device->hooks = &table->hook;
    device->watcher = &table->watcher;
    return table;
}

static hr_lane *look_up(const hr_lanes *table, uintptr_t key, unsigned generation) {
    hr_lane *lane = table ? table->first : NULL;

    while (lane && (lane->key != key || lane->generation != generation)) lane = lane->next;
    if (lane) lane->references++;
    return lane;
}

static hr_status add(hr_device *device, uintptr_t key, hr_lane **out) {
    hr_lane *lane = key ? calloc(1, sizeof *lane) : NULL;

    if (!lane) return hr_fail_memory("a stream's workspaces");
    hr_status status = device->driver->event_create(&lane->last_use);
    if (status != HR_OK) {
        free(lane);
        return status;
    }
    hr_mutex_init(&lane->lock);
    hr_condition_init(&lane->left);
    lane->device = hr_device_retain(device);
    lane->legacy = (hr_stream){.device = device, .references = 1};
    lane->references = 1;
    lane->generation = hr_fork_generation();
    lane->key = key;

    hr_lock(hr_state_lock());
    hr_lanes *table = need_table(device);
    *out = look_up(table, key, lane->generation);
    if (table && !*out) {
        lane->references++;
        lane->next = table->first;
        *out = table->first = lane;
    }
    hr_unlock(hr_state_lock());
    if (*out != lane) hr_lane_drop(lane);
    return *out ? HR_OK : hr_fail_memory("a stream's workspaces");
}

hr_status hr_lane_find(const hr_stream *stream, bool create, hr_lane **out) {
    unsigned generation = hr_fork_generation();

    hr_lock(hr_state_lock());
    uintptr_t key = hr_lane_key_of(stream);
    *out = key ? look_up(table_of(stream->device), key, generation) : NULL;
    hr_unlock(hr_state_lock());
    return *out || !create ? HR_OK : add(stream->device, key, out);
}
