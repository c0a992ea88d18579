/* What a program's launches show: hazard 4, and the pinned memory that their arguments point to. */
#ifndef HR_CHECK_LAUNCHES_H
#define HR_CHECK_LAUNCHES_H

#include "check/queue.h"

typedef struct hr_seen_launch {
    const hr_vendor_library *library;
    const void *function;
    bool by_host_address; /* HIP's: `function` is the kernel's stub in the program, and no handle */
    unsigned grid[3], block[3];
    void **arguments, **extra;
} hr_seen_launch;

/* Returns hr_watch()'s ticket, or 0. */
uint64_t hr_before_launch(const hr_seen_launch *launch, void *stream, hr_default_stream variant);

/* For a launch that becomes a graph's node. */
void hr_check_launch_size(const hr_seen_launch *launch);

/* ---- kernels.c ---- */

/* Mangled, or "" if the driver does not say. It lives as long as the process. */
const char *hr_kernel_name(const hr_seen_launch *launch);

/* Shows each word of the arguments that might be an address. `is_guess` is set where the word may lie past them. */
typedef void hr_word_visitor(void *user, const char *word, bool is_guess);
void hr_visit_arguments(const hr_seen_launch *launch, hr_word_visitor *visit, void *user);

#endif
