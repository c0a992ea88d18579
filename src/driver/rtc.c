/* One compilation by a vendor's run-time compiler. */
#include "driver/rtc.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/checked.h"
#include "base/error.h"

static hr_status open_once(hr_rtc *rtc, const hr_library_search *search, const char *const *names) {
#define SYMBOL(need, result, name, parameters) HR_SYMBOL(rtc->call, need, name)
    hr_symbol symbols[] = {HR_RTC_FUNCTIONS(SYMBOL, rtc, Image)};
    const char *path = NULL;

    if (rtc->path) return HR_OK;
    for (size_t i = 0; i < HR_COUNT(symbols); i++) symbols[i].name = names[i];
    if (hr_library_load(search, symbols, HR_COUNT(symbols), &path) != HR_OK)
        return hr_fail(HR_UNSUPPORTED, "%s; %s", hr_last_error(), rtc->advice);
    rtc->path = path;
    return HR_OK;
}

hr_status hr_rtc_find(hr_rtc *rtc, const hr_library_search *search, const char *const *names, hr_path *out) {
    hr_lock(&rtc->lock);
    hr_status status = open_once(rtc, search, names);
    if (status == HR_OK) (void)snprintf(out->text, sizeof out->text, "%s", rtc->path);
    hr_unlock(&rtc->lock);
    return status;
}

static hr_status check(const hr_rtc *rtc, const char *step, hr_rtc_result code) {
    if (code == HR_NVRTC_SUCCESS) return HR_OK;
    return hr_fail(code == HR_NVRTC_ERROR_OUT_OF_MEMORY ? HR_OUT_OF_MEMORY : HR_DRIVER_ERROR,
                   "%s failed to %s, with %s (%d)", rtc->path, step, rtc->call.rtcGetErrorString(code), code);
}

static hr_status fetch(const hr_rtc *rtc, hr_rtc_program program, hr_rtc_result (*measure)(hr_rtc_program, size_t *),
                       hr_rtc_result (*copy)(hr_rtc_program, char *), hr_bytes *out) {
    HR_TRY(check(rtc, "measure its output", measure(program, &out->size)));
    out->data = calloc(out->size + 1, 1);
    if (!out->data) return hr_fail_memory("a compiler's output");
    return out->size > 0 ? check(rtc, "hand over its output", copy(program, out->data)) : HR_OK;
}

static hr_status build(const hr_rtc *rtc, hr_rtc_program program, const hr_compile_job *job, hr_compiled *out) {
    const char *flags[HR_MOST_FLAGS + 3];
    char architecture[300];
    int count = 0;

    (void)snprintf(architecture, sizeof architecture, "%s%s", rtc->architecture_flag, job->architecture);
    flags[count++] = architecture;
    if (rtc->fixed_flag) flags[count++] = rtc->fixed_flag;
    if (job->no_fma) flags[count++] = rtc->no_fma_flag;
    for (size_t i = 0; i < job->flag_count; i++) flags[count++] = job->flags[i];

    hr_rtc_result code = rtc->call.rtcCompileProgram(program, count, flags);
    HR_TRY(fetch(rtc, program, rtc->call.rtcGetProgramLogSize, rtc->call.rtcGetProgramLog, &out->log));
    if (code == HR_NVRTC_ERROR_COMPILATION || code == HR_NVRTC_ERROR_INVALID_OPTION) return HR_OK;
    HR_TRY(check(rtc, "compile", code));
    HR_TRY(fetch(rtc, program, rtc->call.rtcGetImageSize, rtc->call.rtcGetImage, &out->image));
    if (out->image.size > 0) return HR_OK;
    return hr_fail(
        HR_INVALID_ARGUMENT,
        "%s gave no machine code; leave out any flag that asks for code to link later, such as -dlto or -fgpu-rdc",
        rtc->path);
}

hr_status hr_rtc_compile(const hr_rtc *rtc, const hr_compile_job *job, hr_compiled *out) {
    static const char *const header_name = HR_HEADER_NAME;
    hr_rtc_program program = NULL;

    HR_TRY(check(rtc, "take the source",
                 rtc->call.rtcCreateProgram(&program, job->source, job->name, 1, &job->header, &header_name)));
    hr_status status = build(rtc, program, job, out);
    (void)rtc->call.rtcDestroyProgram(&program);
    return status;
}
