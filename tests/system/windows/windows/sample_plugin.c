/* An engine's plug-in that keeps a device until its exit handler. Windows runs that after it has killed every other
 * thread, the library's workers among them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "headrace/headrace.h"

enum { SIZE = 24 << 20 };

static hr_device *device;
static hr_buffer *buffer;
static char sent[SIZE];
static char received[SIZE];

static const char *round_trip(char value) {
    const hr_copy_options staged = {.struct_size = sizeof staged, .route = HR_ROUTE_STAGED};

    memset(sent, value, SIZE);
    if (hr_upload_with(hr_buffer_span(buffer), sent, SIZE, &staged) != HR_OK ||
        hr_download_with(received, hr_buffer_span(buffer), SIZE, &staged) != HR_OK)
        return hr_last_error();
    return memcmp(sent, received, SIZE) == 0 ? "equal" : "different";
}

static void finish(void) {
    printf("at exit: %s\n", round_trip(2));
    hr_buffer_destroy(buffer);
    hr_device_close(device);
    puts("closed");
    fflush(stdout);
}

static int start(const char *name) {
    if (hr_device_open(name, NULL, &device) != HR_OK || hr_buffer_create(device, SIZE, &buffer) != HR_OK) {
        puts(hr_last_error());
        return EXIT_FAILURE;
    }
    printf("at start: %s\n", round_trip(1));
    return atexit(finish);
}

__declspec(dllexport) int on_cpu(void);
__declspec(dllexport) int on_gpu(void);
__declspec(dllexport) int on_gpu_failing(void);

int on_cpu(void) { return start("cpu"); }
int on_gpu(void) { return start("auto"); }

/* The simulator's DLL ends first and sees a leak. It cuts the exit short for that unless the status is a failure. */
int on_gpu_failing(void) { return start("auto") + 7; }
