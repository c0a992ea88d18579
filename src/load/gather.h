/* Reading a chunk of an item that has a pattern: its runs are packed together, and cast if need be. */
#ifndef HR_LOAD_GATHER_H
#define HR_LOAD_GATHER_H

#include "load/plan.h"
#include "load/source.h"

typedef struct hr_gather {
    hr_load_source *source; /* open */
    bool expects_resident;
    const hr_item *item;
    uint64_t begin; /* among the item's bytes on the device; like `size`, whole elements if there is a cast */
    size_t size;
    char *out;
    char *scratch; /* from hr_lane_scratch() */
} hr_gather;

/* `*resident` says whether the bytes are known to have been in the page cache before. */
hr_status hr_gather_run(const hr_gather *gather, bool *resident);

/* About how many bytes of the file pass through the page cache for the whole pattern. */
uint64_t hr_gather_footprint(const hr_pattern *pattern);

typedef enum hr_gather_method {
    HR_GATHER_BEST,
    HR_GATHER_WINDOWS, /* read the gaps too, into a buffer that stays in the CPU's cache */
    HR_GATHER_READS,   /* one read for each run */
    HR_GATHER_MAPPED,  /* one system call for a thousand runs; local files only */
} hr_gather_method;

/* For tests and benchmarks: sets the method for the whole process. */
void hr_gather_force(hr_gather_method method);

#endif
