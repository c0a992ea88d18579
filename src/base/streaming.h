/* Copying bytes that the CPU will not read again soon. */
#ifndef HR_BASE_STREAMING_H
#define HR_BASE_STREAMING_H

#include <stddef.h>

/* Like memcpy(), but writes past the CPU's caches where it can. That spares memory the read of each line before it is
 * overwritten, and spares a GPU fetching the lines from a core's cache, which is far slower than the link. */
void hr_copy_streaming(void *to, const void *from, size_t size);

#endif
