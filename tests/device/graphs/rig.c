#include "rig.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_OWNED = 32, LANES = 64 };

hr_device *device;
hr_stream *stream, *other_stream;
hr_event *event;
char thread_message[512];

static const char *device_name;
static hr_buffer *buffers[MOST_OWNED];
static hr_pinned *pinneds[MOST_OWNED];
static size_t buffer_count, pinned_count;
static hr_span ballast[2];

bool rig_start(int argc, char **argv) {
    if (argc != 2) (void)fprintf(stderr, "usage: %s DEVICE\n", argv[0]);
    device_name = argv[1];
    return argc == 2;
}

static hr_span new_unset_span(size_t size) {
    assert_true(buffer_count < MOST_OWNED);
    assert_ok(hr_buffer_create(device, size, &buffers[buffer_count]));
    return hr_buffer_span(buffers[buffer_count++]);
}

static void open_with(const hr_settings *settings) {
    assert_ok(hr_device_open(device_name, settings, &device));
    assert_ok(hr_stream_create(device, &stream));
    assert_ok(hr_stream_create(device, &other_stream));
    assert_ok(hr_event_create(device, &event));

    bool real_gpu = !traits()->host_addressable && !getenv("HEADRACE_SIM_PROFILE");
    for (size_t i = 0; i < COUNT(ballast); i++)
        ballast[i] = new_unset_span(real_gpu ? 128 * MIB : LANES * sizeof(uint64_t));
}

/* A process that holds no handle loses its CUDA context, and a new one takes a good part of a second. */
static hr_device *keeper;

int rig_finish(void **state) {
    (void)state;
    hr_device_close(keeper);
    return 0;
}

int rig_set_up(void **state) {
    (void)state;
    if (!keeper) assert_ok(hr_device_open(device_name, NULL, &keeper));
    open_with(NULL);
    return 0;
}

int rig_tear_down(void **state) {
    (void)state;
    hr_event_destroy(event);
    hr_stream_destroy(stream);
    hr_stream_destroy(other_stream);
    while (buffer_count > 0) hr_buffer_destroy(buffers[--buffer_count]);
    while (pinned_count > 0) hr_pinned_destroy(pinneds[--pinned_count]);
    hr_device_close(device);
    return 0;
}

void reopen_with(hr_settings settings) {
    settings.struct_size = sizeof settings;
    rig_tear_down(NULL);
    open_with(&settings);
}

const hr_traits *traits(void) { return hr_device_describe(device)->traits; }

hr_span new_span(size_t size) {
    hr_span span = new_unset_span(size);
    void *zeros = calloc(1, size);

    assert_ok(hr_upload(span, zeros, size));
    free(zeros);
    return span;
}

uint64_t *new_pinned(size_t words) {
    assert_true(pinned_count < MOST_OWNED);
    assert_ok(hr_pinned_create(device, words * sizeof(uint64_t), &pinneds[pinned_count]));
    return memset(hr_pinned_data(pinneds[pinned_count++]), 0, words * sizeof(uint64_t));
}

hr_span word_of(hr_span span, size_t index) {
    return (hr_span){(uint64_t *)span.address + index, sizeof(uint64_t), span.device};
}

void write_word(hr_span span, uint64_t value) { assert_ok(hr_upload(span, &value, sizeof value)); }

uint64_t read_word(hr_span span) {
    uint64_t value = 0;

    assert_ok(hr_download(&value, span, sizeof value));
    return value;
}

hr_status queue_delay(hr_stream *on) {
    static _Atomic size_t threads;
    static _Thread_local size_t lane;

    if (ballast[0].size >= MIB) return hr_copy_on_device(ballast[0], ballast[1], ballast[0].size, on);
    /* Host threads do this copy, so each gets a word of its own. */
    if (lane == 0) lane = ++threads;
    return hr_copy_on_device(word_of(ballast[0], lane % LANES), ballast[1], sizeof(uint64_t), on);
}

typedef struct errand {
    hr_status (*run)(void);
    hr_status status;
} errand;

static void *run_errand(void *argument) {
    errand *job = argument;

    job->status = job->run();
    (void)snprintf(thread_message, sizeof thread_message, "%s", hr_last_error());
    return NULL;
}

hr_status on_another_thread(hr_status (*run)(void)) {
    errand job = {.run = run};
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, NULL, run_errand, &job), 0);
    pthread_join(thread, NULL);
    return job.status;
}
