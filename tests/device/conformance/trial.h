/* One copy between guard bytes, judged by the engine: its status, its route and every byte on both sides. */
#ifndef HR_TESTS_TRIAL_H
#define HR_TESTS_TRIAL_H

#include "device/conformance/fixtures.h"

enum { GUARD = 512 };

typedef enum host_kind {
    HOST_PAGEABLE,
    HOST_PINNED,
    HOST_ENGINE_PINNED,
    HOST_REGISTERED,
    HOST_REGISTERED_HEAD, /* only the first REGISTERED_PART bytes */
    HOST_REGISTERED_TAIL, /* all but those */
} host_kind;

enum { REGISTERED_PART = 64 << 10 };

/* A device, with memory on both sides for trials that reach up to `capacity` bytes. */
typedef struct rig {
    hr_device *device;
    const hr_traits *traits;
    size_t chunk, threshold;
    size_t size; /* of `span`, `host` and `mirror` */
    hr_buffer *buffer;
    hr_span span; /* the buffer's, unless a test lends other memory */
    host_kind host_kind;
    hr_pinned *pinned;
    char *host;
    char *mirror; /* where the engine keeps the device's bytes */
} rig;

/* Settings whose boundaries lie at small sizes. */
hr_settings small_settings(void);

rig rig_open(hr_settings settings, host_kind host, size_t capacity);
void rig_close(rig *self);

typedef struct trial {
    hr_direction direction;
    hr_route route;
    size_t size;   /* of a plain copy */
    hr_rows shape; /* of a strided one, if `strided` */
    bool strided;
    size_t host_offset, device_offset; /* under GUARD */
    hr_stream *stream;                 /* the device's bytes are then still on their way there */
    void *const *behind;               /* if set, they are on their way on this stream of the engine's instead */
    bool asynchronous;
} trial;

/* A trial that the documented rules forbid must be refused, and change nothing. */
void run_trial(const rig *self, trial what);

/* The same in both directions, on the chosen route and on each forced one. */
void run_on_every_route(const rig *self, trial what);

/* Each file's tests. They return how many failed. */
int run_copy_tests(void);
int run_stream_tests(void);
int run_many_tests(void);
int run_ordering_tests(void);
int run_on_device_tests(void);
int run_adoption_tests(void);
int run_load_tests(void);
int run_thread_tests(void);

#endif
