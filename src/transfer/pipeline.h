/* The pipeline that staged copies and loads share. Each thread takes the next chunk and starts it in one of its
 * slots, while the link works on its earlier ones. It has two whole slots, or the parts of one. */
#ifndef HR_TRANSFER_PIPELINE_H
#define HR_TRANSFER_PIPELINE_H

#include "transfer/pool.h"

/* One thread's part in a pipeline. */
typedef struct hr_lane hr_lane;

typedef enum hr_slot_need {
    HR_NO_SLOTS,     /* the job reaches the device's memory itself */
    HR_PINNED_SLOTS, /* a thread that gets none does nothing */
    HR_ANY_SLOTS,    /* a thread that gets no pinned slot uses pageable memory */
} hr_slot_need;

typedef struct hr_job {
    hr_device *device;
    void *context;
    size_t chunks;
    size_t threads;
    size_t threads_when_waiting; /* see hr_lane_report() */
    size_t longest_run;          /* optional: how many consecutive chunks a thread may take at once */
    hr_slot_need slots;
    /* Optional, from hr_policy_slot_parts(): each chunk fits this share of a slot, and only uploads single rows. */
    size_t parts;

    /* On any thread. `start` fills the slot, queues copies on it, or both; `finish`, which is optional, runs once those
     * copies are done. */
    hr_status (*start)(void *context, size_t chunk, hr_lane *lane, char *slot);
    hr_status (*finish)(void *context, size_t chunk, const char *slot);

    /* Optional, on the calling thread and outside the device. With either, that thread moves chunks only if no worker
     * can. `prepare` runs for each chunk in order, before it starts; `tick` about 20 times a second. */
    hr_status (*prepare)(void *context, size_t chunk);
    hr_status (*tick)(void *context);
} hr_job;

typedef struct hr_job_outcome {
    size_t threads; /* that moved a chunk; 0 after a success means that no pinned slot could be had */
    bool pinned;    /* a pinned slot was used */
} hr_job_outcome;

/* Returns when no thread and no copy is at work any more, with the first failure and its message. */
hr_status hr_pipeline_run(const hr_job *job, hr_job_outcome *outcome);

/* For `start`: queues a copy between the current slot, where `tile->host` lies, and the device. */
hr_status hr_lane_copy(hr_lane *lane, hr_direction direction, const hr_tile *tile);

/* For `start`: HR_SCRATCH_SIZE bytes of ordinary memory that are this thread's until the job ends. */
enum { HR_SCRATCH_SIZE = 512 * 1024 };
hr_status hr_lane_scratch(hr_lane *lane, char **out);

/* For `start`: says whether it slept for its data. If it keeps doing so, the CPUs are not the limit and more
 * threads join. */
void hr_lane_report(hr_lane *lane, bool slept);

#endif
