/* Copying bytes that the CPU will not read again soon. */
#ifndef HR_BASE_STREAMING_H
#define HR_BASE_STREAMING_H

#include <stddef.h>

/* Like memcpy(), but writes past the CPU's caches where the processor can. */
void hr_copy_streaming(void *to, const void *from, size_t size);

#endif
