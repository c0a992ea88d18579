/* The load beneath the handle and the blocking calls alike: checked items in, bytes on the device out. */
#ifndef HR_LOAD_LOADER_H
#define HR_LOAD_LOADER_H

#include "driver/trace.h"
#include "load/plan.h"
#include "policy/reading.h"
#include "transfer/pipeline.h"

/* A source as a load uses it. Its reader is open only while it has chunks left, so thousands of shards need few
 * descriptors. */
typedef struct hr_input {
    hr_source *source; /* borrowed */
    atomic_size_t chunks_left;
    hr_mutex lock; /* over opening and closing the reader */
    hr_reader reader;
    bool prefetches;
} hr_input;

/* How far some items have come. It changes under the loader's lock. */
typedef struct hr_tally {
    _Atomic uint64_t left; /* bytes whose copies have yet to be queued */
    size_t stamp;          /* the loader's `queued` when the last of the others were */
    atomic_bool used;
} hr_tally;

struct hr_loader {
    hr_device *device; /* a reference */
    hr_load_options options;
    const hr_checkpoint *checkpoint; /* borrowed; NULL for ranges */
    hr_input *inputs;                /* owned */
    size_t input_count;
    hr_arena arena; /* items and their patterns */

    /* The memory is new, so no stream has work for it, and the bytes from each item's end to the next multiple of
     * HR_ALIGNMENT are ours to write. */
    bool owns_memory;

    /* From hr_loader_begin() on. */
    bool begun;
    bool blocks; /* its caller does nothing but wait for it */
    hr_reading reading;
    hr_pipeline pipeline;
    hr_crew watcher; /* of the gates */
    hr_trace range;
    _Atomic uint64_t next_tick;
    _Atomic uint64_t total; /* bytes that have been counted */
    _Atomic uint64_t done;
    _Atomic uint64_t past_cache;

    hr_mutex lock; /* over what follows */
    hr_list chunks;
    hr_list gates;
    size_t opened; /* gates */
    bool watched;
    size_t queued;  /* chunks whose copies are, in any order */
    size_t flushed; /* what `queued` was at a moment whose copies the driver now has */
    size_t arrived; /* the same, for copies that have finished */
    hr_tally all;
};

/* loader.c */

/* Checks the arguments. Whatever it returns, end with hr_loader_end(). `loader` must not move. */
hr_status hr_loader_init(hr_loader *loader, hr_device *device, const hr_load_options *options);

/* The caller then sets each input's source. */
hr_status hr_loader_reserve(hr_loader *loader, size_t inputs);

/* Checks a caller's span, of which the item takes `extent` bytes, and gives the item its address. */
hr_status hr_loader_set_span(const hr_loader *loader, hr_item *item, hr_span span, uint64_t extent);

/* Fails if two dense items overlap on the device. `noun` says what their numbers count. */
hr_status hr_check_overlap(const hr_item *items, size_t count, const char *noun);

/* Chooses the way of reading that suits these items, which need no address. If it `blocks`, they are all of the load.
 */
hr_status hr_loader_begin(hr_loader *loader, const hr_item *expected, size_t count, bool blocks);

/* Adds items to what the load waits for, as hr_loader_begin() does for one that blocks. */
void hr_loader_count(hr_loader *loader, const hr_item *items, size_t count);

/* Queues items that have been counted, and that outlive the loader's threads, behind the work now on `stream`. If they
 * `follow`, all that was queued earlier is written before them. After a failure the caller must fail the load. For one
 * thread at a time. */
hr_status hr_loader_submit(hr_loader *loader, const hr_item *items, size_t count, hr_stream *stream, bool follow);

/* Calls the options' `progress` if that is due. */
void hr_loader_tick(hr_loader *loader);

/* The load's status as a wait gives it. A source that timed out has failed the load, and nobody must wait again. */
hr_status hr_loader_failure(hr_loader *loader);

/* Until the tally's copies are queued. Failure: HR_TIMED_OUT, or the load's own once nothing is at work. */
hr_status hr_loader_await(hr_loader *loader, const hr_tally *tally, uint64_t timeout);

/* For a load that has failed: lets go of the device's threads and stream. Doing so again does nothing. */
void hr_loader_halt(hr_loader *loader);

/* With HR_OK it first waits for all and reports, and else it stops the load. Gives the first failure, and frees what
 * the loader holds. */
hr_status hr_loader_end(hr_loader *loader, hr_status status);

/* For an allocation that has failed. An integrated device's driver may not reclaim the page cache, where these very
 * files may be, so there they are dropped from it. Returns whether they were. */
bool hr_loader_make_room(const hr_loader *loader);

/* gate.c */

/* Holds back the chunks from its own on. */
typedef struct hr_gate {
    size_t chunk;
    hr_event *event; /* owned, optional: until this is done */
    bool follows;    /* until the chunks before it are queued */
} hr_gate;

/* Lets the chunks before the first closed gate start, and has a worker watch that gate. */
void hr_gates_release(hr_loader *loader);

/* The watcher's task. */
void hr_gates_watch(void *loader);

/* For a thread that waits: tries the gates once if no worker could be had for that. Returns whether it should again. */
bool hr_gates_stand_in(hr_loader *loader);

/* chunk.c */

/* Reads one chunk and queues its copies. */
hr_status hr_chunk_move(hr_loader *loader, const hr_chunk *chunk, size_t number, hr_carrier *carrier, char *slot);

/* stretch.c. The chunk's reader is open. */

/* Has one request to a server serve as many of the chunks from `number` to before `end` as lie together. */
void hr_stretch_announce(hr_loader *loader, size_t number, size_t end);

/* Brings a chunk into the page cache, and with it little that the load does not read. */
void hr_stretch_prefetch(hr_loader *loader, size_t number);

/* tensors.c */

/* hr_loader_init() with a checkpoint's files as the inputs, and an item with no address for each chosen tensor. */
hr_status hr_loader_choose(hr_loader *loader, const hr_checkpoint *checkpoint, hr_device *device,
                           const hr_load_options *options, hr_item **items, size_t *count);

#endif
