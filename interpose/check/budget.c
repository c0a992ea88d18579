#include "check/budget.h"

#include <stdbool.h>

#include "base/os_thread.h"

#define MS 1000000

/* A site's first hold is long, so that a race that happens once shows on a busy host too. */
enum { FIRST_HOLD_NS = 100 * MS, LATER_HOLD_NS = 10 * MS };
enum { SITE_ALLOWANCE_NS = 200 * MS, SITE_SHARE = 20, PROCESS_ALLOWANCE_NS = 1000 * MS, PROCESS_SHARE = 4 };

static hr_budget process;

static bool has_room(hr_budget *budget, int64_t allowance, uint64_t share) {
    uint64_t now = hr_now_ns();

    budget->debt_ns -= (int64_t)((now - budget->settled_at) / share);
    if (budget->debt_ns < 0) budget->debt_ns = 0;
    budget->settled_at = now;
    return budget->debt_ns < allowance;
}

uint64_t hr_budget_grant(hr_budget *site) {
    bool site_has_room = has_room(site, SITE_ALLOWANCE_NS, SITE_SHARE);
    bool process_has_room = has_room(&process, PROCESS_ALLOWANCE_NS, PROCESS_SHARE);

    if (!site_has_room) return 0;
    if (site->watches == 0) return process_has_room ? FIRST_HOLD_NS : LATER_HOLD_NS;
    return process_has_room ? LATER_HOLD_NS : 0;
}

void hr_budget_charge(hr_budget *site, uint64_t nanoseconds) {
    site->debt_ns += (int64_t)nanoseconds;
    process.debt_ns += (int64_t)nanoseconds;
}
