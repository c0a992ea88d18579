/* An open device, as the layers above see it. */
#ifndef HR_DEVICE_DEVICE_H
#define HR_DEVICE_DEVICE_H

#include "base/settings.h"
#include "base/workers.h"
#include "driver/driver.h"
#include "headrace/allocator.h"
#include "policy/policy.h"

/* How a layer above has its state freed when the device closes. Hooks run newest first, while workers still exist. */
typedef struct hr_close_hook {
    struct hr_close_hook *next;
    void (*run)(hr_device *device);
} hr_close_hook;

struct hr_device {
    const hr_driver *driver;
    hr_context *context; /* owned */
    hr_policy policy;
    hr_device_info info;
    char name[24];
    hr_setting_info settings[HR_SETTING_COUNT];
    unsigned generation;
    bool borrowed;
    atomic_bool closed;
    atomic_bool abandoned;
    atomic_size_t staged_uploads; /* under way */
    /* The caller's handle and each live object made from it, so that they can be destroyed in any order. */
    atomic_size_t references;
    _Atomic(struct hr_pool *) pool;              /* transfer/'s, made on first need */
    _Atomic(struct hr_builtins *) builtins;      /* compute/'s, likewise */
    _Atomic(struct hr_stream_watcher *) watcher; /* the same */
    _Atomic(struct hr_stand_in *) stand_in;      /* feed/'s, likewise */

    /* Guarded by the state lock. */
    hr_workers workers;
    hr_close_hook *hooks;
    hr_allocator allocator;
    hr_memory_usage usage;
};

/* hr_device_open() with the environment's settings, on a CUDA context of the host program's, which must outlive the
 * device. With NULL the device can only be described and closed. Other drivers ignore the context. The pools of
 * all borrowed devices share one pinned limit. */
hr_status hr_device_borrow(hr_device_kind kind, int index, void *native_context, hr_device **out);

/* For a borrowed context that has ended: nothing more is asked of the driver, not even on closing. */
void hr_device_abandon(hr_device *device);

/* Driver calls go between enter and leave. Fails if the device is closed, in a forked child and during exit. */
hr_status hr_device_enter(hr_device *device, hr_entry *entry);
void hr_device_leave(hr_device *device, const hr_entry *entry);

/* For destructors: it works on a closed device and sets no message. False means that the driver is out of reach, so
 * its objects are simply left. If the driver twice refuses to enter, as on a lost device, it is true all the same:
 * the frees may still work, and our own records must go. */
bool hr_device_enter_to_free(hr_device *device, hr_entry *entry);

/* Evaluates `call`, a use of the device's driver, between enter and leave, and stores the result in `status`. */
#define HR_ON_DEVICE(status, device, call)                                                                             \
    do {                                                                                                               \
        hr_entry entry_;                                                                                               \
        (status) = hr_device_enter(device, &entry_);                                                                   \
        if ((status) == HR_OK) {                                                                                       \
            (status) = (call);                                                                                         \
            hr_device_leave(device, &entry_);                                                                          \
        }                                                                                                              \
    } while (0)

/* Two handles on one GPU share its memory and streams. */
static inline bool hr_same_gpu(const hr_device *one, const hr_device *other) {
    return one->driver == other->driver && one->info.index == other->info.index;
}

hr_device *hr_device_retain(hr_device *device);
void hr_device_release(hr_device *device);

#define hr_device_log(device, ...) ((device)->policy.log ? hr_log(__VA_ARGS__) : (void)0)

#endif
