/* Hazard 2, on `gb10`: the driver reports success for a download that left pages of ordinary memory unwritten. */
#include <stdlib.h>

#include "control.h"
#include "device/conformance/fixtures.h"

enum { PAGE = 4096, ON_STACK = 16 * PAGE, LARGEST = (9 << 20) + 1, SEED = 2 };

static const size_t sizes[] = {1, PAGE, ON_STACK, MIB + 1, LARGEST};

static hr_device *device;
static hr_buffer *buffer;
static hr_span owned, borrowed;
static char *heap;

static size_t pages_lost(const char *host, size_t size) {
    size_t lost = 0;

    for (size_t at = 0; at < size; at += PAGE) {
        lost += !holds_pattern(host + at, size - at < PAGE ? size - at : PAGE, SEED, at);
    }
    return lost;
}

/* Every byte then differs from the one that should arrive. */
static char *spoiled(char *host, size_t size) {
    fill_pattern(host, size, SEED, 0);
    for (size_t i = 0; i < size; i++) host[i] = (char)~host[i];
    return host;
}

static void check_naive_download(char *host, size_t size) {
    assert_int_equal(engine_naive_download(spoiled(host, size), borrowed.address, size), 0);
    assert_true(pages_lost(host, size) > 0);
    assert_int_equal(sim_take_misuses(), 1);
}

static void check_download(char *host, size_t size, hr_span from, hr_stream *stream) {
    sim_reset();
    assert_ok(stream ? hr_download_async(spoiled(host, size), from, size, stream)
                     : hr_download(spoiled(host, size), from, size));
    if (stream) assert_ok(hr_stream_synchronize(stream));
    assert_int_equal(pages_lost(host, size), 0);
    assert_int_equal(sim_summarize().pageable_writes + sim_summarize().registered_writes, 0);
}

static void check_every_download(char *host, size_t capacity) {
    hr_stream *stream = new_stream(device);

    for (size_t i = 0; i < COUNT(sizes) && sizes[i] <= capacity; i++) {
        check_download(host, sizes[i], owned, NULL);
        check_download(host, sizes[i], borrowed, NULL);
        check_download(host, sizes[i], borrowed, stream);
    }
    hr_stream_destroy(stream);
}

static void a_naive_download_loses_pages_of_the_stack(void **state) {
    char stack[ON_STACK];

    (void)state;
    check_naive_download(stack, sizeof stack);
}

static void headrace_loses_no_page_of_the_stack(void **state) {
    char stack[ON_STACK];

    (void)state;
    check_every_download(stack, sizeof stack);
}

static void a_naive_download_loses_pages_of_the_heap(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT(sizes); i++) check_naive_download(heap, sizes[i]);
}

static void headrace_loses_no_page_of_the_heap(void **state) {
    (void)state;
    check_every_download(heap, LARGEST);
}

static void a_naive_download_loses_pages_of_registered_memory(void **state) {
    (void)state;
    engine_register(heap, LARGEST);
    check_naive_download(heap, LARGEST);
    engine_unregister(heap);
}

static void headrace_loses_no_page_of_registered_memory(void **state) {
    (void)state;
    engine_register(heap, LARGEST);
    check_every_download(heap, LARGEST);
    engine_unregister(heap);
}

static void registered_memory_is_not_adopted(void **state) {
    hr_pinned *adopted = NULL;

    (void)state;
    engine_register(heap, LARGEST);
    assert_fails(hr_pinned_adopt(device, heap, LARGEST, &adopted), HR_UNSUPPORTED, "only registered");
    engine_unregister(heap);
}

static void a_download_into_adopted_memory_loses_no_page_and_does_not_block(void **state) {
    char *pinned = engine_allocate_pinned(MIB);
    hr_stream *stream = new_stream(device);
    hr_pinned *adopted = NULL;

    (void)state;
    assert_ok(hr_pinned_adopt(device, pinned, MIB, &adopted));
    sim_reset();
    assert_ok(hr_download_async(spoiled(pinned, MIB), owned, MIB, stream));
    assert_int_equal(sim_count(SIM_SYNCHRONIZE), 0);
    hr_stream_destroy(stream);
    assert_int_equal(pages_lost(pinned, MIB), 0);
    hr_pinned_destroy(adopted);
    engine_free_pinned(pinned);
}

static void a_naive_asynchronous_download_loses_pages(void **state) {
    (void)state;
    engine_queue_download(spoiled(heap, MIB), borrowed.address, MIB, NULL);
    engine_synchronize(NULL);
    assert_true(pages_lost(heap, MIB) > 0);
    assert_int_equal(sim_take_misuses(), 1);
}

static void headrace_loses_no_row_of_a_strided_download(void **state) {
    (void)state;
    for (size_t rows = 2; rows <= 2048; rows *= 32) {
        hr_rows shape = {.width = PAGE - 1, .rows = rows, .host_pitch = PAGE, .device_pitch = PAGE};

        assert_ok(hr_download_2d(spoiled(heap, rows * PAGE), owned, shape, NULL));
        for (size_t at = 0; at < rows * PAGE; at += PAGE) assert_true(holds_pattern(heap + at, shape.width, SEED, at));
    }
}

static void a_route_that_would_lose_pages_is_refused(void **state) {
    hr_device *unpinned = open_device((hr_settings){.no_pinned = HR_ON});
    hr_span span = {.address = borrowed.address, .size = borrowed.size, .device = unpinned};

    (void)state;
    sim_reset();
    assert_fails(copy_bytes(HR_DOWNLOAD, owned, heap, PAGE, (hr_copy_options){.route = HR_ROUTE_DIRECT}),
                 HR_UNSUPPORTED, "miss pages");
    assert_fails(copy_bytes(HR_DOWNLOAD, owned, heap, PAGE, (hr_copy_options){.route = HR_ROUTE_WINDOWED}),
                 HR_UNSUPPORTED, "miss pages");
    assert_fails(hr_download(heap, span, PAGE), HR_UNSUPPORTED, "HEADRACE_NO_PINNED");
    assert_int_equal(sim_count(SIM_COPY), 0);
    hr_device_close(unpinned);
}

static void a_download_that_cannot_pin_fails_and_takes_no_risk(void **state) {
    (void)state;
    assert_ok(hr_device_trim(device));
    sim_reset();
    sim_fail(SIM_PIN, 1, SIM_FROM_THEN_ON);
    assert_fails(hr_download(heap, owned, PAGE), HR_OUT_OF_MEMORY, "cannot pin");
    assert_fails(hr_download(heap, owned, LARGEST), HR_OUT_OF_MEMORY, "cannot pin");
    assert_int_equal(sim_count(SIM_COPY), 0);
    sim_reset();
}

static int set_up(void **state) {
    (void)state;
    device = open_device((hr_settings){.threads = 2});
    buffer = new_buffer(device, LARGEST);
    owned = hr_buffer_span(buffer);
    borrowed = (hr_span){.address = engine_allocate(LARGEST), .size = LARGEST, .device = device};
    heap = new_pattern(LARGEST, SEED);
    return !sim_poke(owned.address, heap, LARGEST) || !sim_poke(borrowed.address, heap, LARGEST);
}

static int tear_down(void **state) {
    (void)state;
    free(heap);
    engine_free(borrowed.address);
    hr_buffer_destroy(buffer);
    hr_device_close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest hazard_2[] = {
        cmocka_unit_test(a_naive_download_loses_pages_of_the_stack),
        cmocka_unit_test(headrace_loses_no_page_of_the_stack),
        cmocka_unit_test(a_naive_download_loses_pages_of_the_heap),
        cmocka_unit_test(headrace_loses_no_page_of_the_heap),
        cmocka_unit_test(a_naive_download_loses_pages_of_registered_memory),
        cmocka_unit_test(headrace_loses_no_page_of_registered_memory),
        cmocka_unit_test(registered_memory_is_not_adopted),
        cmocka_unit_test(a_download_into_adopted_memory_loses_no_page_and_does_not_block),
        cmocka_unit_test(a_naive_asynchronous_download_loses_pages),
        cmocka_unit_test(headrace_loses_no_row_of_a_strided_download),
        cmocka_unit_test(a_route_that_would_lose_pages_is_refused),
        cmocka_unit_test(a_download_that_cannot_pin_fails_and_takes_no_risk),
    };

    if (!engine_start("cuda:0")) return 1;
    int failed = cmocka_run_group_tests(hazard_2, set_up, tear_down);
    engine_stop();
    return failed > 0;
}
