#include "device/conformance/trial.h"

/* One side of a trial: the rows lie `pitch` apart from `start`, within `size` bytes of one pattern. */
typedef struct side {
    char *bytes;
    size_t start, pitch, extent, size;
    uint64_t seed;
} side;

hr_settings small_settings(void) {
    return (hr_settings){.chunk_size = 128 * KIB, .staging_threshold = 200 * KIB, .threads = 4};
}

static char *registered_start(const rig *self) {
    return self->host + (self->host_kind == HOST_REGISTERED_TAIL ? REGISTERED_PART : 0);
}

static void make_host(rig *self) {
    if (self->host_kind == HOST_PINNED) {
        self->pinned = new_pinned(self->device, self->size);
        self->host = hr_pinned_data(self->pinned);
        return;
    }
    self->host = self->host_kind == HOST_ENGINE_PINNED ? engine_allocate_pinned(self->size) : new_pages(self->size);
    if (self->host_kind == HOST_REGISTERED) engine_register(self->host, self->size);
    if (self->host_kind == HOST_REGISTERED_HEAD) engine_register(self->host, REGISTERED_PART);
    if (self->host_kind == HOST_REGISTERED_TAIL) engine_register(registered_start(self), self->size - REGISTERED_PART);
}

rig rig_open(hr_settings settings, host_kind host, size_t capacity) {
    rig self = {.device = open_device(settings), .size = capacity + 64 * KIB, .host_kind = host};

    self.traits = hr_device_describe(self.device)->traits;
    self.chunk = setting_of(self.device, "HEADRACE_CHUNK_SIZE");
    self.threshold = setting_of(self.device, "HEADRACE_STAGING_THRESHOLD");
    self.buffer = new_buffer(self.device, self.size);
    self.span = hr_buffer_span(self.buffer);
    self.mirror = new_pages(self.size);
    make_host(&self);
    return self;
}

void rig_close(rig *self) {
    if (self->host_kind >= HOST_REGISTERED) engine_unregister(registered_start(self));
    if (self->host_kind == HOST_ENGINE_PINNED) {
        engine_free_pinned(self->host);
    } else if (self->host_kind != HOST_PINNED) {
        free_pages(self->host, self->size);
    }
    hr_pinned_destroy(self->pinned);
    free_pages(self->mirror, self->size);
    hr_buffer_destroy(self->buffer);
    assert_ok(hr_device_trim(self->device));
    assert_int_equal(usage_of(self->device).device, 0);
    assert_int_equal(usage_of(self->device).pinned, 0);
    hr_device_close(self->device);
}

static side make_side(char *bytes, size_t offset, hr_rows shape, size_t pitch) {
    static uint64_t seeds;
    side made = {.bytes = bytes, .start = GUARD + offset, .pitch = pitch, .seed = ++seeds};

    made.extent = shape.width == 0 || shape.rows == 0 ? 0 : (shape.rows - 1) * pitch + shape.width;
    made.size = made.start + made.extent + GUARD;
    return made;
}

static bool is_unchanged(const side *which, size_t from, size_t to) {
    return holds_pattern(which->bytes + from, to - from, which->seed, from);
}

/* What is wrong with the destination, or NULL. */
static const char *fault_in(const side *to, const side *from, hr_rows shape) {
    size_t checked = 0;

    for (size_t row = 0; row < shape.rows && shape.width > 0; row++) {
        size_t at = to->start + row * to->pitch;

        if (!is_unchanged(to, checked, at)) return "bytes before a row changed";
        if (!holds_pattern(to->bytes + at, shape.width, from->seed, from->start + row * from->pitch)) {
            return "wrong bytes arrived";
        }
        checked = at + shape.width;
    }
    return is_unchanged(to, checked, to->size) ? NULL : "bytes past the end changed";
}

/* An integrated device's driver may write only to memory that is known to be locked. */
static bool counts_as_pinned(const rig *self, hr_direction direction, const side *host) {
    bool trusted = engine_has_gpu() && (direction == HR_UPLOAD || !self->traits->integrated);

    if (self->host_kind == HOST_REGISTERED_HEAD) return trusted && host->start + host->extent <= REGISTERED_PART;
    if (self->host_kind == HOST_ENGINE_PINNED || self->host_kind == HOST_REGISTERED) return trusted;
    return self->host_kind == HOST_PINNED;
}

static bool is_allowed(const rig *self, hr_direction direction, hr_route route, const side *host) {
    bool pageable = !counts_as_pinned(self, direction, host);
    bool at_risk = pageable && direction == HR_DOWNLOAD && self->traits->misses_pages;

    switch (route) {
    case HR_ROUTE_AUTO: return !at_risk || self->traits->can_pin;
    case HR_ROUTE_DIRECT: return !at_risk && !(pageable && direction == HR_UPLOAD && host->extent > HR_WINDOW);
    case HR_ROUTE_WINDOWED: return !at_risk;
    case HR_ROUTE_BOUNCE: return direction == HR_DOWNLOAD && self->traits->can_pin;
    case HR_ROUTE_STAGED: return self->traits->can_pin;
    }
    return false;
}

static const char *fault_in_route(const rig *self, const trial *what, const side *host, hr_route taken) {
    bool pinned = counts_as_pinned(self, what->direction, host);
    hr_route announced = HR_ROUTE_AUTO;

    if (host->extent == 0) return NULL;
    if (what->route != HR_ROUTE_AUTO) return taken == what->route ? NULL : "it took another route";
    if (taken == HR_ROUTE_AUTO || !is_allowed(self, what->direction, taken, host)) return "it took a forbidden route";
    if (what->strided) return NULL;
    assert_ok(hr_route_for(self->device, what->direction, what->size, pinned, &announced, NULL));
    return taken == announced ? NULL : "hr_route_for() named another route";
}

static hr_status perform(const rig *self, const trial *what, const side *host, const side *device, hr_route *taken) {
    hr_span span = slice_of(self->span, device->start, device->extent);
    char *address = host->bytes + host->start;
    hr_copy_options options = {
        .stream = what->stream, .asynchronous = what->asynchronous, .route = what->route, .route_taken = taken};

    fill_pattern(host->bytes, host->size, host->seed, 0);
    fill_pattern(device->bytes, device->size, device->seed, 0);
    if (what->behind) {
        engine_write_late(self->span.address, device->bytes, device->size, *what->behind);
    } else if (what->stream) {
        engine_write_late(self->span.address, device->bytes, device->size, hr_stream_native(what->stream));
    } else {
        engine_write(self->span.address, device->bytes, device->size);
    }

    hr_status status = what->strided ? copy_rows(what->direction, span, address, what->shape, options)
                                     : copy_bytes(what->direction, span, address, what->size, options);
    if (what->stream && (what->asynchronous || status != HR_OK)) engine_synchronize(hr_stream_native(what->stream));
    if (what->behind) engine_synchronize(*what->behind);
    return status;
}

static const char *judge(const rig *self, const trial *what, const side *host, const side *device) {
    const side *from = what->direction == HR_UPLOAD ? host : device;
    const side *to = what->direction == HR_UPLOAD ? device : host;
    bool allowed = host->extent == 0 || is_allowed(self, what->direction, what->route, host);
    hr_route taken = HR_ROUTE_AUTO;
    hr_status status = perform(self, what, host, device, &taken);

    if (status != (allowed ? HR_OK : HR_UNSUPPORTED)) return status == HR_OK ? "it was not refused" : hr_last_error();
    /* The host's side first: the time that the engine takes would let a late copy finish. */
    const char *fault = to == host && allowed ? fault_in(to, from, what->shape) : NULL;
    if (fault) return fault;
    engine_read(device->bytes, self->span.address, device->size);
    if (!is_unchanged(from, 0, from->size)) return "the source changed";
    if (!allowed) return is_unchanged(to, 0, to->size) ? NULL : "it was refused, but bytes changed";
    fault = to == device ? fault_in(to, from, what->shape) : NULL;
    return fault ? fault : fault_in_route(self, what, host, taken);
}

void run_trial(const rig *self, trial what) {
    if (!what.strided) what.shape = (hr_rows){what.size, 1, what.size, what.size};
    side host = make_side(self->host, what.host_offset, what.shape, what.shape.host_pitch);
    side device = make_side(self->mirror, what.device_offset, what.shape, what.shape.device_pitch);

    assert_true(host.size <= self->size && device.size <= self->size);
    const char *fault = judge(self, &what, &host, &device);
    if (!fault) return;
    fail_msg("%s%s of %zu x %zu bytes, route %s, host kind %d +%zu pitch %zu, device +%zu pitch %zu: %s",
             what.asynchronous ? "asynchronous " : "", what.direction == HR_UPLOAD ? "upload" : "download",
             what.shape.rows, what.shape.width, hr_route_name(what.route), (int)self->host_kind, what.host_offset,
             host.pitch, what.device_offset, device.pitch, fault);
}

void run_on_every_route(const rig *self, trial what) {
    for (int route = HR_ROUTE_AUTO; route <= HR_ROUTE_STAGED; route++) {
        what.route = (hr_route)route;
        what.direction = HR_UPLOAD;
        run_trial(self, what);
        what.direction = HR_DOWNLOAD;
        run_trial(self, what);
    }
}
