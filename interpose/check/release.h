/* One process may hold two releases of a BLAS library, and a handle is good only in the one that made it. */
#ifndef HR_CHECK_RELEASE_H
#define HR_CHECK_RELEASE_H

#include "core/hook.h"

/* The vendor's function that the code at `caller` is linked to, or else the hook's own. Call it without the lock. */
hr_function hr_real_for_caller(hr_hook *hook, const void *caller);

#endif
