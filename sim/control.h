/* What our tests may ask of the simulator. Not public API: link the CMake target `headrace_sim`.
 * Every function is thread-safe, and none counts as a driver call. */
#ifndef SIM_CONTROL_H
#define SIM_CONTROL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/linkage.h"

/* The profile's name, or NULL where HEADRACE_SIM_PROFILE names none. */
SIM_API const char *sim_profile_name(void);

/* ---- Calls ---- */

/* What a call does, whichever vendor's it is. */
typedef enum sim_kind {
    SIM_ALLOCATE,    /* device or managed memory */
    SIM_PIN,         /* allocating or registering pinned memory */
    SIM_COPY,        /* copies and fills */
    SIM_SYNCHRONIZE, /* the host waits for a stream, an event or a device */
    SIM_CREATE,      /* a stream, an event or a context reference */
    SIM_UNDO,        /* frees, destroys, releases, pops, swaps of the capture mode, and reading an error */
    SIM_OTHER,
    SIM_ANY, /* counts take in every kind; failures spare SIM_UNDO, from which no caller could recover */
} sim_kind;

typedef enum sim_direction { SIM_NO_COPY, SIM_UPLOAD, SIM_DOWNLOAD, SIM_ON_DEVICE, SIM_ON_HOST } sim_direction;

/* The host side of a copy. A range that is only partly pinned is pageable, and is refused if its start is pinned. */
typedef enum sim_host_side { SIM_NO_HOST, SIM_PAGEABLE, SIM_REGISTERED, SIM_PINNED, SIM_MANAGED } sim_host_side;

typedef struct sim_call {
    const char *name; /* the exported symbol, such as "cuMemAlloc_v2" */
    sim_kind kind;
    sim_direction direction;
    sim_host_side host_side;
    uint64_t bytes;     /* copied, allocated or pinned; width times rows for a 2D copy */
    const void *host;   /* of a copy */
    const void *stream; /* as the caller gave it */
    unsigned thread;    /* as sim_thread() gives it */
    int result;         /* the vendor's code */
} sim_call;

/* Since the last sim_reset(), over every call and not only the recorded ones. Copies that failed count too. */
typedef struct sim_summary {
    uint64_t uploads, downloads;
    uint64_t uploaded_bytes, downloaded_bytes;
    uint64_t pageable_uploads;
    uint64_t largest_pageable_source; /* for a 2D copy, from its first byte to its last */
    uint64_t pageable_writes;         /* downloads into pageable memory */
    uint64_t registered_writes;       /* downloads into registered memory, which `gb10` treats no better */
    uint64_t synchronous_copies;      /* calls of the forms that take no stream */
    uint64_t managed_allocations;
    uint64_t copying_threads;
    uint64_t injected_failures;
    uint64_t spoiled_captures;
    uint64_t misuses;
    uint64_t peak_device_bytes, peak_pinned_bytes; /* with managed and registered bytes */
} sim_summary;

enum { SIM_RECORD_LIMIT = 16384 };

/* Forgets the counts, the record, the summary and any failure that was asked for. Objects and stalls stay. */
SIM_API void sim_reset(void);

SIM_API uint64_t sim_count(sim_kind kind);
SIM_API uint64_t sim_count_function(const char *name);
SIM_API sim_summary sim_summarize(void);

/* Copies out, in the order in which they returned, up to `capacity` calls of `kind` from among the first
 * SIM_RECORD_LIMIT calls since the reset. Returns how many it copied. */
SIM_API size_t sim_record(sim_kind kind, sim_call *calls, size_t capacity);

/* The calling thread's number, from 1. */
SIM_API unsigned sim_thread(void);

/* ---- Failures ---- */

typedef enum sim_duration { SIM_ONCE, SIM_FROM_THEN_ON } sim_duration;

/* Fails the `nth` matching call from now, counting from 1; 0 fails none. Each request replaces the one before.
 * Allocating and pinning fail with "out of memory" (2) and all else with "unknown" (999). The call has no effect,
 * but for a wait, which fails only after the work has ended: a real one fails when the device has stopped. */
SIM_API void sim_fail(sim_kind kind, uint64_t nth, sim_duration duration);

/* The same for one exported symbol, whose name must outlive the request. `code` 0 picks the code as above. */
SIM_API void sim_fail_function(const char *name, uint64_t nth, sim_duration duration, int code);

/* ---- Objects ---- */

/* What is alive now, on all devices. */
typedef struct sim_objects {
    uint64_t device_bytes, device_allocations; /* with managed memory */
    uint64_t managed_bytes;
    uint64_t pinned_bytes, pinned_allocations; /* with registered memory */
    uint64_t registered_bytes;
    uint64_t streams, events, graphs;
    uint64_t context_references; /* always 0 on HIP, which counts none */
    uint64_t pending_operations; /* queued and not yet run */
} sim_objects;

SIM_API sim_objects sim_live(void);

/* Read and write device memory as it is now, running no queued work. False unless one allocation holds the range. */
SIM_API bool sim_peek(const void *address, void *to, size_t size);
SIM_API bool sim_poke(void *address, const void *from, size_t size);

/* The next allocations, of any kind, lie back to back with no guard page between them until they have used `bytes`.
 * Each takes whole pages, so give them sizes that are multiples of 64 KiB. False if there is no such room. */
SIM_API bool sim_pack_allocations(size_t bytes);

/* Kernels that are looked up from now on count as declaring this much shared memory of their own. */
SIM_API void sim_set_static_shared(unsigned bytes);

/* ---- Stalls ---- */

/* Nothing on a stalled stream runs: waits for it block and polls say "not ready". `stream` is the vendor's handle;
 * a default stream is that of the calling thread and its current device, or of device 0 if it has none. */
SIM_API void sim_stall(const void *stream);
SIM_API void sim_release(const void *stream);

/* Stalls whichever stream gets the `nth` copy from now, just before it: for streams whose handles a test cannot see. */
SIM_API void sim_stall_at_copy(uint64_t nth);
SIM_API void sim_release_all(void);

/* Returns true once at least `threads` threads are blocked on stalled streams, or false after 30 seconds. */
SIM_API bool sim_await_blocked(unsigned threads);

/* ---- Misuse and captures ---- */

/* Any misuse makes the process exit with 1. A test that misuses on purpose takes them: this returns how many there
 * were since it was last called, and they then no longer count at exit. */
SIM_API uint64_t sim_take_misuses(void);

/* Whether any capture was spoiled since the last sim_reset(). */
SIM_API bool sim_capture_was_spoiled(void);

#endif
