#include "transfer/pipeline.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "transfer/outbox.h"

enum { TICK_NS = 50000000, SLEEPS_BEFORE_GROWING = 2 };

/* The lanes' slots hold this many batches, so that some are on the link while others fill. */
enum { BATCHES_IN_SLOTS = 8 };

typedef struct pipeline {
    const hr_job *job;
    hr_pool *pool;
    /* One for all threads: on an H100, a stream for each slot or thread was no faster. */
    hr_own_stream *stream;
    hr_outbox *outbox; /* if the job has parts */
    hr_crew crew;
    uint64_t next_tick; /* the calling thread's */
    atomic_size_t next_chunk;
    atomic_size_t prepared;
    atomic_size_t threads_used;
    atomic_bool pinned_used;
    atomic_bool grown;
    atomic_bool failed;

    hr_mutex lock;
    hr_condition changed; /* `prepared` or `failed` */
    hr_status status;
    hr_message message;
} pipeline;

typedef struct turn {
    char *host;
    void *event;    /* of a whole slot */
    uint64_t batch; /* of a part */
    size_t chunk;
    bool pending;
} turn;

struct hr_lane {
    pipeline *pipeline;
    hr_slot *slots[2];
    turn turns[HR_MOST_SLOT_PARTS];
    size_t turn_count;
    size_t current;
    size_t next_chunk; /* of the run that it has claimed */
    size_t end_chunk;
    size_t moved;
    size_t sleeps; /* in a row */
    bool leased;   /* all the slots that it will */
    bool uses_outbox;
    char *scratch; /* owned */
};

static void note(pipeline *self, hr_status status) {
    if (status == HR_OK) return;
    hr_lock(&self->lock);
    if (!self->failed) {
        self->status = status;
        hr_message_save(&self->message);
        self->failed = true;
    }
    hr_wake_all(&self->changed);
    hr_unlock(&self->lock);
}

static bool has_work(const pipeline *self) { return !self->failed && self->next_chunk < self->job->chunks; }

static bool lane_has_work(const hr_lane *lane) {
    return has_work(lane->pipeline) || (!lane->pipeline->failed && lane->next_chunk < lane->end_chunk);
}

/* Runs shorten towards the end, so that the threads finish together. */
static void claim_run(hr_lane *lane) {
    const hr_job *job = lane->pipeline->job;
    size_t length = 1;

    if (job->longest_run > 1) {
        size_t left = job->chunks - hr_min(lane->pipeline->next_chunk, job->chunks);

        length = hr_clamp(left / hr_max(job->threads, job->threads_when_waiting) / 2, 1, job->longest_run);
    }
    lane->next_chunk = atomic_fetch_add(&lane->pipeline->next_chunk, length);
    lane->end_chunk = hr_min(lane->next_chunk + length, job->chunks);
}

static bool claim(hr_lane *lane, size_t *chunk) {
    pipeline *self = lane->pipeline;

    if (lane->next_chunk >= lane->end_chunk) claim_run(lane);
    if (lane->next_chunk >= lane->end_chunk) return false;
    *chunk = lane->next_chunk++;
    if (*chunk >= self->prepared) {
        hr_lock(&self->lock);
        while (*chunk >= self->prepared && !self->failed) hr_wait(&self->changed, &self->lock);
        hr_unlock(&self->lock);
    }
    return !self->failed;
}

static hr_status retire(hr_lane *lane, turn *which) {
    const hr_job *job = lane->pipeline->job;
    bool pending = which->pending;

    which->pending = false;
    /* Even for a chunk that failed, or another thread could send its copies after the slot is returned. */
    if (which->batch) HR_TRY(hr_outbox_wait(lane->pipeline->outbox, which->batch));
    if (!pending) return HR_OK;
    if (which->event) HR_TRY(job->device->driver->event_synchronize(which->event));
    return job->finish && !lane->pipeline->failed ? job->finish(job->context, which->chunk, which->host) : HR_OK;
}

static void add_whole(hr_lane *lane, const hr_slot *slot) {
    lane->turns[lane->turn_count++] = (turn){.host = slot->host, .event = slot->event};
}

static void add_parts(hr_lane *lane, const hr_slot *slot) {
    const hr_job *job = lane->pipeline->job;

    for (; lane->turn_count < job->parts; lane->turn_count++) {
        lane->turns[lane->turn_count].host =
            slot->host + job->device->policy.chunk_size / job->parts * lane->turn_count;
    }
    lane->uses_outbox = true;
}

/* Slots are leased one at a time, as they are needed, so pinning overlaps copying. */
static hr_status lease(hr_lane *lane) {
    pipeline *self = lane->pipeline;
    bool is_first = lane->turn_count == 0;
    hr_slot **slot = &lane->slots[is_first ? 0 : 1];

    *slot = self->job->slots == HR_NO_SLOTS ? NULL : hr_pool_lease_staging(self->pool);
    lane->leased = !*slot || !is_first || self->outbox;
    if (*slot) {
        self->pinned_used = true;
        (self->outbox ? add_parts : add_whole)(lane, *slot);
    } else if (self->job->slots == HR_NO_SLOTS) {
        lane->turn_count = 1;
    } else if (is_first && self->job->slots == HR_ANY_SLOTS) {
        HR_TRY(hr_pool_lease_pageable(self->pool, slot));
        add_whole(lane, *slot);
    }
    return HR_OK;
}

static hr_status step(hr_lane *lane, bool *more) {
    const hr_job *job = lane->pipeline->job;
    size_t chunk;

    *more = false;
    /* Beside a wait for storage, the wait for one copy is nothing, and a second slot is of no use. */
    bool waits = lane->turn_count > 0 && (lane->sleeps > 0 || lane->pipeline->grown);
    if (!lane->leased && !waits) HR_TRY(lease(lane));
    if (lane->turn_count == 0) return HR_OK;
    lane->current = (lane->current + 1) % lane->turn_count;
    turn *current = &lane->turns[lane->current];
    HR_TRY(retire(lane, current));
    if (!claim(lane, &chunk)) return HR_OK;

    *more = true;
    lane->moved++;
    current->chunk = chunk;
    HR_TRY(job->start(job->context, chunk, lane, current->host));
    if (current->event) HR_TRY(job->device->driver->event_record(current->event, lane->pipeline->stream->native));
    current->pending = true;
    return HR_OK;
}

static void tick_if_due(pipeline *self) {
    if (hr_now_ns() < self->next_tick) return;
    if (self->job->tick && !self->failed) note(self, self->job->tick(self->job->context));
    self->next_tick = hr_now_ns() + TICK_NS;
}

/* Finishes the lane's chunks, the oldest first. */
static hr_status drain(hr_lane *lane) {
    pipeline *self = lane->pipeline;

    for (size_t i = 1; i <= lane->turn_count; i++) {
        note(self, retire(lane, &lane->turns[(lane->current + i) % lane->turn_count]));
    }
    /* After a failure, copies may be running that no event marks. */
    return self->failed ? self->job->device->driver->stream_synchronize(self->stream->native) : HR_OK;
}

/* Returns with none of the lane's copies running, so a later failure to enter the device strands none. */
static hr_status run_stint(hr_lane *lane, bool ticks, bool *more) {
    pipeline *self = lane->pipeline;

    do {
        note(self, step(lane, more));
    } while (*more && lane_has_work(lane) && !hr_process_is_exiting() && !(ticks && hr_now_ns() >= self->next_tick));
    return lane->moved > 0 ? drain(lane) : HR_OK;
}

static void run_lane(pipeline *self, bool calling_thread) {
    hr_lane lane = {.pipeline = self};
    bool ticks = calling_thread && self->job->tick;
    hr_status status;

    for (bool more = true; more && lane_has_work(&lane);) {
        HR_ON_DEVICE(status, self->job->device, run_stint(&lane, ticks, &more));
        note(self, status);
        if (ticks) tick_if_due(self);
    }
    if (lane.moved > 0) self->threads_used++;
    hr_pool_return(self->pool, lane.slots[0]);
    hr_pool_return(self->pool, lane.slots[1]);
    hr_aligned_free(lane.scratch);
}

static void worker_task(void *argument) { run_lane(argument, false); }

static size_t hire(pipeline *self, size_t wanted) {
    size_t hired = 0;

    while (hired < wanted && has_work(self) && hr_crew_hire(&self->crew)) hired++;
    return hired;
}

hr_status hr_lane_copy(hr_lane *lane, hr_direction direction, const hr_tile *tile) {
    if (lane->uses_outbox) return hr_outbox_post(lane->pipeline->outbox, tile, &lane->turns[lane->current].batch);
    return lane->pipeline->job->device->driver->host_copy(direction, tile, lane->pipeline->stream->native);
}

hr_status hr_lane_scratch(hr_lane *lane, char **out) {
    if (!lane->scratch) lane->scratch = hr_aligned_allocate(HR_ALIGNMENT, HR_SCRATCH_SIZE);
    *out = lane->scratch;
    return *out ? HR_OK : hr_fail_memory("a reader's buffer");
}

void hr_lane_report(hr_lane *lane, bool slept) {
    pipeline *self = lane->pipeline;
    const hr_job *job = self->job;

    lane->sleeps = slept ? lane->sleeps + 1 : 0;
    if (lane->sleeps == SLEEPS_BEFORE_GROWING && job->threads_when_waiting > job->threads &&
        !atomic_exchange(&self->grown, true)) {
        hire(self, job->threads_when_waiting - job->threads);
    }
}

static void prepare_all(pipeline *self) {
    const hr_job *job = self->job;

    for (size_t chunk = 0; chunk < job->chunks && !self->failed; chunk++) {
        note(self, job->prepare(job->context, chunk));
        hr_lock(&self->lock);
        self->prepared = chunk + 1;
        hr_wake_all(&self->changed);
        hr_unlock(&self->lock);
        tick_if_due(self);
    }
}

/* No more than the job has slots' worth of chunks, as each pins a slot. */
static size_t thread_count(const hr_job *job) {
    return hr_min(job->threads, hr_divide_up(job->chunks, hr_max(job->parts, 1)));
}

static size_t batch_size(const hr_job *job) {
    const hr_policy *policy = &job->device->policy;
    size_t share = hr_min(thread_count(job), policy->most_slots) * policy->chunk_size / BATCHES_IN_SLOTS;

    /* Chunks fall a little short of their part. Without batches, waiting saves only events for the smallest copies. */
    return hr_outbox_batches(job->device) ? share - share / 16 : policy->chunk_size / job->parts / 2;
}

static void run(pipeline *self) {
    const hr_job *job = self->job;
    size_t threads = thread_count(job);
    bool supervises = (job->prepare || job->tick) && job->chunks > 1;
    size_t hired = hire(self, supervises ? threads : threads - 1);

    if (job->prepare) prepare_all(self);
    if (!supervises || hired == 0) run_lane(self, true);
    if (!has_work(self)) hr_crew_recall(&self->crew);
    while (job->tick && !hr_crew_wait(&self->crew, self->next_tick)) tick_if_due(self);
}

hr_status hr_pipeline_run(const hr_job *job, hr_job_outcome *outcome) {
    pipeline self = {.job = job, .prepared = job->prepare ? 0 : job->chunks, .next_tick = hr_now_ns() + TICK_NS};
    hr_outbox outbox;

    *outcome = (hr_job_outcome){0};
    if (job->chunks == 0) return HR_OK;
    HR_TRY(hr_pool_of(job->device, &self.pool));
    HR_ON_DEVICE(self.status, job->device, hr_pool_lease_stream(self.pool, &self.stream));
    if (self.status != HR_OK) return self.status;
    hr_mutex_init(&self.lock);
    hr_condition_init(&self.changed);
    hr_crew_init(&self.crew, &job->device->workers, worker_task, &self);
    if (job->parts > 1) {
        hr_outbox_init(&outbox, job->device, self.stream->native, batch_size(job));
        self.outbox = &outbox;
    }

    run(&self);

    hr_crew_finish(&self.crew);
    if (self.outbox) hr_outbox_destroy(self.outbox);
    hr_pool_return_stream(self.pool, self.stream);
    hr_condition_destroy(&self.changed);
    hr_mutex_destroy(&self.lock);
    *outcome = (hr_job_outcome){.threads = self.threads_used, .pinned = self.pinned_used};
    if (self.failed) hr_message_restore(&self.message);
    return self.status;
}
