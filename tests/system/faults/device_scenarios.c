/* Devices, memory, streams and copies. */
#include <string.h>

#include "sweep.h"

static hr_status make_objects(world *self) {
    const hr_settings settings = small_settings((hr_settings){0});
    hr_memory_usage usage = {.struct_size = sizeof usage};
    uint64_t free_bytes = 0;
    bool done = false;

    STEP(hr_device_open(device_name, &settings, &self->device));
    STEP(hr_buffer_create(self->device, 2 * MIB, &self->buffer));
    STEP(hr_pinned_create(self->device, KIB, &self->pinned));
    STEP(hr_stream_create(self->device, &self->stream));
    STEP(hr_stream_wrap(self->device, NULL, &self->other));
    STEP(hr_event_create(self->device, &self->event));
    STEP(hr_event_record(self->event, self->stream));
    STEP(hr_stream_wait(self->other, self->event));
    STEP(hr_event_synchronize(self->event));
    STEP(hr_event_query(self->event, &done));
    STEP(hr_stream_synchronize(self->other));
    STEP(hr_device_free_memory(self->device, &free_bytes));
    STEP(hr_device_usage(self->device, &usage));
    EXPECT(done && free_bytes > 0 && usage.device == 2 * MIB && usage.pinned == KIB);
    return HR_OK;
}

static hr_status ask_questions(world *self) {
    const hr_traits *traits = hr_device_describe(self->device)->traits;
    hr_route route = HR_ROUTE_AUTO;
    hr_geometry geometry;
    hr_span part;

    STEP(hr_span_slice(hr_buffer_span(self->buffer), 1, 2, &part));
    STEP(hr_route_for(self->device, HR_UPLOAD, 1, true, &route, NULL));
    STEP(hr_geometry_for(traits, 64, 32, &geometry));
    STEP(hr_geometry_check(traits, &geometry));
    STEP(hr_placement_check(self->device, HR_IN_DEVICE_MEMORY));
    EXPECT(part.size == 2 && route == HR_ROUTE_DIRECT && geometry.grid[0] == 2);
    return HR_OK;
}

static hr_status copy_plainly(world *self) {
    hr_span span = hr_buffer_span(self->buffer);

    fill_pattern(self->host, span.size, 1, 0);
    STEP(hr_upload(span, self->host, span.size));
    EXPECT(span_holds(span, 1));
    span_fill(span, 2);
    STEP(hr_download(self->host, span, span.size));
    EXPECT(holds_pattern(self->host, span.size, 2, 0));
    STEP(hr_device_trim(self->device));
    return HR_OK;
}

static hr_status copy_by(world *self, hr_route up, hr_route down) {
    hr_copy_options options = {.struct_size = sizeof options, .stream = self->stream, .route = up};
    hr_span span = hr_buffer_span(self->buffer);

    fill_pattern(self->host, span.size, 1, 0);
    STEP(hr_upload_with(span, self->host, span.size, &options));
    EXPECT(span_holds(span, 1));
    span_fill(span, 2);
    options.route = down;
    STEP(hr_download_with(self->host, span, span.size, &options));
    EXPECT(holds_pattern(self->host, span.size, 2, 0));
    return HR_OK;
}

static hr_status copy_by_staging(world *self) { return copy_by(self, HR_ROUTE_STAGED, HR_ROUTE_STAGED); }
static hr_status copy_by_bounce(world *self) { return copy_by(self, HR_ROUTE_WINDOWED, HR_ROUTE_BOUNCE); }

static hr_status copy_rows(world *self) {
    const hr_rows shape = {.width = 100, .rows = 3, .host_pitch = 100, .device_pitch = 128};
    hr_span span = hr_buffer_span(self->buffer);
    char back[300];

    fill_pattern(self->host, sizeof back, 1, 0);
    STEP(hr_upload_2d(span, self->host, shape, NULL));
    peek(back, span_at(self, 256, 100));
    EXPECT(holds_pattern(back, 100, 1, 200));
    STEP(hr_download_2d(back, span, shape, NULL));
    EXPECT(holds_pattern(back, sizeof back, 1, 0));
    return HR_OK;
}

static hr_status copy_many(world *self) {
    const size_t first = 70 * KIB, second = 60 * KIB;
    const hr_copy_range ranges[] = {{span_at(self, 0, first), self->host},
                                    {span_at(self, first, second), self->host + first}};

    fill_pattern(self->host, first + second, 1, 0);
    STEP(hr_copy_many(HR_UPLOAD, ranges, COUNT(ranges), self->stream));
    memset(self->host, 0, first + second);
    STEP(hr_copy_many(HR_DOWNLOAD, ranges, COUNT(ranges), self->stream));
    EXPECT(holds_pattern(self->host, first + second, 1, 0));
    return HR_OK;
}

static hr_status copy_in_a_queue(world *self) {
    char *pinned = hr_pinned_data(self->pinned);

    fill_pattern(pinned, KIB, 1, 0);
    STEP(hr_upload_async(span_at(self, 0, KIB), pinned, KIB, self->stream));
    STEP(hr_copy_on_device(span_at(self, KIB, KIB), span_at(self, 0, KIB), KIB, self->stream));
    STEP(hr_download_async(pinned + KIB, span_at(self, KIB, KIB), KIB, self->stream));
    STEP(hr_stream_synchronize(self->stream));
    EXPECT(holds_pattern(pinned + KIB, KIB, 1, 0));
    return HR_OK;
}

static hr_status work_on_the_device(world *self) {
    const hr_device_rows shape = {.width = 2, .rows = 2, .to_pitch = 2, .from_pitch = 8};
    char back[4];

    STEP(hr_fill_bytes(span_at(self, 0, KIB), 'x', KIB, self->stream));
    STEP(hr_copy_on_device_2d(span_at(self, KIB, 4), span_at(self, 0, KIB), shape, self->stream));
    STEP(hr_copy_between_devices(span_at(self, KIB + 4, 4), span_at(self, KIB, 4), 4, self->stream));
    STEP(hr_stream_synchronize(self->stream));
    peek(back, span_at(self, KIB + 4, 4));
    EXPECT(memcmp(back, "xxxx", 4) == 0);
    return HR_OK;
}

static hr_status adopt_on(world *self, hr_device *device) {
    hr_pinned_destroy(self->pinned);
    STEP(hr_pinned_adopt(device, self->host, KIB, &self->pinned));
    EXPECT(hr_pinned_data(self->pinned) == self->host);
    return HR_OK;
}

/* Only the CPU device adopts memory that no vendor has pinned. */
static hr_status adopt(world *self) {
    hr_device *cpu = NULL;

    EXPECT(hr_device_open("cpu", NULL, &cpu) == HR_OK);
    hr_status status = adopt_on(self, cpu);
    hr_device_close(cpu);
    return status;
}

/* It is left to the destructors, which must wait for it. */
static hr_status leave_a_copy_queued(world *self) {
    STEP(hr_upload_async(span_at(self, 0, KIB), hr_pinned_data(self->pinned), KIB, self->stream));
    return HR_OK;
}

const scenario device_scenarios[] = {
    {"making objects", make_objects, .bare = true, .needs_pin = true},
    {"questions", ask_questions, .size = KIB},
    {"plain copies", copy_plainly, .size = KIB, .blocks = true, .needs_pin = true},
    {"managed copies", copy_plainly, .settings = {.unified_memory = HR_ON}, .size = KIB, .blocks = true,
     .needs_pin = true, .thorough = true},
    {"staged copies", copy_by_staging, .size = 130 * KIB, .blocks = true, .needs_pin = true},
    {"staged copies on two threads", copy_by_staging, .settings = {.chunk_size = 512 * KIB}, .size = 2 * MIB,
     .blocks = true, .needs_pin = true, .thorough = true},
    {"many copies", copy_many, .settings = {.staging_threshold = 64 * KIB}, .size = 130 * KIB, .blocks = true,
     .needs_pin = true},
    {"bounced copies", copy_by_bounce, .size = 70 * KIB, .blocks = true, .needs_pin = true},
    {"strided copies", copy_rows, .size = KIB, .blocks = true, .needs_pin = true},
    {"queued copies", copy_in_a_queue, .size = 2 * KIB},
    {"fills and copies on the device", work_on_the_device, .size = 2 * KIB},
    {"adoption", adopt, .size = KIB},
    {"a copy left queued", leave_a_copy_queued, .size = KIB},
    {0},
};
