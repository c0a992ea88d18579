/* The pipeline that staged copies, loads and saves share. Each thread takes the next chunk and starts it in one of its
 * slots, while the link works on its earlier ones. It has two whole slots, or the parts of one. */
#ifndef HR_TRANSFER_PIPELINE_H
#define HR_TRANSFER_PIPELINE_H

#include "transfer/outbox.h"
#include "transfer/pool.h"
#include "transfer/shares.h"

/* One thread's part in a pipeline. */
typedef struct hr_carrier hr_carrier;

typedef enum hr_slot_need {
    HR_NO_SLOTS,     /* the job reaches the device's memory itself */
    HR_PINNED_SLOTS, /* a thread that gets none does nothing */
    HR_ANY_SLOTS,    /* a thread that gets no pinned slot uses pageable memory */
} hr_slot_need;

typedef struct hr_job {
    hr_device *device;
    void *context;
    size_t chunks; /* for hr_pipeline_run() */
    size_t threads;
    size_t threads_when_waiting; /* see hr_carrier_report() */
    size_t longest_run;          /* optional: how many consecutive chunks a thread may take at once */
    size_t shortest_run;         /* optional, likewise */
    size_t sharers; /* optional, up to HR_MOST_SHARERS: each chunk fits this share of a slot, which is all that a thread
                       gets */
    hr_slot_need slots;
    size_t parts; /* optional, up to HR_MOST_SLOT_PARTS: each chunk fits this share of a slot, and only uploads */

    /* On any thread. `start` fills the slot, queues copies on it, or both; `finish`, which is optional, runs once those
     * copies are done. */
    hr_status (*start)(void *context, size_t chunk, hr_carrier *carrier, char *slot);
    hr_status (*finish)(void *context, size_t chunk, const char *slot);

    /* Optional: about 20 times a second, on the thread that runs or closes the pipeline, and outside the device. That
     * thread then moves chunks only if no worker can. */
    hr_status (*tick)(void *context);
} hr_job;

enum { HR_TICK_NS = 50000000 };

typedef struct hr_job_outcome {
    size_t threads; /* the most that moved chunks at once; 0 after a success means that no pinned slot could be had */
    bool pinned;    /* a pinned slot was used */
} hr_job_outcome;

/* Returns when no thread and no copy is at work any more, with the first failure and its message. */
hr_status hr_pipeline_run(const hr_job *job, hr_job_outcome *outcome);

/* For `start`: queues a copy between the current slot, where `tile->host` lies, and the device. */
hr_status hr_carrier_copy(hr_carrier *carrier, hr_direction direction, const hr_tile *tile);

/* For `start`: HR_SCRATCH_SIZE bytes of ordinary memory that are this thread's, aligned for direct reads. */
enum { HR_SCRATCH_SIZE = 512 * 1024 };
hr_status hr_carrier_scratch(hr_carrier *carrier, char **out);

/* For `start`: the end of the run of chunks that this thread is to move one after another. */
size_t hr_carrier_run_end(const hr_carrier *carrier);

/* For `start`: says whether it slept for its data. If it keeps doing so, the CPUs are not the limit and more
 * threads join. */
void hr_carrier_report(hr_carrier *carrier, bool slept);

/* A pipeline that is given its chunks while it runs. With none to move it soon holds no thread and no slot.
 * Its fields are its own, and it must not move. */
typedef struct hr_pipeline {
    hr_job job;
    hr_pool *pool;
    hr_own_stream *stream; /* one for all threads; NULL once it is closed */
    hr_outbox outbox;      /* if the job has parts */
    hr_shares shares;      /* if it has sharers */
    hr_workers workers;    /* likewise: they are too many to take from the device's, or to keep */
    hr_crew crew;
    atomic_size_t next_chunk;
    atomic_size_t chunks; /* that may start */
    atomic_bool pinned_used;
    atomic_bool grown;
    atomic_bool failed;

    hr_mutex lock;        /* over what follows */
    hr_condition offered; /* for carriers that rest */
    hr_condition changed; /* for hr_pipeline_await() */
    size_t carriers;
    size_t resting;
    size_t moving; /* carriers that have had a chunk */
    size_t most_moving;
    bool complete; /* no more chunks will come */
    hr_status status;
    hr_message message;
} hr_pipeline;

/* After a success, end with hr_pipeline_close() and hr_pipeline_destroy(). The calls between are thread-safe. */
hr_status hr_pipeline_open(hr_pipeline *pipeline, const hr_job *job);

/* Lets the chunks below this number start. Unless it `hires`, they wait for a thread that awaits them. */
void hr_pipeline_extend(hr_pipeline *pipeline, size_t chunks, bool hires);

/* True once `*left` is 0, or the pipeline has failed and nothing is at work any more; false at the deadline. Whoever
 * brings it to 0 calls hr_pipeline_wake(). If no worker moves the chunks, this thread does, and at least one. */
bool hr_pipeline_await(hr_pipeline *pipeline, const _Atomic uint64_t *left, uint64_t deadline_ns);
void hr_pipeline_wake(hr_pipeline *pipeline);

/* Hands the driver every copy that has been queued so far, and then records `event` unless it is NULL. Between enter
 * and leave. */
hr_status hr_pipeline_flush(hr_pipeline *pipeline, void *event);

/* The first failure stops the pipeline, and is kept with this thread's message. HR_OK does nothing. */
void hr_pipeline_note(hr_pipeline *pipeline, hr_status status);
hr_status hr_pipeline_status(hr_pipeline *pipeline);

/* Waits for the chunks that its workers will still move, and for their copies, and gives back what it took from the
 * device. Doing so again does nothing. */
void hr_pipeline_close(hr_pipeline *pipeline, hr_job_outcome *outcome);
void hr_pipeline_destroy(hr_pipeline *pipeline);

#endif
