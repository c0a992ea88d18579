/* What the tests of kernels share: a device with a stream, the kernels of probes.c, and memory on the device. */
#ifndef HR_TESTS_KERNELS_RIG_H
#define HR_TESTS_KERNELS_RIG_H

#include "support/support.h"

/* The text of probes.c. */
extern const char probes_text[];

typedef struct rig {
    hr_device *device;
    hr_stream *stream;
    hr_module *probes;
    hr_buffer *buffers[16];
    size_t buffer_count;
} rig;

/* Takes the device's name from the command line, and gives the process a cache of its own. */
void rig_start(int argc, char **argv);
bool rig_is_real_gpu(const hr_device *device);

hr_device *open_device(const hr_settings *settings);
rig rig_open(const hr_settings *settings);
void rig_close(rig *on);

hr_kernel *kernel_of(hr_module *module, const char *name);

/* Memory that lasts until the rig closes. With no `data` it is zero. */
hr_span rig_memory(rig *on, const void *data, size_t size);

/* Waits for the rig's stream, and reads the whole span. */
void rig_read(const rig *on, hr_span span, void *to);

/* A source whose kernel `answer` writes the macro ANSWER, and a run of that kernel. */
extern const char answer_source[];
uint32_t answer_of(hr_device *device, hr_module *module);

/* Under the name "mine.cu". `flag` may be NULL. */
hr_status compile_with(hr_device *device, const char *source, const char *flag, hr_module **out);

#define ARGUMENTS(...)                                                                                                 \
    (const hr_argument[]){__VA_ARGS__}, sizeof((const hr_argument[]){__VA_ARGS__}) / sizeof(hr_argument)

#endif
