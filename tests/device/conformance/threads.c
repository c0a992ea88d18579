/* 64 threads that copy, load and trim on one device at once. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/conformance/trial.h"

enum { THREADS = 64, ROUNDS = 4, SHARE = 320 << 10, FILE_SEED = 7000 };

typedef struct copier {
    pthread_t thread;
    pthread_barrier_t *start;
    hr_span share;
    hr_stream *stream; /* the per-thread stream, one of its own, or NULL */
    const char *path;
    uint64_t random;
    char *expected; /* what its share should hold */
    char *landing;
    char fault[512];
} copier;

static hr_status send_some(copier *self, hr_span to, char *expected, hr_route route) {
    if (route == HR_ROUTE_BOUNCE) {
        hr_range range = {.path = self->path, .offset = SHARE - to.size, .size = to.size, .span = to};
        hr_load_options options = {.struct_size = sizeof options, .stream = self->stream};

        fill_pattern(expected, to.size, FILE_SEED, range.offset);
        return hr_load_ranges(to.device, &range, 1, &options);
    }
    fill_pattern(expected, to.size, next_random(&self->random) >> 40, 0);
    return copy_bytes(HR_UPLOAD, to, expected, to.size,
                      (hr_copy_options){.stream = self->stream, .asynchronous = self->stream != NULL, .route = route});
}

/* Returns what went wrong, or NULL. */
static const char *go_there_and_back(copier *self) {
    static const hr_route downloads[] = {HR_ROUTE_AUTO, HR_ROUTE_BOUNCE, HR_ROUTE_STAGED};
    size_t size = 1 + next_random(&self->random) % SHARE;
    size_t offset = next_random(&self->random) % (SHARE - size + 1);
    hr_route up = (hr_route)(next_random(&self->random) % (HR_ROUTE_STAGED + 1));
    hr_copy_options down = {.stream = self->stream, .route = downloads[next_random(&self->random) % COUNT(downloads)]};
    hr_span span = {.address = (char *)self->share.address + offset, .size = size, .device = self->share.device};

    fill_pattern(self->landing, size + 2 * (size_t)GUARD, 1, 0);
    if (send_some(self, span, self->expected + offset, up) != HR_OK) return hr_last_error();
    if (copy_bytes(HR_DOWNLOAD, span, self->landing + GUARD, size, down) != HR_OK) return hr_last_error();
    if (memcmp(self->landing + GUARD, self->expected + offset, size) != 0) return "wrong bytes came back";
    if (!holds_pattern(self->landing, GUARD, 1, 0) ||
        !holds_pattern(self->landing + GUARD + size, GUARD, 1, GUARD + size)) {
        return "guard bytes changed";
    }
    if (next_random(&self->random) % 32 == 0 && hr_device_trim(span.device) != HR_OK) return hr_last_error();
    return NULL;
}

static void *run_copier(void *argument) {
    copier *self = argument;
    const char *fault = NULL;

    pthread_barrier_wait(self->start);
    for (int round = 0; round < ROUNDS && !fault; round++) fault = go_there_and_back(self);
    if (fault) (void)snprintf(self->fault, sizeof self->fault, "%s", fault);
    return NULL;
}

static void run_crowd(hr_settings settings) {
    static copier copiers[THREADS];
    rig self = rig_open(settings, HOST_PAGEABLE, (size_t)THREADS * SHARE);
    hr_stream *per_thread = NULL;
    pthread_barrier_t start;

    fill_pattern(self.host, SHARE, FILE_SEED, 0);
    test_path path = write_scratch("bytes", self.host, SHARE);
    engine_write(self.span.address, self.mirror, self.size);
    assert_ok(hr_stream_wrap(self.device, ENGINE_PER_THREAD_STREAM, &per_thread));
    pthread_barrier_init(&start, NULL, THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        copiers[i] = (copier){.start = &start,
                              .share = slice_of(self.span, i * SHARE, SHARE),
                              .stream = i % 3 == 1 ? per_thread : NULL,
                              .path = path.text,
                              .random = (settings.pinned_limit + i) << 16,
                              .expected = self.mirror + i * SHARE,
                              .landing = new_pattern(SHARE + 2 * GUARD, 0)};
        if (i % 3 == 2) copiers[i].stream = new_stream(self.device);
        assert_int_equal(pthread_create(&copiers[i].thread, NULL, run_copier, &copiers[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) pthread_join(copiers[i].thread, NULL);
    for (size_t i = 0; i < THREADS; i++) {
        assert_string_equal(copiers[i].fault, "");
        if (copiers[i].stream != per_thread) hr_stream_destroy(copiers[i].stream);
        free(copiers[i].landing);
    }
    pthread_barrier_destroy(&start);
    hr_stream_destroy(per_thread);

    engine_read(self.host, self.span.address, self.size);
    assert_true(memcmp(self.host, self.mirror, self.size) == 0);
    assert_in_range(usage_of(self.device).pinned_peak, 1, setting_of(self.device, "HEADRACE_PINNED_LIMIT"));
    assert_int_equal(usage_of(self.device).bounces, 0);
    rig_close(&self);
}

static void sixty_four_threads_share_a_device(void **state) {
    (void)state;
    run_crowd(small_settings());
}

static void sixty_four_threads_share_three_slots(void **state) {
    hr_settings settings = small_settings();

    (void)state;
    settings.pinned_limit = 3 * settings.chunk_size;
    run_crowd(settings);
}

int run_thread_tests(void) {
    const struct CMUnitTest threads[] = {
        cmocka_unit_test(sixty_four_threads_share_a_device),
        cmocka_unit_test(sixty_four_threads_share_three_slots),
    };

    return cmocka_run_group_tests(threads, NULL, NULL);
}
