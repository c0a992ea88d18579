/* Counts the library's allocations, and fails them in turn. */
#ifndef HR_TESTS_FORMAT_ALLOCATIONS_H
#define HR_TESTS_FORMAT_ALLOCATIONS_H

#include "support/support.h"

extern size_t bytes_asked_for;

/* Opens `path` with its first allocation failing, then its second, and so on, and gives the checkpoint of the first
 * opening that meets no failure. Those before it must report theirs, and be more than `fewest`. */
hr_checkpoint *open_failing_each_allocation(const char *path, size_t fewest);

#endif
