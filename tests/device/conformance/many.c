/* Many copies in one call. */
#include <stdlib.h>
#include <string.h>

#include "device/conformance/trial.h"

enum { RANGES = 7, GAP = 3 };

/* Ranges a gap apart, each behind late work, with the fourth in pinned memory. */
static void run_many(hr_settings settings, hr_direction direction, size_t unit) {
    const size_t sizes[RANGES] = {1, 5 * unit + 1, 0, 4096, unit, 17, 3 * unit - 1};
    rig self = rig_open(settings, HOST_PAGEABLE, 10 * unit + 8192);
    char *pinned = engine_allocate_pinned(self.size);
    char *expected = malloc(self.size);
    hr_stream *stream = new_stream(self.device);
    hr_copy_range ranges[RANGES];
    bool up = direction == HR_UPLOAD;

    fill_pattern(self.host, self.size, 1, 0);
    memcpy(pinned, self.host, self.size);
    fill_pattern(self.mirror, self.size, 2, 0);
    memcpy(expected, up ? self.mirror : self.host, self.size);
    for (size_t i = 0, at = GAP; i < RANGES; at += sizes[i++] + GAP) {
        ranges[i] = (hr_copy_range){slice_of(self.span, at, sizes[i]), (i == 3 ? pinned : self.host) + at};
        memcpy(expected + at, (up ? self.host : self.mirror) + at, sizes[i]);
    }
    engine_write_late(self.span.address, self.mirror, self.size, hr_stream_native(stream));
    assert_ok(hr_copy_many(direction, ranges, RANGES, stream));
    if (up) engine_read(self.host, self.span.address, self.size);
    if (!up) memcpy(self.host + ((char *)ranges[3].host - pinned), ranges[3].host, sizes[3]);
    assert_memory_equal(self.host, expected, self.size);

    hr_stream_destroy(stream);
    free(expected);
    engine_free_pinned(pinned);
    rig_close(&self);
}

static void every_range_arrives_after_the_streams_work_and_no_gap_changes(void **state) {
    (void)state;
    for (hr_direction direction = HR_UPLOAD; direction <= HR_DOWNLOAD; direction++) {
        run_many(small_settings(), direction, 300 * KIB);
        run_many(small_settings(), direction, 100);
        run_many((hr_settings){.threads = 1}, direction, 300 * KIB);
    }
}

static void one_bad_range_or_a_capture_stops_them_all(void **state) {
    rig self = rig_open(small_settings(), HOST_PAGEABLE, MIB);
    hr_stream *stream = new_stream(self.device);
    hr_copy_range ranges[] = {{self.span, self.host}, {self.span, NULL}, {self.span, self.host}};

    (void)state;
    memset(self.mirror, 0, self.size);
    engine_write(self.span.address, self.mirror, self.size);
    fill_pattern(self.host, self.size, 1, 0);
    assert_int_equal(hr_copy_many(HR_DOWNLOAD, ranges, 3, stream), HR_INVALID_ARGUMENT);
    assert_int_equal(hr_copy_many(HR_DOWNLOAD, ranges, 1, NULL), HR_INVALID_ARGUMENT);
    assert_ok(hr_copy_many(HR_DOWNLOAD, NULL, 0, stream));
    if (engine_has_gpu()) {
        engine_begin_capture(hr_stream_native(stream));
        assert_int_equal(hr_copy_many(HR_DOWNLOAD, ranges, 1, stream), HR_UNSUPPORTED);
        assert_int_equal(engine_end_capture(hr_stream_native(stream)), 0);
    }
    assert_true(holds_pattern(self.host, self.size, 1, 0));
    hr_stream_destroy(stream);
    rig_close(&self);
}

int run_many_tests(void) {
    const struct CMUnitTest many[] = {
        cmocka_unit_test(every_range_arrives_after_the_streams_work_and_no_gap_changes),
        cmocka_unit_test(one_bad_range_or_a_capture_stops_them_all),
    };

    return cmocka_run_group_tests(many, NULL, NULL);
}
