#include "transfer/pipeline.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "policy/reading.h"

enum { SLEEPS_BEFORE_GROWING = 2 };

/* A carrier with no chunk waits this long for one, which costs less than being hired and leasing again. */
enum { REST_NS = 2000000 };

typedef struct turn {
    char *host;
    void *event;    /* of a whole slot */
    uint64_t batch; /* of a part */
    size_t chunk;
    bool pending;
} turn;

struct hr_carrier {
    hr_pipeline *pipeline;
    uint64_t deadline; /* for taking another chunk */
    hr_slot *slots[2];
    hr_share share; /* in place of those */
    turn turns[HR_MOST_SLOT_PARTS];
    size_t turn_count;
    size_t current;
    size_t next_chunk; /* of the run that it has claimed */
    size_t end_chunk;
    size_t sleeps; /* in a row */
    bool moved;
    bool leased; /* all the slots that it will */
    bool uses_outbox;
    char *scratch; /* owned */
};

void hr_pipeline_note(hr_pipeline *pipeline, hr_status status) {
    if (status == HR_OK) return;
    hr_lock(&pipeline->lock);
    if (!pipeline->failed) {
        pipeline->status = status;
        hr_message_save(&pipeline->message);
        pipeline->failed = true;
    }
    hr_wake_all(&pipeline->offered);
    hr_wake_all(&pipeline->changed);
    hr_unlock(&pipeline->lock);
}

hr_status hr_pipeline_status(hr_pipeline *pipeline) {
    if (!pipeline->failed) return HR_OK;
    hr_message_restore(&pipeline->message);
    return pipeline->status;
}

static bool has_work(const hr_pipeline *self) { return !self->failed && self->next_chunk < self->chunks; }

static bool can_go_on(const hr_carrier *carrier) {
    if (carrier->pipeline->failed || (carrier->leased && carrier->turn_count == 0)) return false;
    return carrier->next_chunk < carrier->end_chunk || has_work(carrier->pipeline);
}

static bool has_time(const hr_carrier *carrier) {
    return carrier->deadline == UINT64_MAX || hr_now_ns() < carrier->deadline;
}

/* Runs shorten towards the end, so that the threads finish together. */
static bool claim_run(hr_carrier *carrier) {
    hr_pipeline *self = carrier->pipeline;
    size_t longest = carrier->deadline == UINT64_MAX ? hr_max(self->job.longest_run, 1) : 1;
    size_t threads = hr_max(self->job.threads, self->job.threads_when_waiting);
    size_t first = self->next_chunk;
    size_t length;

    do {
        size_t left = self->chunks - first;

        if (left == 0) return false;
        length = hr_min(hr_clamp(left / threads / 2, hr_max(self->job.shortest_run, 1), longest), left);
    } while (!atomic_compare_exchange_weak(&self->next_chunk, &first, first + length));
    carrier->next_chunk = first;
    carrier->end_chunk = first + length;
    return true;
}

static bool claim(hr_carrier *carrier, size_t *chunk) {
    hr_pipeline *self = carrier->pipeline;

    if (self->failed || (carrier->next_chunk == carrier->end_chunk && !claim_run(carrier))) return false;
    *chunk = carrier->next_chunk++;
    if (carrier->moved) return true;
    carrier->moved = true;
    hr_lock(&self->lock);
    self->most_moving = hr_max(self->most_moving, ++self->moving);
    hr_unlock(&self->lock);
    return true;
}

static hr_status retire(hr_carrier *carrier, turn *which) {
    const hr_job *job = &carrier->pipeline->job;
    bool pending = which->pending;

    which->pending = false;
    /* Even for a chunk that failed, or another thread could send its copies after the slot is returned. */
    if (which->batch) HR_TRY(hr_outbox_wait(&carrier->pipeline->outbox, which->batch));
    if (!pending) return HR_OK;
    if (which->event) HR_TRY(job->device->driver->event_synchronize(which->event));
    return job->finish && !carrier->pipeline->failed ? job->finish(job->context, which->chunk, which->host) : HR_OK;
}

static void add_whole(hr_carrier *carrier, const hr_slot *slot) {
    carrier->turns[carrier->turn_count++] = (turn){.host = slot->host, .event = slot->event};
}

/* What a slot adds to the size of a batch. The link idles between batches, so they are as large as can be while some
 * are on the link and others fill, and smaller parts allow larger ones. Chunks fall a little short of their part. */
static size_t batch_share(const hr_job *job) {
    size_t share = job->device->policy.chunk_size * job->parts / HR_MOST_SLOT_PARTS / 3;

    return hr_outbox_batches(job->device) ? share - share / 16 : 0;
}

static void add_parts(hr_carrier *carrier, const hr_slot *slot) {
    const hr_job *job = &carrier->pipeline->job;

    for (; carrier->turn_count < job->parts; carrier->turn_count++) {
        carrier->turns[carrier->turn_count].host =
            slot->host + job->device->policy.chunk_size / job->parts * carrier->turn_count;
    }
    carrier->uses_outbox = true;
    carrier->pipeline->outbox.batch_size += batch_share(job);
}

static hr_status lease_share(hr_carrier *carrier) {
    carrier->leased = true;
    HR_TRY(hr_share_take(&carrier->pipeline->shares, &carrier->share));
    if (carrier->share.pinned) carrier->pipeline->pinned_used = true;
    carrier->turns[carrier->turn_count++] = (turn){.host = carrier->share.host, .event = carrier->share.event};
    return HR_OK;
}

/* Slots are leased one at a time, as they are needed, so pinning overlaps copying. */
static hr_status lease(hr_carrier *carrier) {
    hr_pipeline *self = carrier->pipeline;
    bool is_first = carrier->turn_count == 0;
    hr_slot **slot = &carrier->slots[is_first ? 0 : 1];

    if (self->job.sharers > 0 && self->job.slots != HR_NO_SLOTS) return lease_share(carrier);
    *slot = self->job.slots == HR_NO_SLOTS ? NULL : hr_pool_lease_staging(self->pool);
    carrier->leased = !*slot || !is_first || self->job.parts > 1;
    if (*slot) {
        self->pinned_used = true;
        (self->job.parts > 1 ? add_parts : add_whole)(carrier, *slot);
    } else if (self->job.slots == HR_NO_SLOTS) {
        carrier->turn_count = 1;
    } else if (is_first && self->job.slots == HR_ANY_SLOTS) {
        HR_TRY(hr_pool_lease_pageable(self->pool, slot));
        add_whole(carrier, *slot);
    }
    return HR_OK;
}

static hr_status step(hr_carrier *carrier) {
    const hr_job *job = &carrier->pipeline->job;
    size_t chunk;

    /* Beside a wait for storage, the wait for one copy is nothing, and a second slot is of no use. */
    bool waits = carrier->turn_count > 0 && (carrier->sleeps > 0 || carrier->pipeline->grown);
    if (!carrier->leased && !waits) HR_TRY(lease(carrier));
    if (carrier->turn_count == 0) return HR_OK;
    carrier->current = (carrier->current + 1) % carrier->turn_count;
    turn *current = &carrier->turns[carrier->current];
    HR_TRY(retire(carrier, current));
    if (!claim(carrier, &chunk)) return HR_OK;

    current->chunk = chunk;
    HR_TRY(job->start(job->context, chunk, carrier, current->host));
    if (current->event) HR_TRY(job->device->driver->event_record(current->event, carrier->pipeline->stream->native));
    current->pending = true;
    return HR_OK;
}

/* Finishes the carrier's chunks, the oldest first. */
static hr_status drain(hr_carrier *carrier) {
    hr_pipeline *self = carrier->pipeline;

    for (size_t i = 1; i <= carrier->turn_count; i++) {
        hr_pipeline_note(self, retire(carrier, &carrier->turns[(carrier->current + i) % carrier->turn_count]));
    }
    /* After a failure, copies may be running that no event marks. */
    return self->failed ? self->job.device->driver->stream_synchronize(self->stream->native) : HR_OK;
}

/* Returns with none of the carrier's copies running, so a later failure to enter the device strands none. */
static hr_status run_stint(hr_carrier *carrier) {
    do {
        hr_pipeline_note(carrier->pipeline, step(carrier));
    } while (can_go_on(carrier) && !hr_process_is_exiting() && has_time(carrier));
    return carrier->moved ? drain(carrier) : HR_OK;
}

/* Whether the carrier stays. It leaves under the lock, so that chunks which come later find it gone. */
static bool rest(hr_carrier *carrier, bool is_worker) {
    hr_pipeline *self = carrier->pipeline;
    uint64_t until = hr_now_ns() + REST_NS;

    hr_lock(&self->lock);
    self->resting++;
    while (is_worker && !self->complete && !self->failed && !can_go_on(carrier) && hr_now_ns() < until)
        hr_wait_until(&self->offered, &self->lock, until);
    self->resting--;
    bool stays = can_go_on(carrier) && has_time(carrier);
    if (!stays) self->moving -= carrier->moved;
    if (!stays && --self->carriers == 0) hr_wake_all(&self->changed);
    hr_unlock(&self->lock);
    return stays;
}

/* For a thread that has been counted among the carriers. */
static void carry(hr_pipeline *self, bool is_worker, uint64_t deadline) {
    hr_carrier carrier = {.pipeline = self, .deadline = deadline};

    do {
        hr_status status = HR_OK;

        if (can_go_on(&carrier)) HR_ON_DEVICE(status, self->job.device, run_stint(&carrier));
        hr_pipeline_note(self, status);
    } while (rest(&carrier, is_worker));
    if (carrier.uses_outbox) self->outbox.batch_size -= batch_share(&self->job);
    hr_pool_return(self->pool, carrier.slots[0]);
    hr_pool_return(self->pool, carrier.slots[1]);
    hr_share_return(&self->shares, &carrier.share);
    hr_aligned_free(carrier.scratch);
}

static void worker_task(void *argument) { carry(argument, true, UINT64_MAX); }

static void hire(hr_pipeline *self, size_t wanted) {
    for (bool hired = true; hired && wanted > 0; wanted--) {
        hr_lock(&self->lock);
        hired = has_work(self) && self->carriers < (self->grown ? self->job.threads_when_waiting : self->job.threads);
        self->carriers += hired;
        hr_unlock(&self->lock);
        if (!hired || hr_crew_hire(&self->crew)) continue;

        hired = false;
        hr_lock(&self->lock);
        if (--self->carriers == 0) hr_wake_all(&self->changed);
        hr_unlock(&self->lock);
    }
}

hr_status hr_carrier_copy(hr_carrier *carrier, hr_direction direction, const hr_tile *tile) {
    hr_pipeline *self = carrier->pipeline;

    if (carrier->uses_outbox) return hr_outbox_post(&self->outbox, tile, &carrier->turns[carrier->current].batch);
    return self->job.device->driver->host_copy(direction, tile, self->stream->native);
}

hr_status hr_carrier_scratch(hr_carrier *carrier, char **out) {
    if (!carrier->scratch) carrier->scratch = hr_aligned_allocate(HR_DIRECT_ALIGNMENT, HR_SCRATCH_SIZE);
    *out = carrier->scratch;
    return *out ? HR_OK : hr_fail_memory("a reader's buffer");
}

size_t hr_carrier_run_end(const hr_carrier *carrier) { return carrier->end_chunk; }

void hr_carrier_report(hr_carrier *carrier, bool slept) {
    hr_pipeline *self = carrier->pipeline;

    carrier->sleeps = slept ? carrier->sleeps + 1 : 0;
    if (carrier->sleeps == SLEEPS_BEFORE_GROWING && self->job.threads_when_waiting > self->job.threads &&
        !atomic_exchange(&self->grown, true)) {
        hire(self, self->job.threads_when_waiting - self->job.threads);
    }
}

/* No more than there are slots' worth of chunks, as each pins a slot. */
static size_t threads_for(const hr_job *job, size_t chunks) {
    return hr_divide_up(chunks, hr_max(hr_max(job->parts, job->shortest_run), 1));
}

hr_status hr_pipeline_open(hr_pipeline *pipeline, const hr_job *job) {
    hr_status status;

    *pipeline = (hr_pipeline){.job = *job};
    HR_TRY(hr_pool_of(job->device, &pipeline->pool));
    HR_ON_DEVICE(status, job->device, hr_pool_lease_stream(pipeline->pool, &pipeline->stream));
    HR_TRY(status);
    hr_mutex_init(&pipeline->lock);
    hr_condition_init(&pipeline->offered);
    hr_condition_init(&pipeline->changed);
    hr_shares_init(&pipeline->shares, job->device, pipeline->pool, job->sharers);
    hr_crew_init(&pipeline->crew, job->sharers > 0 ? &pipeline->workers : &job->device->workers, worker_task, pipeline);
    if (job->sharers > 0) pipeline->crew.most = 2 * job->threads; /* some may still be leaving */
    if (job->parts > 1) {
        /* Without batches, waiting saves only events for the smallest copies. */
        size_t least = hr_outbox_batches(job->device) ? 1 : job->device->policy.chunk_size / job->parts / 2;

        hr_outbox_init(&pipeline->outbox, job->device, pipeline->stream->native, least);
    }
    return HR_OK;
}

static void stock(hr_pipeline *self, size_t threads) {
    hr_entry entry;

    if (self->job.parts <= 1 || threads < 2 || self->pinned_used) return;
    hr_status status = hr_device_enter(self->job.device, &entry);
    hr_pipeline_note(self, status);
    if (status != HR_OK) return;
    hr_pool_stock(self->pool, hr_min(threads, self->job.threads));
    hr_device_leave(self->job.device, &entry);
}

void hr_pipeline_extend(hr_pipeline *pipeline, size_t chunks, bool hires) {
    hr_lock(&pipeline->lock);
    pipeline->chunks = hr_max(pipeline->chunks, chunks);
    size_t wanted = threads_for(&pipeline->job, pipeline->chunks - pipeline->next_chunk);
    wanted -= hr_min(wanted, pipeline->resting);
    hr_unlock(&pipeline->lock);
    hr_wake_all(&pipeline->offered);
    if (hires) stock(pipeline, wanted);
    if (hires) hire(pipeline, wanted);
    if (!hires) hr_pipeline_wake(pipeline);
}

void hr_pipeline_wake(hr_pipeline *pipeline) {
    hr_lock(&pipeline->lock);
    hr_unlock(&pipeline->lock);
    hr_wake_all(&pipeline->changed);
}

static bool is_over(const hr_pipeline *self, const _Atomic uint64_t *left) {
    return *left == 0 || (self->failed && self->carriers == 0);
}

bool hr_pipeline_await(hr_pipeline *pipeline, const _Atomic uint64_t *left, uint64_t deadline_ns) {
    hr_lock(&pipeline->lock);
    for (bool in_time = true; in_time && !is_over(pipeline, left); in_time = hr_now_ns() < deadline_ns) {
        if (pipeline->carriers == 0 && has_work(pipeline)) {
            pipeline->carriers++;
            hr_unlock(&pipeline->lock);
            carry(pipeline, false, deadline_ns);
            hr_lock(&pipeline->lock);
        } else if (hr_now_ns() < deadline_ns) {
            hr_wait_until(&pipeline->changed, &pipeline->lock, deadline_ns);
        }
    }
    bool over = is_over(pipeline, left);
    hr_unlock(&pipeline->lock);
    return over;
}

hr_status hr_pipeline_flush(hr_pipeline *pipeline, void *event) {
    if (pipeline->job.parts > 1) HR_TRY(hr_outbox_flush(&pipeline->outbox));
    return event ? pipeline->job.device->driver->event_record(event, pipeline->stream->native) : HR_OK;
}

static void tick(hr_pipeline *self) {
    if (self->job.tick && !self->failed) hr_pipeline_note(self, self->job.tick(self->job.context));
}

void hr_pipeline_close(hr_pipeline *pipeline, hr_job_outcome *outcome) {
    if (pipeline->stream) {
        hr_lock(&pipeline->lock);
        pipeline->complete = true;
        hr_unlock(&pipeline->lock);
        hr_wake_all(&pipeline->offered);
        if (!has_work(pipeline)) hr_crew_recall(&pipeline->crew);
        while (pipeline->job.tick && !hr_crew_wait(&pipeline->crew, hr_now_ns() + HR_TICK_NS)) tick(pipeline);
        hr_crew_finish(&pipeline->crew);
        if (pipeline->job.sharers > 0) hr_workers_stop(&pipeline->workers);
        pipeline->carriers = 0;
        if (pipeline->job.parts > 1) hr_outbox_destroy(&pipeline->outbox);
        hr_pool_return_stream(pipeline->pool, pipeline->stream);
        pipeline->stream = NULL;
    }
    *outcome = (hr_job_outcome){.threads = pipeline->most_moving, .pinned = pipeline->pinned_used};
}

void hr_pipeline_destroy(hr_pipeline *pipeline) {
    hr_condition_destroy(&pipeline->offered);
    hr_condition_destroy(&pipeline->changed);
    hr_shares_destroy(&pipeline->shares);
    hr_mutex_destroy(&pipeline->lock);
}

/* Until there is no chunk left, or no slot for this thread. */
static void carry_here(hr_pipeline *self) {
    for (size_t before = SIZE_MAX; has_work(self) && self->next_chunk != before;) {
        before = self->next_chunk;
        hr_lock(&self->lock);
        self->carriers++;
        hr_unlock(&self->lock);
        carry(self, false, self->job.tick ? hr_now_ns() + HR_TICK_NS : UINT64_MAX);
        if (!self->job.tick) return;
        if (has_work(self)) tick(self);
    }
}

hr_status hr_pipeline_run(const hr_job *job, hr_job_outcome *outcome) {
    bool supervises = job->tick && job->chunks > 1;
    hr_pipeline self;

    *outcome = (hr_job_outcome){0};
    if (job->chunks == 0) return HR_OK;
    HR_TRY(hr_pipeline_open(&self, job));
    self.chunks = job->chunks;
    self.complete = true;

    hire(&self, hr_min(job->threads, threads_for(job, job->chunks)) - !supervises);
    if (!supervises || self.crew.busy == 0) carry_here(&self);
    hr_pipeline_close(&self, outcome);
    hr_status status = hr_pipeline_status(&self);
    hr_pipeline_destroy(&self);
    return status;
}
