/* The driver's copies with and without `headrace run`, side by side in one process.
 * Usage: headrace run -- bench_run_calls */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda_launch.h"
#include "measure.h"

// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator
#define FIELD(need, result, name, parameters) result(*name) parameters;
#define LOOK_UP(need, result, name, parameters) *(void **)&table->name = dlsym(library, #name);
#define ENTRIES(X)                                                                                                     \
    HR_CUDA_FUNCTIONS(X)                                                                                               \
    HR_CUDA_HOST_FUNCTIONS(X)                                                                                          \
    HR_CUDA_LAUNCH_FUNCTIONS(X)                                                                                        \
    X(REQUIRED, int, cuGetProcAddress_v2, (const char *name, void **entry, int version, uint64_t flags, int *status))

typedef struct entries {
    ENTRIES(FIELD)
} entries;

enum { ALONE, UNDER_RUN, CONTENDERS };
static entries drivers[CONTENDERS];
static hr_cu_address device;
static char *pageable, *pinned;

static void look_up(void *library, entries *table) { ENTRIES(LOOK_UP) }

/* A function that has no hook leads to the real library. */
static void open_both(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *launch = NULL;
    Dl_info info;

    require(library != NULL, "there is no CUDA driver");
    look_up(library, &drivers[UNDER_RUN]);
    require(dladdr1((void *)drivers[UNDER_RUN].cuInit, &info, &library, RTLD_DL_LINKMAP), "cuInit is nowhere");
    look_up(library, &drivers[ALONE]);
    require(drivers[ALONE].cuMemcpyHtoD_v2 != drivers[UNDER_RUN].cuMemcpyHtoD_v2, "start this under `headrace run`");
    require(drivers[UNDER_RUN].cuGetProcAddress_v2("cuLaunchKernel", &launch, 12000, 0, NULL) == 0 &&
                launch == (void *)drivers[ALONE].cuLaunchKernel && launch == (void *)drivers[UNDER_RUN].cuLaunchKernel,
            "a launch passes through headrace");
    printf("A launch calls the driver's own function.\n");
}

static void copy(const entries *cu, bool up, char *host, size_t size) {
    int code =
        up ? cu->cuMemcpyHtoDAsync_v2(device, host, size, NULL) : cu->cuMemcpyDtoHAsync_v2(host, device, size, NULL);

    require(code == 0 && cu->cuStreamSynchronize(NULL) == 0, "a copy failed");
}

static void check(const entries *cu, bool up, char *host, size_t size) {
    static uint64_t seed;
    char *other = host == pinned ? pageable : pinned;

    fill_bytes(up ? host : other, size, ++seed, 0);
    copy(up ? cu : &drivers[ALONE], true, up ? host : other, size);
    copy(up ? &drivers[ALONE] : cu, false, up ? other : host, size);
    require_bytes(up ? other : host, size, seed, 0);
}

static void compare(bool up, char *host, size_t size) {
    static samples times[CONTENDERS];
    size_t turns = size <= 256 * KIB ? 2000 : size <= 16 * MIB ? 120 : 12;

    for (size_t who = 0; who < CONTENDERS; who++) {
        check(&drivers[who], up, host, size);
        times[who].count = 0;
    }
    for (size_t step = 0; step < turns; step++) {
        size_t who = whose_turn(step, CONTENDERS);
        double start = now();

        copy(&drivers[who], up, host, size);
        add_sample(&times[who], now() - start);
    }
    printf("%zu KiB %s, %s: %.3f times as long\n", size / KIB, host == pinned ? "pinned" : "pageable",
           up ? "up" : "down", median(&times[UNDER_RUN]) / median(&times[ALONE]));
    print_samples("alone", &times[ALONE], size);
    print_samples("under run", &times[UNDER_RUN], size);
}

int main(void) {
    static const size_t kibibytes[] = {4, 64, 1024, 2048, 3072, 4096, 6144, 16384, 65536, 1048576};
    hr_device *gpu = NULL;
    hr_cu_context context = NULL;
    const entries *cu = &drivers[UNDER_RUN];

    open_both();
    require_ok(hr_device_open("cuda:0", NULL, &gpu));
    print_hardware(gpu);
    pageable = malloc(GIB);
    require(pageable && cu->cuDevicePrimaryCtxRetain(&context, 0) == 0 && cu->cuCtxSetCurrent(context) == 0 &&
                cu->cuMemAlloc_v2(&device, GIB) == 0 && cu->cuMemHostAlloc((void **)&pinned, GIB, 0) == 0,
            "there is not enough memory");
    for (int up = 1; up >= 0; up--) {
        for (size_t i = 0; i < sizeof kibibytes / sizeof *kibibytes; i++) compare(up, pageable, kibibytes[i] * KIB);
        compare(up, pinned, 4 * KIB);
        compare(up, pinned, 2 * MIB);
    }
    cu->cuMemFreeHost(pinned);
    cu->cuMemFree_v2(device);
    cu->cuDevicePrimaryCtxRelease_v2(0);
    hr_device_close(gpu);
    free(pageable);
    return 0;
}
