/* One pageable buffer, 20 GiB unless told otherwise, goes up in a single call and is checked byte for byte. It needs
 * that much memory on both sides. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/conformance/fixtures.h"

enum { THREADS = 16, STEP = 8 << 20, SEED = 20 };

static size_t size = 20 * GIB;
static char *source;

/* Every THREADS-th step of the buffer, from `first`. */
typedef struct share {
    pthread_t thread;
    size_t first;
    const char *device; /* NULL to fill the source */
    size_t verified;
} share;

static void *run_share(void *argument) {
    share *self = argument;
    char *landing = engine_allocate_pinned(STEP);
    void *stream = engine_stream_create(false);

    for (size_t at = self->first * STEP; at < size; at += (size_t)THREADS * STEP) {
        size_t length = size - at < STEP ? size - at : STEP;

        if (!self->device) {
            fill_pattern(source + at, length, SEED, at);
            continue;
        }
        engine_queue_download(landing, self->device + at, length, stream);
        engine_synchronize(stream);
        if (holds_pattern(landing, length, SEED, at)) self->verified += length;
    }
    engine_stream_destroy(stream);
    engine_free_pinned(landing);
    return NULL;
}

/* Returns how many bytes were verified. */
static size_t run_shares(const char *device) {
    share shares[THREADS];
    size_t verified = 0;

    for (size_t i = 0; i < THREADS; i++) {
        shares[i] = (share){.first = i, .device = device};
        assert_int_equal(pthread_create(&shares[i].thread, NULL, run_share, &shares[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        pthread_join(shares[i].thread, NULL);
        verified += shares[i].verified;
    }
    return verified;
}

static void upload_by(hr_route route) {
    hr_device *device = open_device((hr_settings){0});
    hr_buffer *buffer = new_buffer(device, size);
    hr_span span = hr_buffer_span(buffer);
    hr_route taken = HR_ROUTE_AUTO;

    /* The allocation may hold what the last one did. */
    engine_queue_fill(span.address, 0, size, NULL);
    engine_synchronize(NULL);
    assert_ok(copy_bytes(HR_UPLOAD, span, source, size, (hr_copy_options){.route = route, .route_taken = &taken}));
    assert_int_equal(taken, route);
    assert_int_equal(run_shares(span.address), size);
    print_message("%zu bytes arrived by the %s route\n", size, hr_route_name(route));
    hr_buffer_destroy(buffer);
    hr_device_close(device);
}

static void a_large_upload_arrives_whole_by_windows(void **state) {
    (void)state;
    upload_by(HR_ROUTE_WINDOWED);
}

static void a_large_upload_arrives_whole_by_staging(void **state) {
    (void)state;
    upload_by(HR_ROUTE_STAGED);
}

static int make_source(void **state) {
    (void)state;
    source = new_pages(size);
    prefer_huge_pages(source, size, true);
    run_shares(NULL);
    return 0;
}

int main(int argc, char **argv) {
    const struct CMUnitTest large_upload[] = {
        cmocka_unit_test(a_large_upload_arrives_whole_by_windows),
        cmocka_unit_test(a_large_upload_arrives_whole_by_staging),
    };

    if (argc == 3) size = strtoull(argv[2], NULL, 10) * MIB;
    if (argc < 2 || argc > 3 || size == 0) {
        (void)fprintf(stderr, "usage: %s DEVICE [MIB]\n", argv[0]);
        return 2;
    }
    if (!engine_start(argv[1])) return 1;
    int failed = cmocka_run_group_tests(large_upload, make_source, NULL);
    engine_stop();
    return failed > 0;
}
