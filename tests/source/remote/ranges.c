/* Writes two ranges of an address to stdout, by way of the CPU device. */
#include <stdio.h>

#include "headrace/headrace.h"

int main(int argc, char **argv) {
    enum { EACH = 1000 };
    hr_range ranges[] = {{.path = argv[argc - 1], .offset = 3000000, .size = EACH},
                         {.path = argv[argc - 1], .offset = 65000, .size = EACH}};
    char bytes[2 * EACH];
    hr_device *device = NULL;
    hr_buffer *buffer = NULL;
    hr_status status = hr_device_open("cpu", NULL, &device);

    if (status == HR_OK) status = hr_buffer_create(device, sizeof bytes, &buffer);
    for (size_t i = 0; i < 2 && status == HR_OK; i++)
        status = hr_span_slice(hr_buffer_span(buffer), i * EACH, EACH, &ranges[i].span);
    if (status == HR_OK) status = hr_load_ranges(device, ranges, 2, NULL);
    if (status == HR_OK) status = hr_download(bytes, hr_buffer_span(buffer), sizeof bytes);
    if (status == HR_OK) (void)fwrite(bytes, 1, sizeof bytes, stdout);
    if (status != HR_OK) (void)fprintf(stderr, "%s\n", hr_last_error());
    hr_buffer_destroy(buffer);
    hr_device_close(device);
    return status != HR_OK;
}
