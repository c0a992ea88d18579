#include "transfer/pool.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"

/* Slots whose memory is one block, so that they come and go together. Most have one. */
typedef struct hr_slab {
    hr_pinned_block block; /* all zero for a pageable slot */
    size_t count;
    hr_slot slots[];
} hr_slab;

/* Guarded by the state lock. */
struct hr_pool {
    hr_device *device;
    hr_pool *next;
    hr_close_hook hook;
    hr_slot *pinned;        /* owned: busy and idle */
    hr_own_stream *streams; /* owned: idle */
    size_t count;           /* pinned slots, with those being made or freed */
    size_t dying;           /* those being freed */
    uint64_t trims;         /* how many have begun */
    size_t staging;         /* staging slots leased or being made */
    size_t visitors;        /* threads that are hiring a freer */
    hr_crew freers;         /* of ended threads' bounces, and of slots that another pool needs */
    bool freeing;           /* one is hired, and has yet to take its last look */
    hr_condition changed;
    unsigned generation;
};

/* A pool with no slot looks this often, and for this long, whether another has made room. */
enum { GLANCE_NS = 200000, PATIENCE_NS = 1000000000 };

static hr_pool *pools;
static hr_thread_key thread_key;
static bool have_thread_key;
static _Thread_local char this_thread;
static const char ended_thread;

static void free_abandoned(void *argument);

static void count_slots(hr_pool *pool) {
    hr_memory_usage *usage = &pool->device->usage;

    usage->staging = usage->bounces = 0;
    for (const hr_slot *slot = pool->pinned; slot; slot = slot->next) {
        if (!slot->dying) *(slot->thread ? &usage->bounces : &usage->staging) += pool->device->policy.chunk_size;
    }
}

/* `link` leads to its slots, which lie together in the pool's list, the first one last. */
static void drop_slab(hr_slot **link) {
    hr_slab *slab = (*link)->slab;

    *link = slab->slots[0].next;
    free(slab);
}

/* In a forked child, whoever held a slot is gone. */
static void notice_fork(hr_pool *pool) {
    if (pool->generation == hr_fork_generation()) return;
    pool->generation = hr_fork_generation();
    pool->count = pool->dying = pool->staging = pool->visitors = 0;
    pool->freeing = false;
    hr_crew_init(&pool->freers, &pool->device->workers, free_abandoned, pool);
    for (hr_slot **link = &pool->pinned, *slot; (slot = *link);) {
        if (slot->dying) {
            drop_slab(link);
            continue;
        }
        link = &slot->next;
        slot->busy = false;
        slot->trim = 0;
        slot->thread = NULL;
        pool->count++;
    }
    count_slots(pool);
    hr_condition_init(&pool->changed);
}

static void lock_pool(hr_pool *pool) {
    hr_lock(hr_state_lock());
    notice_fork(pool);
}

static void free_contents(hr_device *device, hr_slab *slab) {
    hr_entry entry;

    if (slab->slots[0].event && hr_device_enter_to_free(device, &entry)) {
        for (size_t i = 0; i < slab->count && slab->slots[i].event; i++)
            device->driver->event_destroy(slab->slots[i].event);
        hr_device_leave(device, &entry);
    }
    if (!slab->block.host) hr_pages_free(slab->slots[0].host, slab->count * device->policy.chunk_size);
    hr_pinned_block_destroy(device, &slab->block);
}

/* Gives its first slot. */
static hr_status create_slab(hr_device *device, size_t count, bool pinned, hr_slot **out) {
    const size_t size = device->policy.chunk_size;
    hr_slab *slab = calloc(1, sizeof *slab + count * sizeof *slab->slots);

    *out = NULL;
    if (!slab) return hr_fail_memory("a staging slot");
    slab->count = count;
    /* The pages come first, as clearing them needs no turn at the driver's lock, which pinning holds for long. */
    hr_status status = pinned ? hr_pinned_block_create(device, count * size, count, &slab->block) : HR_OK;
    char *host = pinned ? slab->block.host : hr_pages_allocate(count * size);
    if (status == HR_OK && !host) status = hr_fail_memory("a staging slot");
    for (size_t i = 0; i < count && status == HR_OK; i++) {
        slab->slots[i] = (hr_slot){.host = host + i * size, .is_pinned = pinned, .slab = slab};
        status = device->driver->event_create(&slab->slots[i].event);
    }
    if (status == HR_OK) {
        *out = slab->slots;
    } else {
        free_contents(device, slab);
        free(slab);
    }
    return status;
}

static void destroy_streams(hr_device *device, hr_own_stream *list) {
    while (list) {
        hr_own_stream *stream = list;
        hr_entry entry;

        list = stream->next;
        if (hr_device_enter_to_free(device, &entry)) {
            device->driver->stream_destroy(stream->native);
            hr_device_leave(device, &entry);
        }
        free(stream);
    }
}

/* Freeing can wait for the whole device, so slabs go one at a time, and the others can be leased meanwhile. Called
 * with the lock, which it lets go of. */
static void free_slab(hr_pool *pool, hr_slab *slab) {
    hr_slot **link = &pool->pinned;

    for (size_t i = 0; i < slab->count; i++) slab->slots[i].busy = slab->slots[i].dying = true;
    pool->dying += slab->count;
    count_slots(pool);
    hr_unlock(hr_state_lock());
    free_contents(pool->device, slab);
    hr_lock(hr_state_lock());
    pool->dying -= slab->count;
    pool->count -= slab->count;
    while ((*link)->slab != slab) link = &(*link)->next;
    drop_slab(link);
    hr_wake_all(&pool->changed);
}

static bool is_idle(const hr_slab *slab) {
    for (size_t i = 0; i < slab->count; i++) {
        if (slab->slots[i].busy) return false;
    }
    return true;
}

/* Whether a download would still find a slot, or room for one, while these too are being freed. */
static bool can_spare(const hr_pool *pool, const hr_slab *slab) {
    return pool->staging + pool->dying + slab->count < pool->device->policy.most_slots;
}

/* A slot that this trim or an earlier one waits for: an idle one if there is any. */
static hr_slot *find_trimmed(const hr_pool *pool, uint64_t trim) {
    hr_slot *dying = NULL;

    for (hr_slot *slot = pool->pinned; slot; slot = slot->next) {
        if (slot->trim == 0 || slot->trim > trim) continue;
        if (!slot->dying) return slot;
        dying = slot;
    }
    return dying;
}

/* Frees the idle streams, and the idle slots that nobody leases first, and outlasts the frees that others have begun.
 * Called with the lock, which it lets go of meanwhile. */
static void free_idle(hr_pool *pool) {
    hr_own_stream *streams = pool->streams;
    uint64_t trim = ++pool->trims;

    pool->streams = NULL;
    for (hr_slot *slot = pool->pinned; slot; slot = slot->next) {
        if (slot->trim == 0 && (slot->dying || !slot->busy)) slot->trim = trim;
    }
    hr_unlock(hr_state_lock());
    destroy_streams(pool->device, streams);
    hr_lock(hr_state_lock());
    for (hr_slot *slot; (slot = find_trimmed(pool, trim));) {
        if (is_idle(slot->slab) && (can_spare(pool, slot->slab) || pool->staging + pool->dying == 0)) {
            free_slab(pool, slot->slab);
        } else if (pool->dying > 0) {
            hr_wait(&pool->changed, hr_state_lock());
        } else {
            slot->trim = 0; /* one of its slab is in use, or all the others are, for who knows how long */
        }
    }
}

static hr_slot *find_idle(const hr_pool *pool, const void *thread) {
    hr_slot *slot = pool->pinned;

    while (slot && (slot->busy || slot->thread != thread)) slot = slot->next;
    return slot;
}

static void free_abandoned(void *argument) {
    hr_pool *pool = argument;

    hr_lock(hr_state_lock());
    for (hr_slot *slot; (slot = find_idle(pool, &ended_thread));) {
        if (slot->slab->count == 1 && can_spare(pool, slot->slab)) {
            free_slab(pool, slot->slab);
        } else {
            slot->thread = NULL;
            count_slots(pool);
        }
    }
    pool->freeing = false;
    hr_unlock(hr_state_lock());
}

/* Called with the lock, which it lets go of meanwhile. */
static void hire_freer(hr_pool *pool) {
    pool->freeing = true;
    pool->visitors++;
    hr_unlock(hr_state_lock());
    bool hired = hr_crew_hire(&pool->freers);
    hr_lock(hr_state_lock());
    if (!hired) pool->freeing = false;
    pool->visitors--;
    hr_wake_all(&pool->changed);
}

/* A worker frees the bounce, as that can wait for the whole device, and the driver's own state for the ending thread
 * may be gone already. With no worker to be had, it stays until it is taken over or trimmed. */
static void at_thread_end(void *thread) {
    hr_lock(hr_state_lock());
    for (hr_pool *pool = pools; pool;) {
        notice_fork(pool);
        hr_slot *bounce = find_idle(pool, thread);

        if (bounce) bounce->thread = &ended_thread;
        if (!bounce || pool->freeing) {
            pool = pool->next;
            continue;
        }
        hire_freer(pool);
        pool = pools;
    }
    hr_unlock(hr_state_lock());
}

static void close_pool(hr_device *device) {
    hr_pool *pool = device->pool;
    hr_pool **link = &pools;

    lock_pool(pool);
    while (*link != pool) link = &(*link)->next;
    *link = pool->next;
    while (pool->visitors > 0) hr_wait(&pool->changed, hr_state_lock());
    hr_unlock(hr_state_lock());
    hr_crew_finish(&pool->freers);
    hr_lock(hr_state_lock());
    free_idle(pool);
    device->pool = NULL;
    hr_unlock(hr_state_lock());
    hr_condition_destroy(&pool->changed);
    free(pool);
}

hr_status hr_pool_of(hr_device *device, hr_pool **out) {
    *out = device->pool;
    if (*out) return HR_OK;

    hr_lock(hr_state_lock());
    hr_pool *pool = device->pool ? NULL : malloc(sizeof *pool);
    if (pool) {
        *pool = (hr_pool){.device = device,
                          .next = pools,
                          .hook = {.next = device->hooks, .run = close_pool},
                          .generation = hr_fork_generation()};
        hr_condition_init(&pool->changed);
        hr_crew_init(&pool->freers, &device->workers, free_abandoned, pool);
        device->hooks = &pool->hook;
        device->pool = pools = pool;
    }
    if (!have_thread_key) have_thread_key = hr_thread_key_create(&thread_key, at_thread_end);
    hr_unlock(hr_state_lock());
    *out = device->pool;
    return *out ? HR_OK : hr_fail_memory("the pinned pool");
}

hr_status hr_device_trim(hr_device *device) {
    if (!device) return hr_fail_null("device");

    hr_pool *pool = device->pool;
    if (!pool) return HR_OK;
    lock_pool(pool);
    free_idle(pool);
    hr_unlock(hr_state_lock());
    return HR_OK;
}

/* Adds a slab of pinned slots, and gives the first. Called with the lock, which it lets go of meanwhile. */
static hr_status grow(hr_pool *pool, size_t count, hr_slot **out) {
    hr_device *device = pool->device;

    pool->count += count;
    hr_unlock(hr_state_lock());
    hr_status status = create_slab(device, count, true, out);
    if (status != HR_OK) hr_device_log(device, "%s: cannot add a pinned slot: %s", device->name, hr_last_error());
    hr_lock(hr_state_lock());

    if (status != HR_OK) pool->count -= count;
    for (size_t i = 0; status == HR_OK && i < count; i++) {
        (*out)[i].next = pool->pinned;
        pool->pinned = &(*out)[i];
    }
    count_slots(pool);
    hr_wake_all(&pool->changed);
    return status;
}

static size_t bytes_of(const hr_pool *pool) { return pool->count * pool->device->policy.chunk_size; }

/* Of the limit that borrowed devices share, an eighth is kept for those that have no slot yet. */
static bool has_room(const hr_pool *pool) {
    const hr_policy *policy = &pool->device->policy;
    size_t used = bytes_of(pool);

    for (const hr_pool *other = pools; other && pool->device->borrowed; other = other->next)
        if (other != pool && other->device->borrowed) used += bytes_of(other);
    size_t kept = pool->device->borrowed && pool->count > 0 ? policy->most_slots / 8 : 0;
    return used + (1 + kept) * policy->chunk_size <= policy->most_slots * policy->chunk_size;
}

/* Has the largest of the pools that share a limit free half of its lead. A free can wait for that
 * device's work, so a worker does it. Called with the lock, which it lets go of meanwhile. */
static void even_out(const hr_pool *poor) {
    size_t enough = poor->count > 0 ? poor->count + 1 : 0;
    hr_pool *rich = NULL;

    for (hr_pool *other = pools; other; other = other->next)
        if (other->device->borrowed && other->count > (rich ? rich->count : enough)) rich = other;
    if (!rich || rich->freeing) return;
    size_t surplus = hr_max((rich->count - poor->count) / 2, 1);
    for (hr_slot *slot = rich->pinned; slot && surplus > 0; slot = slot->next) {
        if (slot->busy) continue;
        slot->thread = &ended_thread;
        surplus--;
    }
    if (find_idle(rich, &ended_thread)) hire_freer(rich);
}

/* Takes an idle staging slot, else a new one, else another thread's idle bounce. `*out` is NULL if there is none,
 * and the status then tells a failure to pin from a pool at its cap. Called with the lock. */
static hr_status take(hr_pool *pool, const void *thread, hr_slot **out) {
    hr_status status = HR_OK;
    hr_slot *slot = find_idle(pool, NULL);

    if (!slot && has_room(pool)) {
        status = grow(pool, 1, &slot);
    } else if (!slot && pool->device->borrowed) {
        even_out(pool);
    }
    if (!slot) {
        for (slot = pool->pinned; slot && slot->busy;) slot = slot->next;
    }
    *out = slot;
    if (!slot) return status;
    slot->busy = true;
    slot->trim = 0;
    slot->thread = thread;
    count_slots(pool);
    return HR_OK;
}

/* Pinning 15 slots one by one holds the driver's lock, and so the link, for 4 ms on an H100, and together for 1 ms. */
void hr_pool_stock(hr_pool *pool, size_t count) {
    hr_slot *first;

    if (count < 2 || count > pool->device->policy.most_slots / 4 || pool->device->borrowed) return;
    lock_pool(pool);
    /* While another thread pins the first slots, the threads that this one is about to hire would pin as many again. */
    while (pool->count > 0 && !pool->pinned) hr_wait(&pool->changed, hr_state_lock());
    /* After a failure, each thread tries for a slot of its own. */
    if (pool->count == 0) HR_QUIETLY((void)grow(pool, count, &first));
    hr_unlock(hr_state_lock());
}

hr_slot *hr_pool_lease_staging(hr_pool *pool) {
    const hr_policy *policy = &pool->device->policy;
    /* A load can hold its slots for as long as storage stalls, and a download must not wait for that. */
    size_t kept_for_bounces = hr_policy_prefers_bounce(policy) || policy->most_slots > 2 ? 1 : 0;
    hr_slot *slot = NULL;
    hr_message message;

    if (!policy->traits.can_pin) return NULL;
    hr_message_save(&message);
    lock_pool(pool);
    if (pool->staging + pool->dying + kept_for_bounces < policy->most_slots) {
        pool->staging++;
        (void)take(pool, NULL, &slot);
        if (!slot) pool->staging--;
    }
    hr_unlock(hr_state_lock());
    hr_message_restore(&message);
    return slot;
}

hr_status hr_pool_lease_bounce(hr_pool *pool, hr_slot **out) {
    hr_status status = HR_OK;
    hr_message message;

    hr_message_save(&message);
    lock_pool(pool);
    /* Without the key, the bounce lasts until another thread takes it over or the device closes. */
    if (have_thread_key) hr_thread_key_set(thread_key, &this_thread);
    *out = find_idle(pool, &this_thread);
    if (*out) {
        (*out)->busy = true;
        (*out)->trim = 0;
    }
    for (uint64_t give_up = 0; !*out;) {
        status = take(pool, &this_thread, out);
        if (!*out && status == HR_OK && pool->count == 0) {
            uint64_t now = hr_now_ns();

            if (!give_up) give_up = now + PATIENCE_NS;
            if (now > give_up) {
                status = hr_fail(HR_OUT_OF_MEMORY, "other contexts hold all of HEADRACE_PINNED_LIMIT");
                break;
            }
            hr_wait_until(&pool->changed, hr_state_lock(), now + GLANCE_NS);
            continue;
        }
        /* If pinning fails, waiting helps only while another download has a bounce to give back. */
        if (*out || (status != HR_OK && pool->device->usage.bounces == 0)) break;
        hr_wait(&pool->changed, hr_state_lock());
    }
    hr_unlock(hr_state_lock());
    if (status != HR_OK) return hr_fail(status, "cannot pin a bounce for the download: %s", hr_last_error());
    hr_message_restore(&message);
    return HR_OK;
}

hr_status hr_pool_lease_pageable(hr_pool *pool, hr_slot **out) { return create_slab(pool->device, 1, false, out); }

void hr_pool_return(hr_pool *pool, hr_slot *slot) {
    if (!slot) return;
    if (!slot->is_pinned) {
        free_contents(pool->device, slot->slab);
        free(slot->slab);
        return;
    }
    lock_pool(pool);
    slot->busy = false;
    if (!slot->thread) pool->staging--;
    hr_wake_all(&pool->changed);
    hr_unlock(hr_state_lock());
}

hr_status hr_pool_lease_stream(hr_pool *pool, hr_own_stream **out) {
    lock_pool(pool);
    *out = pool->streams;
    if (*out) pool->streams = (*out)->next;
    hr_unlock(hr_state_lock());
    if (*out) return HR_OK;

    *out = calloc(1, sizeof **out);
    if (!*out) return hr_fail_memory("a stream");
    hr_status status = pool->device->driver->stream_create(&(*out)->native);
    if (status != HR_OK) {
        free(*out);
        *out = NULL;
    }
    return status;
}

void hr_pool_return_stream(hr_pool *pool, hr_own_stream *stream) {
    if (!stream) return;
    lock_pool(pool);
    stream->next = pool->streams;
    pool->streams = stream;
    hr_unlock(hr_state_lock());
}

hr_status hr_wait_after(hr_status status, const hr_device *device, void *stream) {
    hr_message message;

    if (status == HR_OK) return device->driver->stream_synchronize(stream);
    hr_message_save(&message);
    (void)device->driver->stream_synchronize(stream);
    hr_message_restore(&message);
    return status;
}
