#include "transfer/relay.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/streaming.h"
#include "device/await.h"
#include "transfer/outbox.h"
#include "transfer/pool.h"

/* The slots form a ring, of which one send is on the link, one is queued behind it, and the rest fills. */
enum { MOST_SLOTS = 12, MOST_SENDS = 2, SMALLEST_SEND = 8 * HR_CHUNK_UNIT };

/* Of HR_CHUNK_UNIT, so that packing can be 32 MiB ahead of the link. */
enum { MOST_PIECES = 512 };

/* With fewer helpers than BUSY_WITH_DRIVER, the caller's share of the packing is worth a late send. */
enum { BUSY_WITH_DRIVER = 8, CACHE_LINE = 64 };

/* Its positions are offsets in the upload. */
typedef struct relay {
    hr_device *device;
    hr_tile whole;
    size_t size, chunk_size, slot_count;
    size_t lead;                /* how far packing may be ahead of what has landed */
    hr_slot *slots[MOST_SLOTS]; /* chunk i is in slot i % slot_count */
    hr_crew crew;
    atomic_size_t helpers;
    atomic_bool stopped;
    atomic_size_t writable;                   /* the bytes below this have room */
    _Alignas(CACHE_LINE) atomic_size_t taken; /* those below this have been claimed; it may pass the size */
    _Alignas(CACHE_LINE) atomic_bool packed[MOST_PIECES];
} relay;

static char *place_of(const relay *self, size_t at) {
    return self->slots[at / self->chunk_size % self->slot_count]->host + at % self->chunk_size;
}

static atomic_bool *is_packed(relay *self, size_t at) { return &self->packed[at / HR_CHUNK_UNIT % MOST_PIECES]; }

static void pack(relay *self, size_t at) {
    hr_copy_streaming(place_of(self, at), self->whole.host + at, hr_min(HR_CHUNK_UNIT, self->size - at));
    atomic_store_explicit(is_packed(self, at), true, memory_order_release);
}

/* ---- Helpers ---- */

/* Uploads that run at once share the link, so they share the threads too. */
static size_t share_of_threads(const hr_device *device) {
    return hr_divide_up(device->policy.threads, device->staged_uploads);
}

/* Waking a thread takes a while, so each that wakes brings more. */
static void hire(relay *self, int count) {
    for (; count > 0 && self->taken < self->size; count--) {
        size_t helpers = self->helpers;

        do {
            if (helpers + 1 >= share_of_threads(self->device)) return;
        } while (!atomic_compare_exchange_weak(&self->helpers, &helpers, helpers + 1));
        if (hr_crew_hire(&self->crew)) continue;
        self->helpers--;
        return;
    }
}

static bool leaves(relay *self) {
    size_t helpers = self->helpers;

    return helpers >= share_of_threads(self->device) &&
           atomic_compare_exchange_strong(&self->helpers, &helpers, helpers - 1);
}

static void help(void *argument) {
    relay *self = argument;

    hire(self, 2);
    for (size_t at; !leaves(self) && (at = atomic_fetch_add(&self->taken, HR_CHUNK_UNIT)) < self->size;
         pack(self, at)) {
        if (at < self->writable) continue;
        for (uint64_t since = hr_now_ns(); at >= self->writable; hr_pause_polling(since))
            if (self->stopped) return;
    }
}

/* ---- The caller ---- */

typedef struct sender {
    void *stream;
    size_t ready, sent; /* positions */
    size_t sends, landed_sends, most_sends;
    size_t ends[MOST_SENDS]; /* of send i, at i % most_sends, which is also the slot whose event marks it */
} sender;

/* Where the next send would end. It stops at the end of a slot if it can, which saves a copy. */
static size_t end_of_send(const relay *self, const sender *out) {
    size_t most = hr_round_up(self->lead / (MOST_SENDS + 1), HR_CHUNK_UNIT);
    size_t end = hr_min(out->ready, out->sent + most);

    if (end == self->size) return end;
    if (end - out->sent < hr_min(SMALLEST_SEND, most)) return out->sent;
    return hr_round_down(end, self->chunk_size) > out->sent ? hr_round_down(end, self->chunk_size) : end;
}

static hr_status send_up_to(const relay *self, sender *out, size_t end) {
    const hr_driver *driver = self->device->driver;
    hr_tile tiles[MOST_SLOTS];
    size_t count = 0;

    for (size_t size; out->sent < end; out->sent += size) {
        size = hr_min(end - out->sent, self->chunk_size - out->sent % self->chunk_size);
        tiles[count++] = (hr_tile){place_of(self, out->sent), self->whole.device + out->sent, {size, 1, size, size}};
    }
    if (count > 1 && hr_outbox_batches(self->device)) {
        HR_TRY(driver->host_copy_batch(tiles, count, out->stream));
    } else {
        for (size_t i = 0; i < count; i++) HR_TRY(driver->host_copy(HR_UPLOAD, &tiles[i], out->stream));
    }
    size_t index = out->sends++ % out->most_sends;
    out->ends[index] = end;
    return end < self->size ? driver->event_record(self->slots[index]->event, out->stream) : HR_OK;
}

static hr_status look_for_landing(relay *self, sender *out, bool *landed) {
    const hr_driver *driver = self->device->driver;
    size_t index = out->landed_sends % out->most_sends;
    void *event = self->slots[index]->event;

    *landed = out->ready == self->writable; /* then there is nothing else to do */
    HR_TRY(*landed ? driver->event_synchronize(event) : driver->event_query(event, landed));
    if (*landed) self->writable = out->ends[index] + self->lead;
    out->landed_sends += *landed;
    return HR_OK;
}

/* Does the most urgent thing that can be done now, if there is any. */
static hr_status step(relay *self, sender *out, bool *did) {
    while (out->ready < self->size && *is_packed(self, out->ready)) {
        atomic_store_explicit(is_packed(self, out->ready), false, memory_order_relaxed);
        out->ready = hr_min(out->ready + HR_CHUNK_UNIT, self->size);
    }
    size_t end = end_of_send(self, out);
    *did = end == self->size || (end > out->sent && out->sends - out->landed_sends < out->most_sends);
    if (*did) return send_up_to(self, out, end);

    if (out->landed_sends < out->sends) HR_TRY(look_for_landing(self, out, did));
    if (*did) {
        hire(self, 1); /* another upload may have ended */
        return HR_OK;
    }
    size_t at = self->taken;
    *did = (self->helpers < BUSY_WITH_DRIVER || out->sent == 0) && at < hr_min(self->size, self->writable);
    if (*did && atomic_compare_exchange_strong(&self->taken, &at, at + HR_CHUNK_UNIT)) pack(self, at);
    return HR_OK;
}

static hr_status send_all(relay *self, void *stream) {
    sender out = {.stream = stream, .most_sends = hr_min(MOST_SENDS, self->slot_count)};

    for (uint64_t since = hr_now_ns(); out.sent < self->size; hr_pause_polling(since)) {
        bool did = false;

        if (hr_process_is_exiting())
            return hr_fail(HR_CANCELLED, "%s cannot be used while the process exits", self->device->name);
        HR_TRY(step(self, &out, &did));
        if (did) since = hr_now_ns();
    }
    return HR_OK;
}

hr_status hr_relay_upload(hr_device *device, const hr_tile *whole, bool *moved) {
    relay self = {
        .device = device, .whole = *whole, .size = whole->shape.width, .chunk_size = device->policy.chunk_size};
    size_t chunks = hr_divide_up(hr_min(self.size, (size_t)MOST_PIECES * HR_CHUNK_UNIT), self.chunk_size);
    size_t most_slots = hr_min(chunks, hr_min(2 * share_of_threads(device), MOST_SLOTS));
    hr_pool *pool = NULL;
    hr_own_stream *stream = NULL;
    hr_status status = HR_OK;

    *moved = false;
    HR_TRY(hr_pool_of(device, &pool));
    HR_TRY(hr_pool_lease_stream(pool, &stream));
    while (self.slot_count < most_slots && (self.slots[self.slot_count] = hr_pool_lease_staging(pool)))
        self.slot_count++;
    *moved = self.slot_count > 0;
    if (*moved) {
        self.writable = self.lead = hr_min(self.slot_count * self.chunk_size, (size_t)MOST_PIECES * HR_CHUNK_UNIT);
        hr_crew_init(&self.crew, &device->workers, help, &self);
        hire(&self, 3);
        status = send_all(&self, stream->native);
        self.stopped = true;
        hr_crew_recall(&self.crew);
        hr_crew_finish(&self.crew);
        status = hr_wait_after(status, device, stream->native);
    }
    for (size_t i = 0; i < self.slot_count; i++) hr_pool_return(pool, self.slots[i]);
    hr_pool_return_stream(pool, stream);
    return status;
}
