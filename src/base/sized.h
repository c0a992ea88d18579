/* Public structs that start with `struct_size`, and so may come from a program built against another release. */
#ifndef HR_BASE_SIZED_H
#define HR_BASE_SIZED_H

#include "headrace/status.h"

/* Copies the caller's struct, which may be NULL, into ours, with zero for the fields that it lacks. A field that
 * we lack must be zero. `type` names the struct in messages. */
hr_status hr_sized_read(const void *theirs, const char *type, void *ours, size_t our_size);

/* Checks the size of a struct that we are to fill. */
hr_status hr_sized_check(const void *theirs, const char *type);

/* Fills a checked struct with the fields that it has room for, and zero for those that we lack. */
void hr_sized_write(void *theirs, const void *ours, size_t our_size);

#endif
