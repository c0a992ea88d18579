/* Bad calls are refused with their cause, and write nothing. */
#include <math.h>

#include "arena.h"

#define assert_invalid(call, words) assert_fails(call, HR_INVALID_ARGUMENT, words)

/* That the good request below is refused once `changes`, assignments to its fields, are made. */
#define assert_request_invalid(words, ...)                                                                             \
    do {                                                                                                               \
        hr_upsampling how = good;                                                                                      \
        __VA_ARGS__;                                                                                                   \
        assert_invalid(hr_op_upsample_size(&how, NULL, NULL, NULL), words);                                            \
    } while (0)

/* 96 bytes in, 384 out. */
static const hr_upsampling good = {.struct_size = sizeof good,
                                   .dtype = HR_DTYPE_F32,
                                   .batch = 1,
                                   .channels = 2,
                                   .height = 3,
                                   .width = 4,
                                   .scale_height = 2,
                                   .scale_width = 2};

static hr_span whole;

static int take_whole(void **state) {
    arena_clear(*state);
    whole = arena_take(*state, 0, 4096);
    arena_upload(*state);
    return 0;
}

static hr_span part(size_t offset, size_t size) {
    hr_span span;

    assert_ok(hr_span_slice(whole, offset, size, &span));
    return span;
}

static void a_span_that_is_too_short_or_misaligned_is_named(void **state) {
    const arena *memory = *state;
    hr_stream *stream = memory->stream;
    hr_span out = part(0, 400), a = part(1000, 400), b = part(2000, 400);

    assert_invalid(hr_op_fill(out, 1, HR_DTYPE_F32, 101, stream), "out: 404 bytes do not fit");
    assert_invalid(hr_op_add(out, part(1000, 399), b, HR_DTYPE_F32, 100, stream), "a: 400 bytes do not fit");
    assert_invalid(hr_op_multiply(out, a, part(2000, 399), HR_DTYPE_F32, 100, stream), "b: 400 bytes do not fit");
    assert_invalid(hr_op_cast(out, HR_DTYPE_F16, a, HR_DTYPE_F32, 101, stream), "in: 404 bytes do not fit");
    assert_invalid(hr_op_cast(out, HR_DTYPE_F32, a, HR_DTYPE_F16, 101, stream), "out: 404 bytes do not fit");
    assert_invalid(hr_op_upsample(part(0, 383), a, &good, stream), "out: 384 bytes do not fit");
    assert_invalid(hr_op_upsample(out, part(1000, 95), &good, stream), "in: 96 bytes do not fit");
    assert_invalid(hr_op_scale(out, part(1002, 400), 2, HR_DTYPE_F32, 100, stream), "not a multiple of 4");
    assert_invalid(hr_op_fill(part(1, 400), 1, HR_DTYPE_BF16, 100, stream), "not a multiple of 2");
    assert_invalid(hr_op_upsample(part(2, 400), a, &good, stream), "not a multiple of 4");
    assert_true(arena_matches(memory));
}

static void partial_overlap_is_refused(void **state) {
    const arena *memory = *state;
    hr_stream *stream = memory->stream;
    hr_span out = part(1000, 400), apart = part(2000, 400);

    assert_invalid(hr_op_add(out, part(604, 400), apart, HR_DTYPE_F32, 100, stream), "overlaps part of a");
    assert_invalid(hr_op_add(out, out, part(1396, 400), HR_DTYPE_F32, 100, stream), "overlaps part of b");
    assert_invalid(hr_op_cast(out, HR_DTYPE_F32, out, HR_DTYPE_F16, 100, stream), "overlaps part of in");
    assert_invalid(hr_op_cast(out, HR_DTYPE_BF16, out, HR_DTYPE_F32, 100, stream), "overlaps part of in");
    assert_invalid(hr_op_upsample(out, out, &good, stream), "overlaps in");
    assert_invalid(hr_op_upsample(out, part(1380, 96), &good, stream), "overlaps in");
    assert_true(arena_matches(memory));
}

static void only_the_elements_in_use_count_as_overlap(void **state) {
    const arena *memory = *state;

    assert_ok(hr_op_cast(whole, HR_DTYPE_F32, part(400, 1000), HR_DTYPE_F32, 100, memory->stream));
    memcpy(arena_expected(memory, whole), arena_expected(memory, whole) + 400, 400);
    assert_true(arena_matches(memory));
}

static void a_size_that_overflows_is_refused(void **state) {
    const arena *memory = *state;

    assert_invalid(hr_op_fill(whole, 1, HR_DTYPE_F32, ((size_t)1 << 62) + 1, memory->stream), "overflows");
    assert_invalid(hr_op_fill(whole, 1, HR_DTYPE_F16, (size_t)1 << 62, memory->stream), "overflows");
    assert_request_invalid("overflows", how.batch = (size_t)1 << 63);
    assert_request_invalid("overflows", how.batch = (size_t)1 << 61);
    assert_request_invalid("overflows", how.batch = (size_t)1 << 55);
    assert_request_invalid("overflows", how.batch = (size_t)1 << 59, how.scale_height = 0.4, how.scale_width = 0.3);
    assert_true(arena_matches(memory));
}

static void a_bad_type_value_or_pointer_is_refused(void **state) {
    const arena *memory = *state;
    hr_stream *stream = memory->stream;
    hr_span out = part(0, 400), in = part(1000, 400);
    hr_upsampling integers = good;

    integers.dtype = HR_DTYPE_I32;
    assert_fails(hr_op_upsample(out, in, &integers, stream), HR_UNSUPPORTED, "not I32");
    assert_fails(hr_op_add(out, in, in, HR_DTYPE_F64, 1, stream), HR_UNSUPPORTED, "not F64");
    assert_fails(hr_op_cast(out, HR_DTYPE_F32, in, HR_DTYPE_U8, 1, stream), HR_UNSUPPORTED, "not U8");
    assert_invalid(hr_op_cast(out, (hr_dtype)99, in, HR_DTYPE_F32, 1, stream), "99 is not a dtype");
    assert_invalid(hr_op_fill(out, -65505, HR_DTYPE_F16, 1, stream), "overflows F16");
    assert_invalid(hr_op_fill(out, 1e39, HR_DTYPE_F32, 1, stream), "overflows F32");
    assert_invalid(hr_op_fill(out, 1, HR_DTYPE_F32, 1, NULL), "stream is NULL");
    assert_invalid(hr_op_upsample(out, in, &good, NULL), "stream is NULL");
    assert_invalid(hr_op_upsample(out, in, NULL, stream), "upsampling is NULL");
    assert_invalid(hr_op_scale(out, (hr_span){0}, 2, HR_DTYPE_F32, 1, stream), "in: the span's device is NULL");
    assert_true(arena_matches(memory));
}

static void a_bad_request_for_upsampling_is_refused(void **state) {
    (void)state;
    assert_request_invalid("struct_size", how.struct_size = 0);
    assert_request_invalid("not an image layout", how.layout = 2);
    assert_request_invalid("not an upsampling mode", how.mode = 2);
    assert_request_invalid("set either", how.out_width = 8);
    assert_request_invalid("set either", how.scale_height = how.scale_width = 0);
    assert_request_invalid("height is 0", how.height = 0);
    assert_request_invalid("width is 2147483648", how.width = (size_t)1 << 31, how.scale_width = 0.5);
    assert_request_invalid("out_width is 0", how.scale_height = how.scale_width = 0, how.out_height = 5);
    assert_request_invalid("scale_width 0 ", how.scale_width = 0);
    assert_request_invalid("scale_width -2 ", how.scale_width = -2);
    assert_request_invalid("scale_width 0.2 turns 4 into 0.8", how.scale_width = 0.2);
    assert_request_invalid("scale_width", how.scale_width = 0x1p29);
    assert_request_invalid("scale_height", how.scale_height = NAN);
    assert_request_invalid("scale_height", how.scale_height = INFINITY);
}

static void memory_of_another_device_is_refused(void **state) {
    const arena *memory = *state;
    float host[4] = {0};
    hr_span foreign = {.address = host, .size = sizeof host};

    if (hr_device_describe(memory->device)->kind == HR_DEVICE_CPU)
        skip_because("this needs a GPU or the simulator, for a second device");
    assert_ok(hr_device_open("cpu", NULL, &foreign.device));
    assert_invalid(hr_op_scale(whole, foreign, 2, HR_DTYPE_F32, 4, memory->stream), "in: the stream belongs to");
    hr_device_close(foreign.device);
    assert_true(arena_matches(memory));
}

static void no_elements_need_no_memory(void **state) {
    const arena *memory = *state;
    hr_span none = {.device = memory->device};
    hr_upsampling no_images = good, no_channels = good;

    no_images.batch = no_channels.channels = 0;
    no_channels.layout = HR_IMAGE_NHWC;
    assert_ok(hr_op_add(none, none, none, HR_DTYPE_F16, 0, memory->stream));
    assert_ok(hr_op_fill(part(6, 100), 1, HR_DTYPE_F16, 0, memory->stream));
    assert_ok(hr_op_upsample(none, none, &no_images, memory->stream));
    assert_ok(hr_op_upsample(none, none, &no_channels, memory->stream));
    assert_true(arena_matches(memory));
}

int run_refusal_tests(void) {
    const struct CMUnitTest refusals[] = {
        cmocka_unit_test_setup(a_span_that_is_too_short_or_misaligned_is_named, take_whole),
        cmocka_unit_test_setup(partial_overlap_is_refused, take_whole),
        cmocka_unit_test_setup(only_the_elements_in_use_count_as_overlap, take_whole),
        cmocka_unit_test_setup(a_size_that_overflows_is_refused, take_whole),
        cmocka_unit_test_setup(a_bad_type_value_or_pointer_is_refused, take_whole),
        cmocka_unit_test(a_bad_request_for_upsampling_is_refused),
        cmocka_unit_test_setup(memory_of_another_device_is_refused, take_whole),
        cmocka_unit_test_setup(no_elements_need_no_memory, take_whole),
    };
    return cmocka_run_group_tests(refusals, arena_set_up, arena_tear_down);
}
