/* Compiling with hipRTC, to a code object. */
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/rtc.h"

static hr_rtc hiprtc = {
    .architecture_flag = "--offload-arch=",
    .no_fma_flag = "-ffp-contract=off",
    .advice = "install ROCm's HIP runtime, and set " HR_ROCM_VARIABLE " to the folder that holds its " HR_KIT_NAME,
    .lock = HR_MUTEX_INIT,
};

static hr_status find(const char *driver_version, hr_path *out) {
    static const char *const names[] = {HR_HIPRTC_FUNCTIONS(HR_RTC_NAME)};
    /* The runtime's own release knows every architecture that the runtime does. */
    bool old_driver = driver_version && strncmp(driver_version, "6.", strlen("6.")) == 0;
    const hr_library_search search = {
        .title = "hipRTC",
        .loaded_prefix = HR_HIPRTC_LOADED,
        .names = {old_driver ? HR_HIPRTC_6 : HR_HIPRTC_7, old_driver ? HR_HIPRTC_7 : HR_HIPRTC_6},
        .root_variable = HR_ROCM_VARIABLE,
        .default_root = HR_ROCM_ROOT,
    };

    return hr_rtc_find(&hiprtc, &search, names, out);
}

/* An architecture that hipRTC does not know crashes the process, so it gets none but the device's own. */
static hr_status check_flag(const char *flag) {
    static const char *const naming[] = {
        "--offload-arch", "--gpu-architecture", "--cuda-gpu-arch", "--amdgpu-target", "-mcpu", "-march"};

    for (size_t i = 0; i < HR_COUNT(naming); i++) {
        if (strncmp(flag, naming[i], strlen(naming[i])) == 0)
            return hr_fail(HR_INVALID_ARGUMENT, "the flag %s is refused: the architecture is the device's", naming[i]);
    }
    return HR_OK;
}

static hr_status compile(const hr_path *compiler, const hr_compile_job *job, hr_compiled *out) {
    (void)compiler;
    for (size_t i = 0; i < job->flag_count; i++) HR_TRY(check_flag(job->flags[i]));
    HR_TRY(hr_rtc_compile(&hiprtc, job, out));
    if (out->image.size > 0 || out->log.data[0] != '\0') return HR_OK;
    return hr_fail(HR_DRIVER_ERROR, "hipRTC failed and gave no reason, as it does where TMPDIR cannot be written to");
}

const hr_compiler hr_hip_compiler = {.title = "hipRTC", .find = find, .compile = compile};
