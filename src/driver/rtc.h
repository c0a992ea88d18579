/* What compiling with NVRTC and with hipRTC have in common. */
#ifndef HR_DRIVER_RTC_H
#define HR_DRIVER_RTC_H

#include "base/os_thread.h"
#include "driver/compiler.h"
#include "driver/library.h"
#include "driver/vendor/rtc.h"

/* A vendor's compiler is one of these, static, with its lock and its constant fields set. */
typedef struct hr_rtc {
    struct {
        HR_RTC_FUNCTIONS(HR_FUNCTION_MEMBER, rtc, Image)
    } call;
    const char *architecture_flag; /* the architecture's name follows it */
    const char *fixed_flag;        /* may be NULL */
    const char *no_fma_flag;
    const char *advice; /* for whoever lacks the library */
    hr_mutex lock;
    const char *path; /* NULL until it has been opened */
} hr_rtc;

/* Opens the library unless it is open. `names` are the vendor's, in the order of HR_RTC_FUNCTIONS. */
#define HR_RTC_NAME(need, result, name, parameters) #name,
hr_status hr_rtc_find(hr_rtc *rtc, const hr_library_search *search, const char *const *names, hr_path *out);

hr_status hr_rtc_compile(const hr_rtc *rtc, const hr_compile_job *job, hr_compiled *out);

#endif
