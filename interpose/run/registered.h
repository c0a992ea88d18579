/* The memory that the program has pinned in place. The drivers do not tell it from what they allocated. */
#ifndef HR_INTERPOSE_RUN_REGISTERED_H
#define HR_INTERPOSE_RUN_REGISTERED_H

#include <stdbool.h>
#include <stddef.h>

/* Whether one registration holds all of the bytes. */
bool hr_program_registered(const void *address, size_t size);

#endif
