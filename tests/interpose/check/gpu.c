#include "gpu.h"

#include <string.h>

enum { SIDE = 64 };

void start_gpu(void) {
    MUST(EITHER(cuInit, hipInit)(0));
#ifndef ON_HIP
    void *context;
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
#endif
}

char *new_device(size_t size) {
    EITHER(hr_cu_address, void *) address;

    MUST(EITHER(cuMemAlloc_v2, hipMalloc)(&address, size));
    return (char *)address; /* NOLINT(performance-no-int-to-ptr) */
}

char *new_pinned(size_t size) {
    void *host;

    MUST(EITHER(cuMemHostAlloc, hipHostMalloc)(&host, size, HR_CU_MEMHOSTALLOC_DEVICEMAP));
    return host;
}

void *new_stream(void) {
    void *stream;

    MUST(EITHER(cuStreamCreate, hipStreamCreateWithFlags)(&stream, HR_CU_STREAM_NON_BLOCKING));
    return stream;
}

void *new_event(void) {
    void *event;

    MUST(EITHER(cuEventCreate, hipEventCreateWithFlags)(&event, HR_CU_EVENT_DISABLE_TIMING));
    return event;
}

void *end_capture(void *stream) {
    void *graph;
    void *executable;

    MUST(EITHER(cuStreamEndCapture, hipStreamEndCapture)(stream, &graph));
    MUST(EITHER(cuGraphInstantiateWithFlags, hipGraphInstantiateWithFlags)(&executable, graph, 0));
    MUST(EITHER(cuGraphDestroy, hipGraphDestroy)(graph));
    return executable;
}

static void name_architecture(char *flag, size_t capacity) {
#ifdef ON_HIP
    hr_hip_properties properties;
    MUST(hipGetDevicePropertiesR0600(&properties, 0));
    snprintf(flag, capacity, "--offload-arch=%.*s", (int)strcspn(properties.architecture, ":"),
             properties.architecture);
#else
    int major;
    int minor;
    MUST(cuDeviceGetAttribute(&major, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0));
    MUST(cuDeviceGetAttribute(&minor, HR_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    snprintf(flag, capacity, "--gpu-architecture=sm_%d%d", major, minor);
#endif
}

#define RTC(name) EITHER(nvrtc##name, hiprtc##name)

void *copy_kernel(const char *include_folder) {
    static const char source[] = "#include <headrace/device_code.h>\n"
                                 "HR_KERNEL(copy_bytes, (char *, to), (const char *, from), (hr_u64, count)) {\n"
                                 "    HR_FOR_EACH(i, count) to[i] = from[i];\n"
                                 "}\n";
    char architecture[300];
    char folder[4096];
    void *program;
    void *module;
    void *kernel;
    size_t size;

    name_architecture(architecture, sizeof architecture);
    snprintf(folder, sizeof folder, "-I%s", include_folder);
    MUST(RTC(CreateProgram)(&program, source, "copy_bytes", 0, NULL, NULL));
    MUST(RTC(CompileProgram)(program, 2, (const char *[]){architecture, folder}));
    MUST(EITHER(nvrtcGetCUBINSize, hiprtcGetCodeSize)(program, &size));
    char *image = malloc(size);
    MUST(EITHER(nvrtcGetCUBIN, hiprtcGetCode)(program, image));
    MUST(RTC(DestroyProgram)(&program));
    MUST(EITHER(cuModuleLoadData, hipModuleLoadData)(&module, image));
    free(image);
    MUST(EITHER(cuModuleGetFunction, hipModuleGetFunction)(&kernel, module, "copy_bytes"));
    return kernel;
}

/* The first call makes the handle, so it must come before any capture. */
void multiply(void *workspace, size_t size, void *stream) {
    static void *handle;
    static void *description;
    static void *layout;
    static void *preference;
    static char *in;
    static char *out;
    static EITHER(hr_cublaslt_result, hr_hipblaslt_result) choice;
    int found;

    if (!handle) {
        in = new_device(sizeof(uint16_t) * SIDE * SIDE);
        out = new_device(sizeof(uint16_t) * SIDE * SIDE);
        MUST(LT(Create)(&handle));
        MUST(LT(MatmulDescCreate)(&description, EITHER(HR_CUBLAS_COMPUTE_32F, HR_HIPBLAS_COMPUTE_32F), HR_CUDA_R_32F));
        MUST(LT(MatrixLayoutCreate)(&layout, HR_CUDA_R_16F, SIDE, SIDE, SIDE));
        MUST(LT(MatmulPreferenceCreate)(&preference));
        MUST(LT(MatmulAlgoGetHeuristic)(handle, description, layout, layout, layout, layout, preference, 1, &choice,
                                        &found));
    }
    MUST(LT(Matmul)(handle, description, &(float){1}, in, layout, in, layout, &(float){0}, out, layout, out, layout,
                    &choice, workspace, size, stream));
}
