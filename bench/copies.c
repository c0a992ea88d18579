/* Copies of pageable memory on cuda:0, beside the bare driver.   Usage: bench_copies [large] [small] [safe] [sweep] */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda.h"
#include "measure.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define FIELD(need, result, name, parameters) result(*name) parameters;
#define LOOK_UP(need, result, name, parameters) *(void **)&cu.name = dlsym(library, #name);

static struct { HR_CUDA_FUNCTIONS(FIELD) HR_CUDA_HOST_FUNCTIONS(FIELD) } cu;

typedef struct rig {
    hr_device *device;
    hr_device *integrated; /* the same GPU with that trait forced */
    hr_span span;
    hr_cu_stream stream;
    char *host;
    char *pinned;
} rig;

typedef struct contender {
    const char *label;
    void (*copy)(const rig *on, hr_direction direction, size_t size);
} contender;

static void driver_copy(const rig *on, hr_direction direction, char *host, size_t size) {
    hr_cu_address address = (uintptr_t)on->span.address;
    int code = direction == HR_UPLOAD ? cu.cuMemcpyHtoDAsync_v2(address, host, size, on->stream)
                                      : cu.cuMemcpyDtoHAsync_v2(host, address, size, on->stream);

    require(code == 0 && cu.cuStreamSynchronize(on->stream) == 0, "the driver's copy failed");
}

static void bare(const rig *on, hr_direction direction, size_t size) { driver_copy(on, direction, on->host, size); }

/* It returns from an upload before the bytes have arrived, so the wait is part of the same job. */
static void blocking(const rig *on, hr_direction direction, size_t size) {
    hr_cu_address address = (uintptr_t)on->span.address;
    int code = direction == HR_UPLOAD ? cu.cuMemcpyHtoD_v2(address, on->host, size)
                                      : cu.cuMemcpyDtoH_v2(on->host, address, size);

    require(code == 0 && (direction == HR_DOWNLOAD || cu.cuStreamSynchronize(NULL) == 0), "the driver's copy failed");
}

static void naive_bounce(const rig *on, hr_direction direction, size_t size) {
    driver_copy(on, direction, on->pinned, size);
    memcpy(on->host, on->pinned, size);
}

static void by_route(const rig *on, hr_device *device, hr_route route, hr_direction direction, size_t size) {
    hr_copy_options options = {.struct_size = sizeof options, .route = route};
    hr_span span = {.address = on->span.address, .size = size, .device = device};

    require_ok(direction == HR_UPLOAD ? hr_upload_with(span, on->host, size, &options)
                                      : hr_download_with(on->host, span, size, &options));
}

static void chosen(const rig *on, hr_direction direction, size_t size) {
    by_route(on, on->device, HR_ROUTE_AUTO, direction, size);
}

static void staged(const rig *on, hr_direction direction, size_t size) {
    by_route(on, on->device, HR_ROUTE_STAGED, direction, size);
}

static void chosen_integrated(const rig *on, hr_direction direction, size_t size) {
    by_route(on, on->integrated, HR_ROUTE_AUTO, direction, size);
}

static void bounce(const rig *on, hr_direction direction, size_t size) {
    by_route(on, on->integrated, HR_ROUTE_BOUNCE, direction, size);
}

/* A turn moves new bytes, and checks them after the first of its copies and after the last. */
static void take_turn(const rig *on, const contender *who, hr_direction direction, size_t size, size_t copies,
                      samples *times) {
    static uint64_t seed;
    bool up = direction == HR_UPLOAD;

    fill_bytes(up ? on->host : on->pinned, size, ++seed, 0);
    if (!up) driver_copy(on, HR_UPLOAD, on->pinned, size);
    for (size_t i = 0; i < copies; i++) {
        double start = now();

        who->copy(on, direction, size);
        add_sample(times, now() - start);
        if (i > 0 && i + 1 < copies) continue;
        if (up) driver_copy(on, HR_DOWNLOAD, on->pinned, size);
        require_bytes(up ? on->pinned : on->host, size, seed, 0);
    }
}

static void race(const rig *on, hr_direction direction, size_t size, const contender *field, size_t count) {
    size_t copies = size >= GIB ? 4 : size >= 16 * MIB ? 10 : size >= MIB ? 50 : 500;
    samples *times = calloc(count, sizeof *times);

    require(times != NULL, "out of memory");
    printf("%zu KiB %s\n", size / KIB, direction == HR_UPLOAD ? "up" : "down");
    for (size_t i = 0; i < count; i++) field[i].copy(on, direction, size);
    for (size_t step = 0; step < count * (size >= GIB ? 2 : 4); step++) {
        size_t who = whose_turn(step, count);

        take_turn(on, &field[who], direction, size, copies, &times[who]);
    }
    for (size_t i = 0; i < count; i++) print_samples(field[i].label, &times[i], size);
    free(times);
}

static bool wanted(int argc, char **argv, const char *part) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], part) == 0) return true;
    }
    return argc == 1;
}

static void run(const rig *on, int argc, char **argv) {
    static const contender plain[] = {
        {"headrace", chosen}, {"the driver: copy, wait", bare}, {"the driver's blocking copy", blocking}};
    static const contender safe[] = {{"headrace, integrated traits", chosen_integrated},
                                     {"headrace, the bounce route", bounce},
                                     {"a naive bounce: copy, wait, memcpy", naive_bounce},
                                     {"the driver: copy, wait", bare}};
    static const contender sweep[] = {{"staged", staged}, {"the driver: copy, wait", bare}, {"bounce", bounce}};

    for (hr_direction direction = HR_UPLOAD; direction <= HR_DOWNLOAD; direction++) {
        if (wanted(argc, argv, "large")) {
            race(on, direction, GIB, plain, 2);
            measure_link(on->device, direction);
        }
        if (wanted(argc, argv, "small")) race(on, direction, 4 * KIB, plain, 3);
        for (size_t size = 512 * KIB; size <= 32 * MIB && wanted(argc, argv, "sweep"); size *= 2) {
            race(on, direction, size, sweep, direction == HR_UPLOAD ? 2 : 3);
        }
    }
    if (wanted(argc, argv, "safe")) race(on, HR_DOWNLOAD, 4 * MIB, safe, 4);
}

int main(int argc, char **argv) {
    hr_settings forced = {.struct_size = sizeof forced, .integrated = HR_ON};
    rig on = {.host = malloc(GIB)};
    hr_buffer *buffer = NULL;
    hr_pinned *pinned = NULL;
    hr_stream *stream = NULL;
    hr_cu_context context = NULL;

    require(on.host != NULL, "out of memory");
    require_ok(hr_device_open("cuda:0", NULL, &on.device));
    require_ok(hr_device_open("cuda:0", &forced, &on.integrated));
    require_ok(hr_buffer_create(on.device, GIB, &buffer));
    require_ok(hr_pinned_create(on.device, GIB, &pinned));
    require_ok(hr_stream_create(on.device, &stream));
    on.span = hr_buffer_span(buffer);
    on.pinned = hr_pinned_data(pinned);
    on.stream = hr_stream_native(stream);
    print_hardware(on.device);

    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    HR_CUDA_FUNCTIONS(LOOK_UP)
    HR_CUDA_HOST_FUNCTIONS(LOOK_UP)
    require(cu.cuDevicePrimaryCtxRetain(&context, 0) == 0 && cu.cuCtxPushCurrent_v2(context) == 0, "no context");
    run(&on, argc, argv);
    require(cu.cuCtxPopCurrent_v2(&context) == 0 && cu.cuDevicePrimaryCtxRelease_v2(0) == 0, "no context");

    hr_stream_destroy(stream);
    hr_pinned_destroy(pinned);
    hr_buffer_destroy(buffer);
    hr_device_close(on.integrated);
    hr_device_close(on.device);
    free(on.host);
    return 0;
}
