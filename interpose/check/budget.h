/* How much time may go into holding streams back: an allowance at first, and then a share of the time that passes.
 * Each call site has one, and so has the process. All of this needs the lock. */
#ifndef HR_CHECK_BUDGET_H
#define HR_CHECK_BUDGET_H

#include <stdint.h>

/* All zero at first. */
typedef struct hr_budget {
    int64_t debt_ns;
    uint64_t settled_at;
    uint64_t watches;
} hr_budget;

/* For how long the site's next read may be held back; 0 if it is to pass. */
uint64_t hr_budget_grant(hr_budget *site);

void hr_budget_charge(hr_budget *site, uint64_t nanoseconds);

#endif
