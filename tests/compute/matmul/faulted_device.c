/* An engine whose device has faulted, so that every hipFree fails. With `naive` it destroys a hipBLASLt handle itself.
 */
#include <stdio.h>

#include "driver/library.h"
#include "driver/vendor/blas.h"
#include "headrace/headrace.h"
#include "sim/control.h"

int main(int argc, char **argv) {
    hr_blas_status (*create)(hr_lt_handle * handle) = NULL;
    hr_blas_status (*destroy)(hr_lt_handle handle) = NULL;
    const hr_symbol symbols[] = {{"hipblasLtCreate", (void *)&create, true},
                                 {"hipblasLtDestroy", (void *)&destroy, true}};
    const hr_library_search search = {.title = "hipBLASLt", .names = {HR_HIPBLASLT_NAMES}};
    const char *path = NULL;
    hr_device *device = NULL;
    hr_stream *stream = NULL;
    hr_lt_handle handle = NULL;

    (void)argv;
    if (hr_device_open("hip:0", NULL, &device) != HR_OK || hr_stream_create(device, &stream) != HR_OK ||
        hr_matmul_prepare(stream) != HR_OK || hr_library_load(&search, symbols, 2, &path) != HR_OK ||
        (argc > 1 && create(&handle) != 0)) {
        puts(hr_last_error());
        return 2;
    }
    sim_fail_function("hipFree", 1, SIM_FROM_THEN_ON, 0);
    if (handle) (void)destroy(handle);
    hr_stream_destroy(stream);
    hr_device_close(device);
    puts("survived");
    return 0;
}
