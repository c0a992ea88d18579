/* What `headrace check` found in a run, and the two ways of telling it. */
#ifndef HR_CLI_CHECK_H
#define HR_CLI_CHECK_H

#include <stdbool.h>
#include <stddef.h>

#include "../interpose/check/journal_format.h"

typedef struct check_report {
    hr_journal_totals totals;
    hr_journal_entry *findings; /* faults first, then by hazard, then the most frequent */
    size_t count, faults;
    double saved_seconds; /* NAN if it was not measured */
} check_report;

bool is_fault(const hr_journal_entry *finding);

/* On stderr, as stdout is the program's. */
void print_report(const check_report *report);

/* The fields of an object that has been begun. */
void json_report(const check_report *report);

static inline double slow_seconds(const hr_journal_totals *totals) {
    return (double)(totals->slow[0].nanoseconds + totals->slow[1].nanoseconds) * 1e-9;
}

/* Times copies of the program's mean size on headrace's routes, on the first GPU. NAN where that tells nothing. */
double estimate_saving(const hr_journal_totals *totals);

#endif
