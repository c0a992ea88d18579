/* Every form of copy is routed, however the program found the function. */
#include <dlfcn.h>
#include <stdio.h>

#include "rig.h"

typedef enum shape { BYTES, KIND, HIP_ROWS, RECTANGLE, BOX } shape;
typedef enum waiting { SYNCHRONOUS, QUEUED, WITH_STREAM } waiting;

typedef struct form {
    const char *up;
    const char *down;
    const char *twin; /* the suffix of the per-thread variant */
    shape shape;
    waiting waiting;
} form;

static const form forms[] = {
    {"cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "_ptds", BYTES, SYNCHRONOUS},
    {"cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2", "_ptsz", BYTES, QUEUED},
    {"cuMemcpy", "cuMemcpy", "_ptds", BYTES, SYNCHRONOUS},
    {"cuMemcpyAsync", "cuMemcpyAsync", "_ptsz", BYTES, QUEUED},
    {"cuMemcpy2D_v2", "cuMemcpy2DUnaligned_v2", "_ptds", RECTANGLE, SYNCHRONOUS},
    {"cuMemcpy2DAsync_v2", "cuMemcpy2DAsync_v2", "_ptsz", RECTANGLE, QUEUED},
    {"cuMemcpy3D_v2", "cuMemcpy3D_v2", "_ptds", BOX, SYNCHRONOUS},
    {"cuMemcpy3DAsync_v2", "cuMemcpy3DAsync_v2", "_ptsz", BOX, QUEUED},
    {"hipMemcpyHtoD", "hipMemcpyDtoH", NULL, BYTES, SYNCHRONOUS},
    {"hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync", NULL, BYTES, QUEUED},
    {"hipMemcpy", "hipMemcpy", "_spt", KIND, SYNCHRONOUS},
    {"hipMemcpyAsync", "hipMemcpyAsync", "_spt", KIND, QUEUED},
    {"hipMemcpyWithStream", "hipMemcpyWithStream", NULL, KIND, WITH_STREAM},
    {"hipMemcpy2D", "hipMemcpy2D", "_spt", HIP_ROWS, SYNCHRONOUS},
    {"hipMemcpy2DAsync", "hipMemcpy2DAsync", "_spt", HIP_ROWS, QUEUED},
};

/* Strided copies leave out the first plane, or as many rows, and the start and the end of each row. */
enum { PITCH = 4096, WIDTH = 4000, X = 8, HEIGHT = 128, DEPTH = LARGE / PITCH / HEIGHT - 1, ROWS = HEIGHT * DEPTH };

static hr_cu_copy_3d_side side_3d(char *address, int type) {
    return (hr_cu_copy_3d_side){.x_bytes = X,
                                .z = 1,
                                .memory_type = type,
                                .host = address,
                                .device = ADDRESS(address),
                                .pitch = PITCH,
                                .height = HEIGHT};
}

static hr_cu_copy_side side_2d(char *address, int type) {
    return (hr_cu_copy_side){
        .x_bytes = X, .y = HEIGHT, .memory_type = type, .host = address, .device = ADDRESS(address), .pitch = PITCH};
}

/* A synchronous form ignores the stream after its arguments. */
static int call(void *function, shape given_as, bool up, bool inferred) {
    const size_t corner = (size_t)HEIGHT * PITCH + X;
    char *to = up ? large : got;
    char *from = up ? given : large;
    int kind = inferred ? HR_hipMemcpyDefault : up ? HR_hipMemcpyHostToDevice : HR_hipMemcpyDeviceToHost;
    int to_type = inferred ? HR_CU_MEMORYTYPE_UNIFIED : up ? HR_CU_MEMORYTYPE_DEVICE : HR_CU_MEMORYTYPE_HOST;
    int from_type = inferred ? HR_CU_MEMORYTYPE_UNIFIED : up ? HR_CU_MEMORYTYPE_HOST : HR_CU_MEMORYTYPE_DEVICE;
    hr_cu_copy_2d rectangle = {side_2d(from, from_type), side_2d(to, to_type), WIDTH, ROWS};
    hr_cu_copy_3d box = {side_3d(from, from_type), side_3d(to, to_type), WIDTH, HEIGHT, DEPTH};

    switch (given_as) {
    case BYTES: return ((int (*)(void *, void *, size_t, void *))function)(to, from, LARGE, NULL);
    case KIND: return ((__typeof__(&hipMemcpyAsync))function)(to, from, LARGE, kind, NULL);
    case HIP_ROWS:
        return ((__typeof__(&hipMemcpy2DAsync))function)(to + corner, PITCH, from + corner, PITCH, WIDTH, ROWS, kind,
                                                         NULL);
    default: return ((int (*)(void *, void *))function)(given_as == BOX ? (void *)&box : &rectangle, NULL);
    }
}

static void assert_copied(const char *bytes, shape given_as, char background) {
    char *expected = malloc(LARGE);

    assert_non_null(expected);
    memset(expected, background, LARGE);
    if (given_as == BYTES || given_as == KIND) memcpy(expected, given, LARGE);
    for (size_t at = (size_t)HEIGHT * PITCH + X; at < LARGE; at += PITCH) memcpy(expected + at, given + at, WIDTH);
    assert_true(memcmp(bytes, expected, LARGE) == 0);
    free(expected);
}

/* The fill runs late, so it would spoil an upload that did not wait for it. */
static void try_form(const form *tried, void *up, void *down, void *queue, bool inferred) {
    sim_reset();
    OK(fill(large, 7, LARGE, queue));
    OK(call(up, tried->shape, true, inferred));
    OK(stream_synchronize(queue));
    assert_true(sim_peek(large, got, LARGE));
    assert_copied(got, tried->shape, 7);

    memset(got, 9, LARGE);
    OK(call(down, tried->shape, false, inferred));
    if (tried->waiting == QUEUED) OK(stream_synchronize(queue));
    assert_copied(got, tried->shape, 9);
    assert_routed();
}

static void *library(void) { return dlopen(is_hip() ? "libamdhip64.so.7" : "libcuda.so.1", RTLD_NOW); }

static void *find(const char *name, const char *suffix) {
    char whole[64];

    snprintf(whole, sizeof whole, "%s%s", name, suffix);
    void *function = dlsym(library(), whole);
    assert_non_null(function);
    assert_ptr_equal(function, dlsym(RTLD_DEFAULT, whole));
    return function;
}

TEST(each_form_is_routed_in_its_streams_order) {
    for (const form *tried = forms; tried < forms + COUNT(forms); tried++) {
        if ((tried->up[0] == 'h') != is_hip()) continue;
        try_form(tried, find(tried->up, ""), find(tried->down, ""), NULL, false);
        if (tried->twin)
            try_form(tried, find(tried->up, tried->twin), find(tried->down, tried->twin), PER_THREAD, true);
    }
}

static void *look_up(const char *name, uint64_t flags) {
    void *function = NULL;

    OK(is_hip() ? hipGetProcAddress(name, &function, 700, flags, NULL)
                : cuGetProcAddress_v2(name, &function, 12000, flags, NULL));
    return function;
}

static bool is_ours(void *function) {
    Dl_info info;

    return dladdr(function, &info) && strstr(info.dli_fname, "libheadrace-run.so");
}

TEST(the_vendors_look_up_gives_hooks_and_otherwise_its_own_functions) {
    const char *copy = is_hip() ? "hipMemcpyAsync" : "cuMemcpyAsync";
    const char *launch = is_hip() ? "hipModuleLaunchKernel" : "cuLaunchKernel";

    assert_true(is_ours(look_up(copy, 0)));
    assert_ptr_equal(look_up(copy, 0), find(copy, ""));
    assert_false(is_ours(look_up(launch, 0)));
    assert_false(is_ours(find(launch, "")));
    if (is_hip()) return;
    assert_ptr_equal(look_up(copy, HR_CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM), find(copy, "_ptsz"));
    assert_ptr_equal(look_up("cuGetProcAddress", 0), find("cuGetProcAddress_v2", ""));
}

TEST(a_small_copy_is_the_one_call_that_the_program_made) {
    OK(upload_now(large, given, 100));
    sim_reset();
    OK(upload(large, given, MIB, stream));
    OK(download(pinned, large, SIZE, stream));
    assert_int_equal(sim_count(SIM_COPY), 2);
    if (on("h100") || on("mi300")) assert_int_equal(sim_count(SIM_ANY), 2);
    OK(stream_synchronize(stream));
}

TEST(the_smallest_download_misses_no_page) {
    char byte = 0;

    OK(fill(large, 42, 1, NULL));
    OK(download_now(&byte, large, 1));
    assert_int_equal(byte, 42);
}

TEST(a_download_into_registered_memory_misses_no_page) {
    assert_true(sim_poke(large, given, LARGE));
    OK(pin(got, LARGE));
    OK(download(got, large, LARGE, stream));
    OK(stream_synchronize(stream));
    OK(unpin(got));
    assert_true(holds_pattern(got, LARGE, 1, 0));
    assert_routed();
}

TEST(an_upload_is_windowed_when_nothing_can_be_pinned) {
    const size_t size = 2 * HR_WINDOW + 1;
    char *zeros = calloc(size, 1);
    char *huge = NULL;

    OK(allocate(&huge, size));
    sim_fail(SIM_PIN, 1, SIM_FROM_THEN_ON);
    OK(upload_now(huge, zeros, size));
    assert_int_equal(sim_live().pending_operations, 0);
    assert_int_equal(sim_summarize().uploaded_bytes, size);
    assert_int_equal(sim_summarize().largest_pageable_source, HR_WINDOW);
    OK(release(huge));
    free(zeros);
}

int run_form_tests(void) {
    const struct CMUnitTest tests[] = {
        RUN_CASE(each_form_is_routed_in_its_streams_order),
        RUN_CASE(the_vendors_look_up_gives_hooks_and_otherwise_its_own_functions),
        RUN_CASE(a_small_copy_is_the_one_call_that_the_program_made),
        RUN_CASE(the_smallest_download_misses_no_page),
        RUN_CASE(a_download_into_registered_memory_misses_no_page),
        RUN_CASE(an_upload_is_windowed_when_nothing_can_be_pinned),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
