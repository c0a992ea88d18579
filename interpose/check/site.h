/* The places in a program that call the driver. */
#ifndef HR_CHECK_SITE_H
#define HR_CHECK_SITE_H

#include <stdbool.h>

#include "check/budget.h"
#include "check/journal_format.h"

typedef struct hr_site {
    uint64_t key; /* the same in every process */
    hr_place place;
    bool in_headrace; /* which takes other routes on other devices, so that its calls here expose nothing */
    hr_budget budget; /* under the lock */
} hr_site;

/* Where the calling thread's driver call came from: the first function that is neither ours nor a vendor's, and the
 * line of Python. `kernel` is NULL or the name of one being launched, which its stub on the host has too. The site
 * lives as long as the process. Call it without the lock. */
hr_site *hr_calling_site(const char *kernel);

#endif
