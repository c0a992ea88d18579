#include "transfer/stand.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { SOURCE = 100, STALE = 200, PATIENCE_S = 240, LOADED = 4 * CHUNK + 5, ROWS = 4 };

static sim_objects at_start;

bool profile_is_integrated(void) {
    return strcmp(sim_profile_name(), "gb10") == 0 || strcmp(sim_profile_name(), "strix-halo") == 0;
}

void reset_counts(void) {
    sim_summary calls = sim_summarize();

    sim_reset();
    assert_int_equal(calls.synchronous_copies, 0);
    assert_in_range(calls.largest_pageable_source, 0, HR_WINDOW);
    bool may_fall_back = strcmp(sim_profile_name(), "gb10") != 0 && calls.injected_failures > 0;
    if (profile_is_integrated() && !may_fall_back) assert_int_equal(calls.pageable_writes + calls.registered_writes, 0);
    assert_int_equal(calls.spoiled_captures, 0);
    assert_int_equal(sim_take_misuses(), 0);
}

bool nothing_leaked(void) {
    sim_objects now = sim_live();

    return memcmp(&now, &at_start, sizeof now) == 0;
}

int begin_simulated_test(void **state) {
    (void)state;
    alarm(PATIENCE_S);
    sim_reset();
    at_start = sim_live();
    return 0;
}

int end_simulated_test(void **state) {
    (void)state;
    sim_release_all();
    reset_counts();
    assert_true(nothing_leaked());
    return 0;
}

hr_settings stand_settings(void) {
    return (hr_settings){.chunk_size = CHUNK, .staging_threshold = 4 * (size_t)CHUNK, .threads = 4};
}

static hr_checkpoint *open_checkpoint(void) {
    static test_path path;
    hr_checkpoint *checkpoint = NULL;

    if (!path.text[0]) path = write_checkpoint("stand.safetensors", &(size_t){LOADED}, 1, SOURCE);
    assert_ok(hr_checkpoint_open(path.text, NULL, &checkpoint));
    return checkpoint;
}

stand stand_twin_of_size(hr_device *device, size_t size) {
    hr_buffer *buffer = new_buffer(device, size);

    return (stand){.device = device,
                   .buffer = buffer,
                   .span = hr_buffer_span(buffer),
                   .pageable = new_pages(size),
                   .pinned = new_pinned(device, size),
                   .stream = new_stream(device),
                   .checkpoint = open_checkpoint()};
}

stand stand_twin(hr_device *device) { return stand_twin_of_size(device, STAND_SIZE); }

void stand_close_twin(stand *self) {
    hr_checkpoint_close(self->checkpoint);
    hr_stream_destroy(self->stream);
    hr_pinned_destroy(self->pinned);
    hr_buffer_destroy(self->buffer);
    free_pages(self->pageable, self->span.size);
}

stand stand_open(hr_settings settings) { return stand_twin(open_device(settings)); }

void stand_close(stand *self) {
    stand_close_twin(self);
    hr_device_close(self->device);
}

const operation operations[OPERATIONS] = {
    {"small upload", 1000, .direction = HR_UPLOAD},
    {"small download", 1000, .direction = HR_DOWNLOAD},
    {"windowed strided upload", 1000, .direction = HR_UPLOAD, .route = HR_ROUTE_WINDOWED, .strided = true,
     .on_stream = true},
    {"pinned download", 1000, .direction = HR_DOWNLOAD, .pinned = true},
    {"asynchronous pinned upload", 1000, .direction = HR_UPLOAD, .pinned = true, .on_stream = true,
     .asynchronous = true},
    {"asynchronous download", 1000, .direction = HR_DOWNLOAD, .on_stream = true, .asynchronous = true},
    {"bounced download", CHUNK + 1, .direction = HR_DOWNLOAD, .route = HR_ROUTE_BOUNCE},
    {"staged strided download", 3 * (size_t)CHUNK, .direction = HR_DOWNLOAD, .route = HR_ROUTE_STAGED, .strided = true,
     .on_stream = true},
    {"staged upload", FOR_TWO, .direction = HR_UPLOAD},
    {"staged download", FOR_TWO, .direction = HR_DOWNLOAD},
    {"load", LOADED, .load = true},
    {"placed load", LOADED, .load = true, .on_stream = true},
};

const operation *operation_named(const char *name) {
    for (size_t i = 0; i < OPERATIONS; i++) {
        if (strcmp(operations[i].name, name) == 0) return &operations[i];
    }
    abort();
}

static char *host_of(const stand *self, const operation *what) {
    return what->pinned ? hr_pinned_data(self->pinned) : self->pageable;
}

/* A strided copy leaves out the last byte of each row. */
static hr_rows shape_of(const operation *what) {
    size_t pitch = what->strided ? what->size / ROWS : what->size;

    return (hr_rows){
        .width = pitch - what->strided, .rows = what->strided ? ROWS : 1, .host_pitch = pitch, .device_pitch = pitch};
}

void prepare(const stand *self, const operation *what) {
    bool up = what->direction == HR_UPLOAD;
    char *host = host_of(self, what);

    fill_pattern(host, what->size, up ? STALE : SOURCE, 0);
    if (!sim_poke(self->span.address, host, what->size)) abort();
    fill_pattern(host, what->size, up ? SOURCE : STALE, 0);
}

static bool place(void *span, size_t tensor, hr_span *out) {
    (void)tensor;
    *out = *(const hr_span *)span;
    return true;
}

hr_status perform(const stand *self, const operation *what) {
    hr_stream *stream = what->on_stream ? self->stream : NULL;
    hr_load_options load = {.struct_size = sizeof load, .stream = stream};
    hr_copy_options copy = {.stream = stream, .asynchronous = what->asynchronous, .route = what->route};

    if (what->load && stream) return hr_load_placed(self->checkpoint, self->device, place, (void *)&self->span, &load);
    if (what->load) return hr_load_into(self->checkpoint, self->device, &self->span, &load);
    hr_status status = copy_rows(what->direction, self->span, host_of(self, what), shape_of(what), copy);
    return status == HR_OK && what->asynchronous ? hr_stream_synchronize(stream) : status;
}

bool has_arrived(const stand *self, const operation *what) {
    hr_rows shape = shape_of(what);
    char *host = host_of(self, what);

    if (what->direction == HR_UPLOAD && !sim_peek(self->span.address, host, what->size)) return false;
    for (size_t at = 0; at < what->size; at += shape.host_pitch) {
        if (!holds_pattern(host + at, shape.width, SOURCE, at)) return false;
    }
    return true;
}

const char *attempt(const stand *self, const operation *what) {
    prepare(self, what);
    if (perform(self, what) != HR_OK) return hr_last_error();
    return has_arrived(self, what) ? "" : what->name;
}

const char *attempt_all(const stand *self) {
    const char *fault = "";

    for (size_t i = 0; i < OPERATIONS && !*fault; i++) fault = attempt(self, &operations[i]);
    return fault;
}

void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL); }

static void *run_task(void *argument) {
    task *self = argument;

    (void)snprintf(self->fault, sizeof self->fault, "%s", attempt(self->on, self->what));
    self->done = true;
    while (!self->may_end) nap();
    return NULL;
}

void task_start(task *self, const stand *on, const char *name) {
    *self = (task){.on = on, .what = operation_named(name)};
    assert_int_equal(pthread_create(&self->thread, NULL, run_task, self), 0);
}

void task_await(const task *self) {
    while (!self->done) nap();
}

void task_join(task *self) {
    self->may_end = true;
    assert_int_equal(pthread_join(self->thread, NULL), 0);
    assert_string_equal(self->fault, "");
}
