/* Turns: a thread inside a hold has the lane until it leaves, and a wait that could never end is refused. */
#include "base/error.h"
#include "compute/lane.h"

typedef struct waiter {
    struct waiter *next;
    uint64_t thread;
    const hr_lane *lane;
} waiter;

/* Guarded by the state lock. */
static waiter *waiters;
static unsigned waiters_generation;

uint64_t hr_lane_thread(void) {
    static _Atomic uint64_t threads;
    static _Thread_local uint64_t number;

    if (number == 0) number = ++threads;
    return number;
}

static bool is_taken(const hr_lane *lane) {
    uint64_t insider = lane->insider;

    return insider != 0 && insider != hr_lane_thread();
}

bool hr_lane_try_turn(hr_lane *lane) {
    hr_lane_lock(lane);
    if (!is_taken(lane)) return true;
    hr_lane_unlock(lane);
    return false;
}

/* The walk ends, as the waiters that are listed never form a circle. */
static bool waits_for_this_thread(const hr_lane *lane) {
    while (lane->insider != hr_lane_thread()) {
        const waiter *inside = waiters;

        while (inside && inside->thread != lane->insider) inside = inside->next;
        if (!inside) return false;
        lane = inside->lane;
    }
    return true;
}

/* Under the state lock. */
static void wait_in_line(hr_lane *lane) {
    waiter self = {.next = waiters, .thread = hr_lane_thread(), .lane = lane};
    waiter **link = &waiters;

    waiters = &self;
    while (is_taken(lane)) hr_wait(&lane->left, hr_state_lock());
    while (*link != &self) link = &(*link)->next;
    *link = self.next;
}

hr_status hr_lane_await_turn(hr_lane *lane) {
    unsigned generation = hr_fork_generation();

    hr_lock(hr_state_lock());
    if (waiters_generation != generation) waiters = NULL;
    waiters_generation = generation;
    bool hopeless = is_taken(lane) && waits_for_this_thread(lane);
    if (!hopeless) wait_in_line(lane);
    hr_unlock(hr_state_lock());
    if (!hopeless) return HR_OK;
    return hr_fail(HR_TIMED_OUT, "another thread is inside a hold on these workspaces, and waits for one that this "
                                 "thread is inside; call hr_workspace_leave() and try again");
}

hr_status hr_lane_take_turn(hr_lane *lane) {
    while (!hr_lane_try_turn(lane)) HR_TRY(hr_lane_await_turn(lane));
    return HR_OK;
}

void hr_lane_step_in(hr_lane *lane) {
    hr_lock(hr_state_lock());
    lane->insider = hr_lane_thread();
    lane->entered++;
    hr_unlock(hr_state_lock());
}

void hr_lane_step_out(hr_lane *lane) {
    hr_lock(hr_state_lock());
    if (--lane->entered == 0) lane->insider = 0;
    hr_wake_all(&lane->left);
    hr_unlock(hr_state_lock());
}
