/* The one lock over what this mode remembers. A host function takes it, so never hold it across a driver call. */
#ifndef HR_CHECK_STATE_H
#define HR_CHECK_STATE_H

#include "base/os_thread.h"

hr_mutex *hr_check_mutex(void);

static inline void hr_check_lock(void) { hr_lock(hr_check_mutex()); }
static inline void hr_check_unlock(void) { hr_unlock(hr_check_mutex()); }

/* Zeroed memory for small records. A check that went on without them could call a faulty program clean, so where
 * there is none this says so and ends the process. */
void *hr_check_allocate(size_t size);
void *hr_check_must(void *allocated);

#endif
