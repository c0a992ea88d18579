/* An engine that makes its hipBLASLt handle during a capture. It never gets to say that it survived. */
#include <stdio.h>

#include "driver/library.h"
#include "driver/library_names.h"
#include "driver/vendor/blas.h"
#include "headrace/headrace.h"

int main(void) {
    hr_blas_status (*create)(hr_lt_handle * handle) = NULL;
    const hr_symbol symbol = {"hipblasLtCreate", (void *)&create, true};
    const hr_library_search search = {.title = "hipBLASLt", .names = {HR_HIPBLASLT_NAMES}};
    const char *path = NULL;
    hr_device *device = NULL;
    hr_stream *stream = NULL;
    hr_lt_handle handle = NULL;

    if (hr_device_open("hip:0", NULL, &device) != HR_OK || hr_stream_create(device, &stream) != HR_OK ||
        hr_library_load(&search, &symbol, 1, &path) != HR_OK || hr_capture_begin(stream) != HR_OK) {
        puts(hr_last_error());
        return 2;
    }
    printf("survived with status %d\n", create(&handle));
    return 0;
}
