/* Counting and recording for the command. Nothing here takes a lock or calls a driver, so a host function may use it.
 */
#ifndef HR_CHECK_JOURNAL_H
#define HR_CHECK_JOURNAL_H

#include "check/site.h"

hr_journal_totals *hr_totals(void);

/* `kernel` may be NULL. */
void hr_record(hr_cause cause, const hr_site *site, const char *kernel, uint64_t count, uint64_t size);

#endif
