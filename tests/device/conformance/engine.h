/* The host program: what an engine does with the vendor's library by itself, on whichever device it is given. It
 * shares no code with headrace, so it can judge what headrace left in device memory. On the CPU it is plain C.
 * Each call leaves the thread's context and device as they were. One that gives no result aborts if it fails. */
#ifndef HR_TESTS_ENGINE_H
#define HR_TESTS_ENGINE_H

#include "headrace/headrace.h"

/* Both vendors' handles. NULL is the legacy stream too. */
#define ENGINE_LEGACY_STREAM ((void *)1)
#define ENGINE_PER_THREAD_STREAM ((void *)2)

enum { ENGINE_MOST_LATE = 4 << 20 };

/* Takes up the named device, or says why it cannot. */
bool engine_start(const char *device_name);
void engine_stop(void);

/* As hr_device_open() takes it. */
const char *engine_device_name(void);
bool engine_has_gpu(void);

void *engine_allocate(size_t size);
void engine_free(void *address);
void *engine_allocate_pinned(size_t size);
void engine_free_pinned(void *host);
void engine_register(void *host, size_t size);
void engine_unregister(void *host);

/* A blocking stream orders against the legacy one. */
void *engine_stream_create(bool blocking);
void engine_stream_destroy(void *stream);
void engine_synchronize(void *stream);

/* These two block, and work on any host memory. For one thread at a time. */
void engine_write(void *device, const void *host, size_t size);
void engine_read(void *host, const void *device, size_t size);

/* Queues a pause and then a write of at most ENGINE_MOST_LATE bytes, which must have finished before the next
 * engine_write() or engine_write_late(). */
void engine_write_late(void *device, const void *host, size_t size, void *stream);

void engine_queue_fill(void *device, unsigned char value, size_t size, void *stream);
void engine_queue_download(void *host, const void *device, size_t size, void *stream);

/* The rest need a GPU. Those that return an int give the vendor's code. */

/* The driver's synchronous copies. */
int engine_naive_upload(void *device, const void *host, size_t size);
int engine_naive_download(void *host, const void *device, size_t size);

/* In global mode. Ending discards the graph. */
void engine_begin_capture(void *stream);
int engine_end_capture(void *stream);

/* What a library must leave as it found it. */
typedef struct engine_thread_state {
    intptr_t current; /* the context, or on HIP the device */
    intptr_t capture_mode;
    intptr_t last_error; /* HIP's */
} engine_thread_state;

engine_thread_state engine_this_thread(void);

/* Makes the engine's device the thread's current one, or undoes that. */
void engine_bind(void);
void engine_unbind(void);

#endif
