/* The check that launches and matmuls make on the memory that they are given. */
#ifndef HR_DEVICE_PLACEMENT_H
#define HR_DEVICE_PLACEMENT_H

#include "device/capture.h"

/* That work on `stream`, whose state is `capture`, may use `span`. An empty span passes. The message has no subject,
 * so put the argument's name before it. Between enter and leave. */
hr_status hr_placement_admit(const hr_stream *stream, const hr_capture_state *capture, hr_span span);

/* The same for a copy, whose addresses the driver translates. */
hr_status hr_placement_admit_copy(const hr_stream *stream, const hr_capture_state *capture, hr_span span);

/* Memory whose owner decides when work may use it: a ring's slots. */
typedef struct hr_guarded_range {
    struct hr_guarded_range *next;
    const char *start;
    size_t size;
    hr_status (*admit)(struct hr_guarded_range *range, const hr_capture_state *capture, hr_span span);
} hr_guarded_range;

void hr_placement_guard(hr_guarded_range *range);

/* Accepts a range that is not guarded. */
void hr_placement_unguard(hr_guarded_range *range);

#endif
