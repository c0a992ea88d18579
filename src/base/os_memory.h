/* The operating system's pages. */
#ifndef HR_BASE_OS_MEMORY_H
#define HR_BASE_OS_MEMORY_H

#include "headrace/status.h"

#define HR_HUGE_PAGE ((size_t)2 << 20)

size_t hr_page_size(void);

/* Untouched pages, huge ones where the system has them. NULL on failure, with no message. */
void *hr_pages_allocate(size_t size);

/* A hint for anyone's memory that is about to be written whole. It covers only the huge pages that lie within. */
void hr_pages_prefer_huge(void *memory, size_t size);

/* Keeps the pages out of forked children, whose copy-on-write would undo pinning. */
void hr_pages_prepare_for_pinning(void *pages, size_t size);

void hr_pages_free(void *pages, size_t size);

/* From the heap, but not for free(). `size` is a multiple of `alignment`. NULL on failure, with no message. */
void *hr_aligned_allocate(size_t alignment, size_t size);
void hr_aligned_free(void *memory);

#endif
