/* Several implementations of the example's feed.h in one program. The engine's schedule is the same under each. */
#ifndef HR_TESTS_LLM_FEEDS_H
#define HR_TESTS_LLM_FEEDS_H

#include "feed.h"

typedef struct feed_kind {
    __typeof__(feed_create) *create;
    __typeof__(feed_destroy) *destroy;
    __typeof__(feed_send) *send;
    __typeof__(feed_receive) *receive;
} feed_kind;

extern const feed_kind reused_feed;
extern const feed_kind synchronized_feed;

/* The route of synchronized_feed's downloads. */
extern hr_route download_route;

/* Picks the feed of the next engine: "ring", the example's own; "reused", the broken one; "synchronized"; or a route's
 * name, for the synchronized one on that route. False for any other name. */
bool choose_feed(const char *name);

#endif
