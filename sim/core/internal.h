/* What the core's files share. One lock guards all of it; only the work of an operation runs without it. */
#ifndef SIM_CORE_INTERNAL_H
#define SIM_CORE_INTERNAL_H

#include <stdlib.h>
#include <string.h>

#include "core.h"
#include "os/os.h"
#include "profiles.h"

#define SIM_MIB ((size_t)1 << 20)
#define SIM_GIB ((uint64_t)1 << 30)

enum { SIM_MAX_CONTEXTS = 1024 };

/* Returns from the calling function if `step` fails. */
#define SIM_TRY(step)                                                                                                  \
    do {                                                                                                               \
        sim_result tried = (step);                                                                                     \
        if (tried != SIM_OK) return tried;                                                                             \
    } while (0)

/* ---- process.c ---- */

typedef enum sim_phase { SIM_LOADED, SIM_STARTED, SIM_FORKED, SIM_ENDED } sim_phase;
extern sim_phase sim_process_phase;

void sim_lock(void);
void sim_unlock(void);

/* For the simulator's own bookkeeping, which is small: zeroed memory, or a report and the end of the process. */
void *sim_new(size_t size);
void *sim_must(void *pointer);

/* ---- report.c ---- */

void sim_say(const char *format, ...) SIM_PRINTF;

/* Both make the process exit with 1. A misuse is reported under the name of the call in progress. */
void sim_misuse(const char *format, ...) SIM_PRINTF;
void sim_report_leaks(const char *when, const sim_objects *objects);
void sim_report_fault(const char *what, const char *detail);
bool sim_run_has_failed(void);

/* ---- settings.c ---- */

typedef struct sim_settings {
    const char *name; /* NULL where there is no device */
    sim_profile profile;
    int devices;
    bool ignore_leaks;
} sim_settings;

const sim_settings *sim_the_settings(void);

static inline bool sim_is_hip(void) { return sim_the_profile()->vendor == SIM_HIP; }

/* ---- call.c ---- */

typedef struct sim_call_state {
    sim_call record;
    sim_result refusal; /* from sim_begin(), or an injected failure */
    bool counted;
    bool per_thread;  /* NULL is the thread's own stream */
    bool by_stand_in; /* known only for calls that make something */
} sim_call_state;

extern _Thread_local sim_call_state sim_this_call;
extern _Thread_local bool sim_in_host_function;
extern sim_summary sim_totals;
extern sim_objects sim_alive;

/* The part of it that would be a leak: a stand-in between the program and us keeps its pools to the end. */
extern sim_objects sim_owed;

void sim_note_copying_thread(void);

/* ---- handle.c: handles are never reused, so one that has gone is told from one that never was ---- */

typedef enum sim_handle_kind {
    SIM_HANDLE_STREAM,
    SIM_HANDLE_EVENT,
    SIM_HANDLE_GRAPH,
    SIM_HANDLE_EXECUTABLE
} sim_handle_kind;

/* The first member of every object that has a handle. */
typedef struct sim_object {
    void *handle;
    int device, context;
    bool owed;
} sim_object;

void sim_handle_open(sim_handle_kind kind, sim_object *object, int context);
void sim_handle_close(sim_object *object);

/* NULL for a bad handle, after reporting a misuse if it was once good. */
void *sim_handle_find(sim_handle_kind kind, const void *handle);
void *sim_handle_any_in(sim_handle_kind kind, int context);

/* ---- context.c: a primary context has its device's number, and HIP has no others ---- */

/* The current context, or 0 if the thread has none. */
int sim_context_or_first(void);
int sim_device_of(int number);

/* ---- store.c: the bytes behind an allocation. Only creating and destroying need the lock ---- */

typedef struct sim_store {
    char *bytes; /* NULL where they are reached only through the spill file */
    size_t size;
    _Atomic unsigned char *written; /* then, a flag for each block that is no hole */
    struct sim_extent *extent;      /* its place in the spill file, if any */
    bool visible;                   /* `bytes` is the address that the program sees, and not ours to unmap */
} sim_store;

/* With `visible` set, the bytes are mapped over that reserved range. Only device-sized memory `may_spill`. */
bool sim_store_create(sim_store *store, size_t size, char *visible, bool may_spill);
void sim_store_destroy(sim_store *store);
void sim_store_write(sim_store *store, size_t offset, const char *from, size_t size);
void sim_store_read(const sim_store *store, size_t offset, char *to, size_t size);

/* ---- memory.c ---- */

typedef struct sim_allocation {
    sim_range range;
    sim_store store;
    size_t reserved;  /* address space, with the guard page */
    unsigned pending; /* queued operations that use it */
    bool packed;      /* its addresses are part of a larger reservation, which is never given back */
    bool owed;
    bool freed;
    struct sim_allocation *next_freed;
} sim_allocation;

static inline bool sim_is_on_device(sim_memory memory) {
    return memory == SIM_MEMORY_DEVICE || memory == SIM_MEMORY_MANAGED;
}

static inline bool sim_holds(const sim_allocation *allocation, const char *address, size_t size) {
    return size <= allocation->range.size - (size_t)(address - allocation->range.start);
}

/* The allocation that holds `address`, or NULL. It may be one that was freed lately. */
sim_allocation *sim_allocation_at(const void *address);
const char *sim_memory_name(sim_memory memory);
void sim_memory_close_context(int context);

/* ---- queue.c ---- */

typedef struct sim_stream sim_stream;
typedef struct sim_capture sim_capture;
typedef struct sim_node sim_node;

/* The moment at which a stream has finished its first `count` operations. */
typedef struct sim_mark {
    sim_stream *stream;
    uint64_t count;
} sim_mark;

/* The first member of every kind of work, each one block from sim_new(). A stream or a graph owns it. */
typedef struct sim_operation {
    void (*run)(const struct sim_operation *operation); /* without the lock; NULL for a mere wait */
    sim_mark after;                                     /* on another stream, if set */
    sim_allocation *uses[2];                            /* a graph may outlive them, and checks at each launch */
    void (*on_queue)(const struct sim_operation *operation, sim_stream *stream); /* at each launch of a graph too */
    size_t staged_bytes;
    bool may_block; /* runs the program's own code */
    struct sim_operation *next;
} sim_operation;

struct sim_stream {
    sim_object object;
    unsigned references; /* the handle, marks, queued operations and waiting threads */
    unsigned owner;      /* the thread whose per-thread stream this is */
    unsigned polls;
    bool legacy, blocking, stalled, running;
    uint64_t queued, done;
    uint64_t needed, searched; /* for exclusive.c's search */
    size_t staged_bytes;
    sim_operation *first, *last;
    sim_capture *capture;
    sim_node *tail; /* in a capture, what its next operation comes after */
    sim_stream *next;
};

extern sim_stream *sim_streams;

sim_stream *sim_queue_create(int context);
void sim_queue_drop(sim_stream *stream);
void sim_queue_push(sim_stream *stream, sim_operation *operation);
void sim_queue_push_wait(sim_stream *stream, sim_mark mark);

/* A mark that is kept must be dropped. */
sim_mark sim_mark_now(sim_stream *stream);
sim_mark sim_mark_keep(sim_mark mark);
void sim_mark_drop(sim_mark mark);

/* These run the work that a mark needs, and let go of the lock meanwhile. `device` may be -1 for all. */
void sim_finish(sim_mark mark);
void sim_finish_device(int device);
void sim_finish_context(int context);
sim_result sim_poll(sim_mark mark, unsigned *polls);

/* ---- stream.c ---- */

sim_result sim_stream_find(const void *handle, sim_stream **stream);

/* The same for a stream that is about to get work or a wait, which the capture rules may forbid. */
sim_result sim_stream_use(const void *handle, sim_stream **stream);

/* The legacy stream and the blocking ones wait for each other. Returns the end of the stream's work. */
sim_mark sim_stream_order(sim_stream *stream);

/* Queues the operation, or records it if the stream is capturing. */
void sim_stream_submit(sim_stream *stream, sim_operation *operation);
void sim_stream_note_copy(sim_stream *stream);
void sim_streams_close_context(int context);

/* ---- exclusive.c ---- */

/* Notes that the stream's latest operation needs `address` to itself. */
void sim_exclusive_use(const void *address, const char *noun, sim_stream *stream);

/* ---- graph.c ---- */

typedef struct sim_graph sim_graph;

/* A graph has its handle from the start of its capture, and owns the operations that are added. */
sim_graph *sim_graph_create(int context);
void *sim_graph_handle(const sim_graph *graph);
void sim_graph_add(sim_graph *graph, sim_operation *operation);

/* ---- capture.c ---- */

/* A place in a capture. It may outlive the capture, and then no longer leads anywhere. */
typedef struct sim_capture_point {
    uint64_t capture;
    sim_node *node;
} sim_capture_point;

/* Each check that fails spoils the captures that forbid the call. */
sim_result sim_capture_check_unsafe(void);
sim_result sim_capture_check_use(sim_stream *stream);
sim_result sim_capture_check_host_wait(sim_stream *stream);
sim_result sim_capture_check_event_wait(sim_capture_point point);
sim_result sim_capture_check_device_wait(int device);
sim_result sim_capture_check_none(void);

void sim_capture_record(sim_stream *stream, sim_operation *operation);
sim_capture_point sim_capture_point_of(const sim_stream *stream);
sim_result sim_capture_join(sim_stream *stream, sim_capture_point point);
void sim_capture_abandon(sim_stream *stream);

#endif
