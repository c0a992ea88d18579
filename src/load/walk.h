/* Strided bytes: runs of equal length, and a place among them. */
#ifndef HR_LOAD_WALK_H
#define HR_LOAD_WALK_H

#include "base/checked.h"

/* Each axis at least doubles the size. */
enum { HR_MOST_AXES = 64 };

typedef struct hr_axis {
    uint64_t count;  /* 2 or more */
    uint64_t stride; /* in bytes */
} hr_axis;

/* With no axis it is one run. */
typedef struct hr_walk {
    uint64_t run;
    size_t rank;
    const hr_axis *axes; /* innermost first */
} hr_walk;

typedef struct hr_walker {
    const hr_walk *walk;
    uint64_t offset;
    uint64_t left; /* of this run */
    uint64_t index[HR_MOST_AXES];
} hr_walker;

/* To the walk's byte number `position`, where its first is at `origin`. */
static inline void hr_walker_seek(hr_walker *at, const hr_walk *walk, uint64_t origin, uint64_t position) {
    uint64_t runs = position / walk->run;

    at->walk = walk;
    at->offset = origin + position % walk->run;
    at->left = walk->run - position % walk->run;
    for (size_t i = 0; i < walk->rank; runs /= walk->axes[i++].count) {
        at->index[i] = runs % walk->axes[i].count;
        at->offset += at->index[i] * walk->axes[i].stride;
    }
}

/* Passes up to `most` bytes of this run, and returns how many. */
static inline size_t hr_walker_advance(hr_walker *at, size_t most) {
    const hr_walk *walk = at->walk;
    size_t size = hr_min(at->left, most);

    at->offset += size;
    at->left -= size;
    if (at->left > 0) return size;
    at->offset -= at->left = walk->run;
    for (size_t i = 0; i < walk->rank; i++) {
        at->offset += walk->axes[i].stride;
        if (++at->index[i] < walk->axes[i].count) break;
        at->offset -= at->index[i] * walk->axes[i].stride;
        at->index[i] = 0;
    }
    return size;
}

/* From its first byte to the end of its furthest. `*ascends` says whether each run lies after the one before. */
static inline uint64_t hr_walk_extent(const hr_walk *walk, bool *ascends) {
    uint64_t extent = walk->run;

    *ascends = true;
    for (size_t i = 0; i < walk->rank; i++) {
        *ascends = *ascends && walk->axes[i].stride >= extent;
        extent += walk->axes[i].stride * (walk->axes[i].count - 1);
    }
    return extent;
}

/* Between the runs of its innermost axis. */
static inline uint64_t hr_walk_gap(const hr_walk *walk) {
    return walk->rank > 0 ? walk->axes[0].stride - hr_min(walk->run, walk->axes[0].stride) : 0;
}

#endif
