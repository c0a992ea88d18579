/* A search tree of ranges that do not overlap. */
#include "driver/pinned_ranges.h"

#include <search.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_thread.h"

typedef struct range {
    const void *owner;
    uintptr_t start;
    size_t size;
} range;

static void *tree; /* under the state lock */

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right) {
    const range *a = left;
    const range *b = right;

    if (a->start < b->start) return b->start - a->start < a->size ? 0 : -1;
    return a->start - b->start < b->size ? 0 : 1;
}

static range *find(const void *address, size_t size) {
    const range key = {.start = (uintptr_t)address, .size = size};
    range **node = tfind(&key, &tree, compare);

    return node ? *node : NULL;
}

static void remove_overlapping(const void *start, size_t size) {
    for (range *found = find(start, size); found; found = find(start, size)) {
        (void)tdelete(found, &tree, compare);
        free(found);
    }
}

static hr_status add(const void *owner, const void *start, size_t size, bool replace) {
    range *added = malloc(sizeof *added);
    range **node = NULL;
    bool stored = false;

    if (added) {
        *added = (range){.owner = owner, .start = (uintptr_t)start, .size = size};
        hr_lock(hr_state_lock());
        if (replace) remove_overlapping(start, size);
        node = tsearch(added, &tree, compare);
        stored = node && *node == added;
        hr_unlock(hr_state_lock());
    }
    if (stored) return HR_OK; /* NOLINT(clang-analyzer-unix.Malloc): the tree owns it */
    free(added);
    if (!node) return hr_fail_memory("the list of pinned ranges");
    return hr_fail(HR_INVALID_ARGUMENT,
                   "some of the %zu bytes at %p are already adopted, or come from hr_pinned_create()", size, start);
}

/* A host program that resets its device frees our memory unseen, so the new range wins. */
hr_status hr_pinned_ranges_add(const void *owner, const void *start, size_t size) {
    return add(owner, start, size, true);
}

hr_status hr_pinned_ranges_adopt(const void *owner, const void *start, size_t size) {
    return add(owner, start, size, false);
}

void hr_pinned_ranges_remove(const void *start) {
    hr_lock(hr_state_lock());
    remove_overlapping(start, 1);
    hr_unlock(hr_state_lock());
}

bool hr_pinned_ranges_hold(const void *owner, const void *address, size_t size) {
    const range *found;
    bool held;

    hr_lock(hr_state_lock());
    found = find(address, 1);
    held = found && found->owner == owner && hr_fits((uintptr_t)address - found->start, size, found->size);
    hr_unlock(hr_state_lock());
    return held;
}
