/* bench_launch DEVICE: what queueing a small kernel costs the host, beside the bare CUDA driver where there is one. */
#include <dlfcn.h>
#include <stdio.h>

#include "cuda_launch.h"
#include "measure.h"

enum { BATCH = 200, STEPS = 400, ITEMS = 256 };

static const char source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(add, (hr_u32 *, sums), (const hr_u32 *, terms), (hr_u64, count)) {\n"
                             "    HR_FOR_EACH(i, count) sums[i] += terms[i];\n"
                             "}\n";

#define MEMBER(need, result, name, parameters) result(*name) parameters; /* NOLINT(*-macro-parentheses) */
static struct { HR_CUDA_FUNCTIONS(MEMBER) HR_CUDA_LAUNCH_FUNCTIONS(MEMBER) } cu;

typedef struct contest {
    hr_stream *stream;
    hr_kernel *kernel;
    hr_span sums, terms;
    hr_cu_module bare_module;
    hr_cu_function bare_kernel; /* NULL without CUDA */
} contest;

/* It leaves the primary context current, as an engine would. */
static void start_bare(const hr_device *device, const hr_module *module, contest *run) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    hr_cu_context context = NULL;

    require(library != NULL, "cannot open the CUDA driver");
#define LOOK_UP(need, result, name, parameters) *(void **)&cu.name = dlsym(library, #name);
    HR_CUDA_FUNCTIONS(LOOK_UP)
    HR_CUDA_LAUNCH_FUNCTIONS(LOOK_UP)
    require(!cu.cuDevicePrimaryCtxRetain(&context, hr_device_describe(device)->index) &&
                !cu.cuCtxPushCurrent_v2(context) &&
                !cu.cuModuleLoadDataEx(&run->bare_module, hr_module_describe(module)->image, 0, NULL, NULL) &&
                !cu.cuModuleGetFunction(&run->bare_kernel, run->bare_module, "add"),
            "the CUDA driver cannot load the kernel");
}

static void stop_bare(const hr_device *device, const contest *run) {
    hr_cu_context context = NULL;

    require(!cu.cuModuleUnload(run->bare_module) && !cu.cuCtxPopCurrent_v2(&context) &&
                !cu.cuDevicePrimaryCtxRelease_v2(hr_device_describe(device)->index),
            "the CUDA driver cannot unload the kernel");
}

static double time_batch(contest *run, bool bare) {
    uint64_t count = ITEMS;
    void *values[] = {(void *)&run->sums.address, (void *)&run->terms.address, &count};
    void *native = hr_stream_native(run->stream);
    double start = now();

    for (int i = 0; i < BATCH && bare; i++)
        require(!cu.cuLaunchKernel(run->bare_kernel, 1, 1, 1, ITEMS, 1, 1, 0, native, values, NULL),
                "cuLaunchKernel failed");
    for (int i = 0; i < BATCH && !bare; i++) {
        const hr_argument arguments[] = {hr_writes(run->sums), hr_reads(run->terms), HR_VALUE(count)};

        require_ok(hr_launch(run->kernel, count, arguments, 3, run->stream));
    }
    double seconds = (now() - start) / BATCH;
    require_ok(hr_stream_synchronize(run->stream));
    return seconds;
}

static void compete(contest *run) {
    static const char *const labels[] = {"hr_launch", "cuLaunchKernel"};
    static samples times[2];
    size_t contenders = run->bare_kernel ? 2 : 1;
    uint32_t terms[ITEMS];
    uint32_t sums[ITEMS] = {0};

    fill_bytes(terms, sizeof terms, 1, 0);
    require_ok(hr_upload(run->terms, terms, sizeof terms));
    require_ok(hr_upload(run->sums, sums, sizeof sums));
    for (size_t step = 0; step < STEPS; step++) {
        size_t turn = whose_turn(step, contenders);

        add_sample(&times[turn], time_batch(run, turn == 1));
    }
    require_ok(hr_download(sums, run->sums, sizeof sums));
    for (size_t i = 0; i < ITEMS; i++) require(sums[i] == terms[i] * (uint32_t)(STEPS * BATCH), "a sum is wrong");
    for (size_t i = 0; i < contenders; i++) print_samples(labels[i], &times[i], 0);
}

int main(int argc, char **argv) {
    hr_device *device = NULL;
    hr_module *module = NULL;
    hr_buffer *sums = NULL;
    hr_buffer *terms = NULL;
    contest run = {0};

    require_ok(hr_device_open(argc > 1 ? argv[1] : "auto", NULL, &device));
    print_hardware(device);
    require_ok(hr_module_compile(device, source, NULL, &module));
    require_ok(hr_module_kernel(module, "add", &run.kernel));
    require_ok(hr_stream_create(device, &run.stream));
    require_ok(hr_buffer_create(device, ITEMS * sizeof(uint32_t), &sums));
    require_ok(hr_buffer_create(device, ITEMS * sizeof(uint32_t), &terms));
    run.sums = hr_buffer_span(sums);
    run.terms = hr_buffer_span(terms);
    if (hr_device_describe(device)->kind == HR_DEVICE_CUDA) start_bare(device, module, &run);
    compete(&run);
    if (run.bare_kernel) stop_bare(device, &run);
    hr_buffer_destroy(sums);
    hr_buffer_destroy(terms);
    hr_stream_destroy(run.stream);
    hr_module_destroy(module);
    hr_device_close(device);
    return 0;
}
