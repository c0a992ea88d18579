#include "driver/registry.h"

#include <stdatomic.h>

#include "base/error.h"
#include "base/os_thread.h"

typedef struct record {
    const hr_driver *driver;
    hr_mutex lock;
    /* 1 + the fork generation in which the driver started or is starting, else 0. A child must read it without the
     * lock, which a thread of the parent may have held. */
    atomic_uint claimed_in;
    bool started;
    hr_driver_info info;
} record;

static record records[HR_DRIVER_COUNT] = {
    [HR_DEVICE_CPU] = {.driver = &hr_cpu_driver},
    [HR_DEVICE_CUDA] = {.driver = &hr_cuda_driver, .lock = HR_MUTEX_INIT},
    [HR_DEVICE_HIP] = {.driver = &hr_hip_driver, .lock = HR_MUTEX_INIT},
};

const hr_driver *hr_driver_of(hr_device_kind kind) { return records[kind].driver; }

hr_status hr_fail_forked(const char *name) {
    return hr_fail(HR_UNSUPPORTED,
                   "%s cannot be used in a process that was forked after its driver started; spawn the process "
                   "instead, or use the device 'cpu'",
                   name);
}

static hr_status start_once(record *entry) {
    if (entry->started) return HR_OK;
    HR_TRY(entry->driver->start(&entry->info));
    entry->info.name = entry->driver->name;
    entry->started = true;
    return HR_OK;
}

static hr_status start_gpu(record *entry) {
    unsigned here = hr_fork_generation() + 1;
    unsigned claimed_in = entry->claimed_in;

    if (claimed_in != 0 && claimed_in != here) return hr_fail_forked(entry->driver->name);
    entry->claimed_in = here;
    hr_lock(&entry->lock);
    entry->claimed_in = here;
    bool first = !entry->started;
    hr_status status = start_once(entry);
    if (status == HR_OK && first) hr_watch_for_exit();
    if (status != HR_OK) entry->claimed_in = 0;
    hr_unlock(&entry->lock);
    return status;
}

hr_status hr_driver_probe(hr_device_kind kind, const hr_driver_info **out) {
    hr_status status;

    if (!out) return hr_fail_null("out");
    *out = NULL;
    if ((unsigned)kind >= HR_DRIVER_COUNT) return hr_fail(HR_INVALID_ARGUMENT, "%d is no kind of device", (int)kind);

    if (kind == HR_DEVICE_CPU) {
        hr_lock(hr_state_lock());
        status = start_once(&records[kind]);
        hr_unlock(hr_state_lock());
    } else {
        status = start_gpu(&records[kind]);
    }
    if (status == HR_OK) *out = &records[kind].info;
    return status;
}
