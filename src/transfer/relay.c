#include "transfer/relay.h"

#include "base/checked.h"
#include "base/error.h"
#include "base/streaming.h"
#include "device/await.h"
#include "transfer/pool.h"

/* With fewer helpers than BUSY_WITH_DRIVER, the caller's share of the packing is worth a late copy. */
enum { MOST_SLOTS = 8, BUSY_WITH_DRIVER = 8, CACHE_LINE = 64 };

typedef struct relay {
    hr_device *device;
    hr_tile whole;
    size_t size, chunk_size, most_helpers, slot_count;
    hr_slot *slots[MOST_SLOTS]; /* chunk i is in slot i % slot_count */
    hr_crew crew;
    atomic_size_t helpers;
    atomic_bool stopped;
    atomic_size_t writable;                   /* the bytes below this have a free slot */
    _Alignas(CACHE_LINE) atomic_size_t taken; /* bytes that threads have claimed; it may pass the size */
    _Alignas(CACHE_LINE) atomic_size_t filled[MOST_SLOTS];
} relay;

static void pack(relay *self, size_t at) {
    size_t slot = at / self->chunk_size % self->slot_count;
    size_t size = hr_min(HR_CHUNK_UNIT, self->size - at);

    hr_copy_streaming(self->slots[slot]->host + at % self->chunk_size, self->whole.host + at, size);
    self->filled[slot] += size;
}

/* Waking a thread takes a while, so each that wakes brings more. */
static void hire(relay *self, int count) {
    for (; count > 0 && self->taken < self->size; count--) {
        if (self->helpers++ < self->most_helpers && hr_crew_hire(&self->crew)) continue;
        self->helpers--;
        return;
    }
}

static void help(void *argument) {
    relay *self = argument;

    hire(self, 2);
    for (size_t at; (at = atomic_fetch_add(&self->taken, HR_CHUNK_UNIT)) < self->size; pack(self, at)) {
        if (at < self->writable) continue;
        for (uint64_t since = hr_now_ns(); at >= self->writable; hr_pause_polling(since))
            if (self->stopped) return;
    }
}

/* Counts of chunks, which are the caller's alone. */
typedef struct progress {
    size_t all, sent, landed;
} progress;

static hr_status send_chunk(relay *self, progress *chunks, size_t size, void *stream) {
    const hr_driver *driver = self->device->driver;
    size_t index = chunks->sent++;
    const hr_slot *slot = self->slots[index % self->slot_count];
    const hr_tile tile = {slot->host, self->whole.device + index * self->chunk_size, {size, 1, size, size}};

    self->filled[index % self->slot_count] = 0;
    HR_TRY(driver->host_copy(HR_UPLOAD, &tile, stream));
    return index + self->slot_count < chunks->all ? driver->event_record(slot->event, stream) : HR_OK;
}

/* Does the most urgent thing that can be done now, if there is any. */
static hr_status step(relay *self, progress *chunks, void *stream, bool *did) {
    size_t size = hr_min(self->chunk_size, self->size - chunks->sent * self->chunk_size);
    size_t at = self->taken;
    bool needs_room = self->writable < self->size && at + self->slot_count / 2 * self->chunk_size >= self->writable;

    *did = self->filled[chunks->sent % self->slot_count] == size;
    if (*did) return send_chunk(self, chunks, size, stream);
    if (needs_room && chunks->landed < chunks->sent) {
        HR_TRY(self->device->driver->event_query(self->slots[chunks->landed % self->slot_count]->event, did));
        if (*did) self->writable = (++chunks->landed + self->slot_count) * self->chunk_size;
        if (*did) return HR_OK;
    }
    *did = (self->helpers < BUSY_WITH_DRIVER || chunks->sent == 0) && at < hr_min(self->size, self->writable);
    if (*did && atomic_compare_exchange_strong(&self->taken, &at, at + HR_CHUNK_UNIT)) pack(self, at);
    return HR_OK;
}

static hr_status send_all(relay *self, size_t chunk_count, void *stream) {
    progress chunks = {.all = chunk_count};

    for (uint64_t since = hr_now_ns(); chunks.sent < chunks.all; hr_pause_polling(since)) {
        bool did = false;

        if (hr_process_is_exiting())
            return hr_fail(HR_CANCELLED, "%s cannot be used while the process exits", self->device->name);
        HR_TRY(step(self, &chunks, stream, &did));
        if (did) since = hr_now_ns();
    }
    return HR_OK;
}

hr_status hr_relay_upload(hr_device *device, const hr_tile *whole, size_t threads, bool *moved) {
    relay self = {.device = device,
                  .whole = *whole,
                  .size = whole->shape.width,
                  .chunk_size = device->policy.chunk_size,
                  .most_helpers = threads - 1};
    size_t chunks = hr_divide_up(self.size, self.chunk_size);
    size_t most_slots = hr_min(chunks, hr_min(2 * threads, MOST_SLOTS));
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
        self.writable = self.slot_count * self.chunk_size;
        hr_crew_init(&self.crew, &device->workers, help, &self);
        hire(&self, 3);
        status = send_all(&self, chunks, stream->native);
        self.stopped = true;
        hr_crew_recall(&self.crew);
        hr_crew_finish(&self.crew);
        status = hr_wait_after(status, device, stream->native);
    }
    for (size_t i = 0; i < self.slot_count; i++) hr_pool_return(pool, self.slots[i]);
    hr_pool_return_stream(pool, stream);
    return status;
}
