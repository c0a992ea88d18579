#include "check/pinned.h"

#include <search.h>
#include <stdlib.h>

#include "check/state.h"

static void *ranges;

/* Bounds on all that were ever pinned. Every word of every launch is looked up, and few lie between these. */
static _Atomic uintptr_t lowest = UINTPTR_MAX, highest;

/* Ranges that overlap are equal. */
static int compare(const void *left, const void *right) {
    const hr_pinned_range *a = left;
    const hr_pinned_range *b = right;

    if ((uintptr_t)a->start < (uintptr_t)b->start) return (uintptr_t)b->start - (uintptr_t)a->start < a->size ? 0 : -1;
    return (uintptr_t)a->start - (uintptr_t)b->start < b->size ? 0 : 1;
}

static hr_pinned_range *overlapping(const void *start, size_t size) {
    void **node = tfind(&(hr_pinned_range){.start = start, .size = size}, &ranges, compare);

    return node ? *node : NULL;
}

static void remove_overlapping(const void *start, size_t size) {
    for (hr_pinned_range *range; (range = overlapping(start, size)); free(range)) tdelete(range, &ranges, compare);
}

void hr_pinned_note(const void *start, size_t size, bool registered) {
    if (size == 0) return;
    hr_pinned_range *range = hr_check_allocate(sizeof *range);

    *range = (hr_pinned_range){.start = start, .size = size, .registered = registered};
    hr_check_lock();
    remove_overlapping(start, size); /* they went with their context */
    hr_check_must(tsearch(range, &ranges, compare));
    if ((uintptr_t)start < lowest) lowest = (uintptr_t)start;
    if ((uintptr_t)start + size > highest) highest = (uintptr_t)start + size;
    hr_check_unlock();
}

void hr_pinned_forget(const void *start) {
    hr_check_lock();
    remove_overlapping(start, 1);
    hr_check_unlock();
}

static hr_pinned_range look_up(const void *address, bool for_copy) {
    hr_pinned_range found = {0};

    if ((uintptr_t)address < lowest || (uintptr_t)address >= highest) return found;
    hr_check_lock();
    hr_pinned_range *range = overlapping(address, 1);
    if (range) {
        range->copied |= for_copy;
        found = *range;
    }
    hr_check_unlock();
    return found;
}

hr_pinned_range hr_pinned_at(const void *address) { return look_up(address, false); }

hr_pinned_range hr_pinned_note_copy(const void *address) { return look_up(address, true); }

bool hr_any_pinned(void) { return highest != 0; }
