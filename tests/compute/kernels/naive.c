/* Launching behind the library's back. */
#include "naive.h"

#include "base/os_library.h"
#include "compute/module.h"
#include "driver/gpu_launch.h"

int naive_launch(const rig *on, const char *kernel, unsigned blocks, void **arguments) {
    const hr_driver_info *driver = NULL;
    hr_device_kind kind = hr_device_describe(on->device)->kind;
    void *function = (void *)kernel_of(on->probes, kernel)->function.handle;
    void *library = NULL;
    hr_entry entry;

    assert_ok(hr_driver_probe(kind, &driver));
    assert_ok(hr_library_open(driver->library, &library));
    hr_gpu_launch_call launch = (hr_gpu_launch_call)hr_library_function(
        library, kind == HR_DEVICE_HIP ? "hipModuleLaunchKernel" : "cuLaunchKernel");
    assert_ok(hr_device_enter(on->device, &entry));
    int code = launch(function, blocks, 1, 1, 256, 1, 1, 0, hr_stream_native(on->stream), arguments, NULL);
    hr_device_leave(on->device, &entry);
    return code;
}
