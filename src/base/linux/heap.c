#include <stdlib.h>

#include "base/os_memory.h"

void *hr_aligned_allocate(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }

void hr_aligned_free(void *memory) { free(memory); }
