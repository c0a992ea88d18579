/* The device, the kernel, the bytes and the checkpoint that all threads share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "soak.h"

enum { TENSORS = 96 };

static const char source[] = "#include <headrace/device_code.h>\n"
                             "HR_KERNEL(scramble, (hr_u8 *, to), (const hr_u8 *, from), (hr_u64, size)) {\n"
                             "    HR_FOR_EACH(i, size) to[i] = (hr_u8)(from[i] * 5U + i + (i >> 8) + 1);\n"
                             "}\n";

void scramble(unsigned char *to, const unsigned char *from, size_t size) {
    for (size_t i = 0; i < size; i++) to[i] = (unsigned char)(from[i] * (size_t)5 + i + (i >> 8) + 1);
}

hr_status queue_scramble(const world *self, hr_span to, hr_span from, size_t size, hr_stream *stream) {
    uint64_t count = size;
    hr_argument arguments[] = {hr_writes(to), hr_reads(from), HR_VALUE(count)};

    return hr_launch(self->kernel, count, arguments, COUNT(arguments), stream);
}

static hr_status write_checkpoint(const world *self, uint64_t *random) {
    hr_save_options options = {.struct_size = sizeof options, .max_shard_size = self->size};
    hr_named_tensor tensors[TENSORS];
    uint64_t sizes[TENSORS];
    char names[TENSORS][24];

    for (size_t i = 0; i < TENSORS; i++) {
        size_t offset = self->size / TENSORS * i;

        sizes[i] = i == 0 ? self->size : draw_size(random, self->size);
        (void)snprintf(names[i], sizeof names[i], "%zu", offset);
        tensors[i] = (hr_named_tensor){.name = {names[i], strlen(names[i])},
                                       .dtype = HR_DTYPE_U8,
                                       .rank = 1,
                                       .shape = &sizes[i],
                                       .span = {.address = self->noise + offset, .size = sizes[i]}};
    }
    return hr_save_sharded(self->folder, tensors, TENSORS, &options);
}

hr_status world_open(world *self, const char *device) {
    uint64_t random = 0;

    self->noise = malloc(2 * self->size);
    if (!self->noise) abort();
    for (size_t i = 0; i < 2 * self->size; i++) self->noise[i] = (unsigned char)draw(&random, 256);

    hr_status status = hr_device_open(device, NULL, &self->device);
    if (status == HR_OK) status = hr_module_compile(self->device, source, NULL, &self->module);
    if (status == HR_OK) status = hr_module_kernel(self->module, "scramble", &self->kernel);
    if (status == HR_OK) status = write_checkpoint(self, &random);
    if (status == HR_OK) status = hr_checkpoint_open(self->folder, NULL, &self->checkpoint);
    return status;
}

void world_close(world *self) {
    hr_checkpoint_close(self->checkpoint);
    hr_module_destroy(self->module);
    hr_device_close(self->device);
    free(self->noise);
}
