/* Creating and destroying rings. */
#include "feed/ring.h"

#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_memory.h"
#include "policy/placement.h"

enum { MOST_SLOTS = 1024 };

static hr_status create_memory(hr_ring *ring, bool in_place) {
    hr_device *device = ring->device;
    size_t bytes = ring->count * ring->pitch;

    if (device->policy.traits.can_pin) {
        HR_TRY(hr_store_create_pinned(device, bytes, in_place, &ring->pinned));
    } else {
        ring->pageable = hr_pages_allocate(bytes);
        if (!ring->pageable) return hr_fail_memory("a ring");
    }
    if (in_place) return HR_OK;
    HR_TRY(hr_store_create(device, bytes, &ring->copies));
    return hr_stream_create(device, &ring->side);
}

static hr_status create_parts(hr_ring *ring) {
    hr_device *device = ring->device;
    bool in_place = hr_placement_ring_in_place(&device->policy.traits, device->policy.ring_copy);

    HR_TRY(create_memory(ring, in_place));
    char *host = ring->pageable ? ring->pageable : ring->pinned.span.address;
    char *seen = in_place ? host : ring->copies.span.address;
    for (size_t i = 0; i < ring->count; i++) {
        hr_seat *seat = &ring->seats[i];

        seat->slot = (hr_ring_slot){.host = host + i * ring->pitch,
                                    .index = i,
                                    .span = {.address = seen + i * ring->pitch, .size = ring->size, .device = device},
                                    .ring = ring};
        HR_TRY(device->driver->event_create(&seat->finished));
        if (!in_place) HR_TRY(device->driver->event_create(&seat->handover));
        hr_seat_move(seat, HR_SEAT_IDLE);
    }
    ring->range = (hr_guarded_range){.start = seen, .size = ring->count * ring->pitch, .admit = hr_ring_admit};
    hr_placement_guard(&ring->range);
    hr_device_log(device, "%s: a ring of %zu slots of %zu bytes, %s", device->name, ring->count, ring->size,
                  in_place ? "in place" : "copied");
    return HR_OK;
}

static hr_status check_request(const hr_device *device, hr_direction direction, size_t slots, size_t size) {
    const char *objection = hr_placement_ring_objection(&device->policy.traits, direction);

    if (slots == 0 || slots > MOST_SLOTS) {
        return hr_fail(HR_INVALID_ARGUMENT, "a ring has 1 to %d slots, not %zu", MOST_SLOTS, slots);
    }
    if (size == 0) return hr_fail(HR_INVALID_ARGUMENT, "a ring's slots cannot be empty");
    if (size > SIZE_MAX / 2 / slots)
        return hr_fail(HR_INVALID_ARGUMENT, "%zu slots of %zu bytes overflow", slots, size);
    if (objection) return hr_fail(HR_UNSUPPORTED, "%s: %s", device->name, objection);
    return hr_capture_forbid("an allocation", "create the ring before the capture begins");
}

static hr_status create(hr_device *device, hr_direction direction, size_t slots, size_t size, hr_ring **out) {
    static atomic_uint_fast64_t serials;
    hr_status status;

    if (out) *out = NULL;
    if (!device || !out) return hr_fail_null(!device ? "device" : "out");
    HR_TRY(check_request(device, direction, slots, size));

    hr_ring *ring = calloc(1, sizeof *ring + slots * sizeof *ring->seats);
    if (!ring) return hr_fail_memory("a ring");
    ring->device = hr_device_retain(device);
    ring->direction = direction;
    ring->serial = ++serials;
    ring->references = 1;
    ring->count = slots;
    ring->size = size;
    ring->pitch = hr_round_up(size, HR_ALIGNMENT);
    hr_mutex_init(&ring->lock);
    hr_condition_init(&ring->changed);
    HR_ON_DEVICE(status, device, create_parts(ring));
    if (status == HR_OK) {
        *out = ring;
    } else {
        hr_ring_destroy(ring);
    }
    return status;
}

hr_status hr_input_ring_create(hr_device *device, size_t slots, size_t size, hr_ring **out) {
    return create(device, HR_UPLOAD, slots, size, out);
}

hr_status hr_result_ring_create(hr_device *device, size_t slots, size_t size, hr_ring **out) {
    return create(device, HR_DOWNLOAD, slots, size, out);
}

static void drain(const hr_ring *ring) {
    const hr_driver *driver = ring->device->driver;
    hr_message message;
    hr_entry entry;

    if (!hr_device_enter_to_free(ring->device, &entry)) return;
    hr_message_save(&message);
    for (const hr_seat *seat = ring->seats; seat < ring->seats + ring->count; seat++) {
        if (seat->state == HR_SEAT_RUNNING || seat->state == HR_SEAT_PENDING)
            hr_outlast_event(ring->device, seat->finished, hr_ring_finishes_aside(ring) ? NULL : seat->stream);
        if (seat->finished) driver->event_destroy(seat->finished);
        if (seat->handover) driver->event_destroy(seat->handover);
    }
    hr_message_restore(&message);
    hr_device_leave(ring->device, &entry);
}

void hr_ring_destroy(hr_ring *ring) {
    if (!ring) return;
    hr_placement_unguard(&ring->range);
    drain(ring);
    for (size_t i = 0; i < ring->count; i++) hr_stream_hold(&ring->seats[i].stream, NULL);
    hr_stream_destroy(ring->side);
    hr_store_destroy(&ring->copies);
    hr_store_destroy(&ring->pinned);
    if (ring->pageable) hr_pages_free(ring->pageable, ring->count * ring->pitch);
    hr_condition_destroy(&ring->changed);
    hr_mutex_destroy(&ring->lock);
    hr_device_release(ring->device);
    hr_ring_drop(ring);
}

void hr_ring_drop(hr_ring *ring) {
    if (--ring->references == 0) free(ring);
}

bool hr_ring_is_in_place(const hr_ring *ring) { return ring && !ring->side; }
