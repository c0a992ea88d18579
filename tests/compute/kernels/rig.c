/* Setting up and taking down a test's device. */
#include "rig.h"

#include <stdlib.h>

static const char *device_name = "cpu";

void rig_start(int argc, char **argv) {
    if (argc > 1) device_name = argv[1];
    setenv("HEADRACE_CACHE_DIR", scratch_path("cache").text, 1);
}

bool rig_is_real_gpu(const hr_device *device) {
    const hr_device_info *info = hr_device_describe(device);

    return info->kind != HR_DEVICE_CPU && !strstr(info->product, "simulated");
}

hr_device *open_device(const hr_settings *settings) {
    hr_device *device = NULL;

    assert_ok(hr_device_open(device_name, settings, &device));
    return device;
}

rig rig_open(const hr_settings *settings) {
    const hr_compile_options options = {.struct_size = sizeof options, .name = "probes.c"};
    rig made = {.device = open_device(settings)};

    assert_ok(hr_stream_create(made.device, &made.stream));
    assert_ok(hr_module_compile(made.device, probes_text, &options, &made.probes));
    return made;
}

void rig_close(rig *on) {
    hr_stream_destroy(on->stream);
    hr_module_destroy(on->probes);
    for (size_t i = 0; i < on->buffer_count; i++) hr_buffer_destroy(on->buffers[i]);
    hr_device_close(on->device);
}

hr_kernel *kernel_of(hr_module *module, const char *name) {
    hr_kernel *kernel = NULL;

    assert_ok(hr_module_kernel(module, name, &kernel));
    return kernel;
}

hr_span rig_memory(rig *on, const void *data, size_t size) {
    void *zeros = data ? NULL : calloc(size, 1);

    assert_true(on->buffer_count < COUNT(on->buffers));
    assert_ok(hr_buffer_create(on->device, size, &on->buffers[on->buffer_count]));
    hr_span span = hr_buffer_span(on->buffers[on->buffer_count++]);
    assert_ok(hr_upload(span, data ? data : zeros, size));
    free(zeros);
    return span;
}

void rig_read(const rig *on, hr_span span, void *to) {
    assert_ok(hr_stream_synchronize(on->stream));
    assert_ok(hr_download(to, span, span.size));
}

const char answer_source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(answer, (hr_u32 *, out)) { HR_FOR_EACH(i, 1) *out = ANSWER; }\n";

uint32_t answer_of(hr_device *device, hr_module *module) {
    rig on = {.device = device};
    uint32_t answer = 0;
    hr_span out = rig_memory(&on, NULL, sizeof answer);

    assert_ok(hr_stream_create(device, &on.stream));
    assert_ok(hr_launch(kernel_of(module, "answer"), 1, ARGUMENTS(hr_writes(out)), on.stream));
    rig_read(&on, out, &answer);
    on.device = NULL; /* it is the caller's */
    rig_close(&on);
    return answer;
}

hr_status compile_with(hr_device *device, const char *source, const char *flag, hr_module **out) {
    const char *const flags[] = {flag, NULL};
    const hr_compile_options options = {.struct_size = sizeof options, .name = "my folder/mine.cu", .flags = flags};

    return hr_module_compile(device, source, &options, out);
}
