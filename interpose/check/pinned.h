/* The program's pinned allocations and registered ranges, as the hooks saw them made. */
#ifndef HR_CHECK_PINNED_H
#define HR_CHECK_PINNED_H

#include <stdbool.h>
#include <stddef.h>

typedef struct hr_pinned_range {
    const char *start;
    size_t size;
    bool registered;
    bool copied; /* a copy has used it */
} hr_pinned_range;

/* Each of these takes the lock. */
void hr_pinned_note(const void *start, size_t size, bool registered);
void hr_pinned_forget(const void *start);

/* All zero if no range holds `address`. */
hr_pinned_range hr_pinned_at(const void *address);
hr_pinned_range hr_pinned_note_copy(const void *address);

bool hr_any_pinned(void);

#endif
