/* One thread's belongings, and the checks on what comes back to it. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

enum { MARGIN = 64, LARGEST_SLOT = 256 << 10 };

uint64_t draw(uint64_t *random, uint64_t bound) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (*random >> 32) * bound >> 32;
}

size_t draw_size(uint64_t *random, size_t most) {
    size_t top = most >> draw(random, (uint64_t)(64 - __builtin_clzll(most)));

    return top - draw(random, top - top / 2);
}

bool blame(kit *self, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(self->fault, sizeof self->fault, format, arguments);
    va_end(arguments);
    return false;
}

hr_span arena_part(const kit *self, size_t offset, size_t size) {
    hr_span whole = hr_buffer_span(self->arena);

    return (hr_span){.address = (char *)whole.address + offset, .size = size, .device = whole.device};
}

bool compare(kit *self, const void *got, const void *expected, size_t size) {
    const unsigned char *left = got, *right = expected;
    size_t first = 0, wrong = 0;

    self->checked += size;
    if (memcmp(got, expected, size) == 0) return true;
    while (first < size && left[first] == right[first]) first++;
    for (size_t i = first; i < size; i++) wrong += left[i] != right[i];
    return blame(self, "%zu of %zu bytes are wrong, the first at %zu", wrong, size, first);
}

bool check_arena(kit *self, size_t offset, size_t size) {
    static const hr_route routes[] = {HR_ROUTE_AUTO, HR_ROUTE_AUTO, HR_ROUTE_BOUNCE, HR_ROUTE_STAGED};
    size_t begin = offset > MARGIN ? offset - MARGIN : 0;
    size_t length = (self->size - offset - size > MARGIN ? offset + size + MARGIN : self->size) - begin;
    hr_copy_options options = {
        .struct_size = sizeof options, .stream = self->stream, .route = routes[draw(&self->random, COUNT(routes))]};

    memset(self->landing + begin, 0, length);
    MUST(hr_download_with(self->landing + begin, arena_part(self, begin, length), length, &options));
    return compare(self, self->landing + begin, self->mirror + begin, length);
}

static hr_status replayed_step(void *user, hr_stream *stream, const hr_ring_slot *slots) {
    const kit *self = user;

    return queue_scramble(self->world, slots[1].span, slots[0].span, self->slot_size, stream);
}

bool kit_open(kit *self, const world *shared, size_t size, uint64_t seed) {
    hr_device *device = shared->device;

    *self = (kit){.world = shared,
                  .size = size,
                  .slot_size = size / 8 < LARGEST_SLOT ? size / 8 : LARGEST_SLOT,
                  .random = seed,
                  .mirror = malloc(size),
                  .landing = malloc(size)};
    if (!self->mirror || !self->landing) abort();
    MUST(hr_stream_create(device, &self->stream));
    MUST(hr_stream_create(device, &self->side));
    MUST(hr_event_create(device, &self->event));
    MUST(hr_buffer_create(device, size, &self->arena));
    MUST(hr_pinned_create(device, size, &self->pinned));
    MUST(hr_input_ring_create(device, RING_SLOTS, self->slot_size, &self->inputs));
    MUST(hr_result_ring_create(device, RING_SLOTS, self->slot_size, &self->results));
    MUST(hr_replay_create(replayed_step, self, &self->replay));
    hr_replay_hide_result_tags(self->replay);

    /* Every page is touched now, so that none counts as growth later. */
    memset(hr_pinned_data(self->pinned), 0, size);
    memcpy(self->mirror, shared->noise + draw(&self->random, shared->size), size);
    MUST(hr_upload(hr_buffer_span(self->arena), self->mirror, size));
    return check_arena(self, 0, size);
}

void kit_close(kit *self) {
    hr_stream_destroy(self->side);
    if (self->stream) (void)hr_stream_synchronize(self->stream);
    hr_replay_destroy(self->replay);
    hr_ring_destroy(self->results);
    hr_ring_destroy(self->inputs);
    hr_pinned_destroy(self->pinned);
    hr_buffer_destroy(self->arena);
    hr_event_destroy(self->event);
    hr_stream_destroy(self->stream);
    free(self->landing);
    free(self->mirror);
}
