/* Copies that the library makes for itself. */
#ifndef HR_TRANSFER_COPY_H
#define HR_TRANSFER_COPY_H

#include "headrace/copy.h"

/* hr_download() of the whole span, for a caller that has done its own waiting: it leaves the default stream alone. */
hr_status hr_download_at_once(void *to, hr_span from);

#endif
