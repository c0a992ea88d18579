#include "check/state.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/hook.h"

const char hr_mode_name[] = "check";

hr_mutex *hr_check_mutex(void) {
    static hr_mutex mutex = HR_MUTEX_INIT;

    return &mutex;
}

__attribute__((constructor)) static void hold_across_forks(void) {
    pthread_atfork(hr_check_lock, hr_check_unlock, hr_check_unlock);
}

void *hr_check_must(void *allocated) {
    if (allocated) return allocated;
    hr_log("`headrace check` is out of host memory");
    abort();
}

void *hr_check_allocate(size_t size) { return hr_check_must(calloc(1, size)); }
