/* Compiling with NVRTC, to a cubin: PTX from a newer toolkit than the driver's would not load. */
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/os_library.h"
#include "base/os_path.h"
#include "driver/rtc.h"

static hr_rtc nvrtc = {
    .architecture_flag = "--gpu-architecture=",
    .fixed_flag = "--no-source-include", /* or it seeks includes in the working folder */
    .no_fma_flag = "--fmad=false",
    .advice = "install the CUDA toolkit or the wheel nvidia-cuda-nvrtc, and set " HR_CUDA_VARIABLE
              " to the folder that holds its " HR_KIT_NAME,
    .lock = HR_MUTEX_INIT,
};

static hr_status find(const char *driver_version, hr_path *out) {
    static const char *const names[] = {HR_NVRTC_FUNCTIONS(HR_RTC_NAME)};
    /* A driver of CUDA 12 cannot load what CUDA 13 compiles. */
    bool old_driver = driver_version && strncmp(driver_version, "12.", strlen("12.")) == 0;
    const hr_library_search search = {
        .title = "NVRTC",
        .loaded_prefix = HR_NVRTC_LOADED,
        .names = {old_driver ? HR_NVRTC_12 : HR_NVRTC_13, old_driver ? HR_NVRTC_13 : HR_NVRTC_12},
        .root_variable = HR_CUDA_VARIABLE,
        .default_root = HR_CUDA_ROOT,
        .also_lib64 = true,
    };

    return hr_rtc_find(&nvrtc, &search, names, out);
}

/* NVRTC opens its other half by name alone, which fails where its folder is not on the loader's path. */
static void open_other_half(const char *path) {
    int folder = (int)hr_path_folder_size(path);
    hr_path other;
    hr_message before;
    void *library = NULL;
    int major = 0;
    int minor = 0;

    if (folder == 0 || nvrtc.call.rtcVersion(&major, &minor) != HR_NVRTC_SUCCESS) return;
    if (snprintf(other.text, sizeof other.text, "%.*s" HR_NVRTC_BUILTINS, folder, path, major, minor) >=
        (int)sizeof other.text)
        return;
    hr_message_save(&before);
    (void)hr_library_open(other.text, &library); /* if it is needed and missing, the log says so */
    hr_message_restore(&before);
}

static hr_status compile(const hr_path *compiler, const hr_compile_job *job, hr_compiled *out) {
    open_other_half(compiler->text);
    return hr_rtc_compile(&nvrtc, job, out);
}

const hr_compiler hr_cuda_compiler = {.title = "NVRTC", .find = find, .compile = compile};
