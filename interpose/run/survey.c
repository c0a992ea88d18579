#include "run/survey.h"

#include "base/error.h"
#include "device/device.h"
#include "run/exit.h"

atomic_size_t hr_least_routed[HR_DRIVER_COUNT][HR_STATED_NEITHER + 1];

typedef enum progress { UNSURVEYED, SURVEYED, REFUSED } progress;

static size_t least_routed_by(const hr_policy *policy, hr_direction direction) {
    const hr_copy_facts one_byte = {.direction = direction, .size = 1, .host_extent = 1};

    if (hr_policy_route(policy, &one_byte).route != HR_ROUTE_DIRECT) return 1;
    return hr_min(policy->staging_threshold, HR_WINDOW);
}

static hr_status survey(hr_device_kind kind, size_t *upload, size_t *download) {
    const hr_driver_info *driver = NULL;

    HR_TRY(hr_driver_probe(kind, &driver));
    for (int index = 0; index < driver->device_count; index++) {
        hr_device *device = NULL;

        HR_TRY(hr_device_borrow(kind, index, NULL, &device));
        *upload = hr_min(*upload, least_routed_by(&device->policy, HR_UPLOAD));
        *download = hr_min(*download, least_routed_by(&device->policy, HR_DOWNLOAD));
        hr_device_close(device);
    }
    return HR_OK;
}

static void publish(hr_device_kind kind, size_t upload, size_t download) {
    atomic_size_t *least = hr_least_routed[kind];

    least[HR_STATED_UPLOAD] = upload;
    least[HR_STATED_DOWNLOAD] = download;
    least[HR_STATED_INFERRED] = hr_min(upload, download);
    least[HR_STATED_NEITHER] = SIZE_MAX;
}

/* Threads that come at once each make the survey, with one result. */
const hr_driver *hr_surveyed_driver(const hr_vendor_library *library) {
    static _Atomic(progress) progresses[HR_DRIVER_COUNT];
    _Atomic(progress) *state = &progresses[library->kind];
    size_t upload = SIZE_MAX;
    size_t download = SIZE_MAX;
    bool refused = false;

    if (*state == REFUSED) return NULL;
    const hr_driver *driver = hr_driver_in_use(library, &refused);
    if (*state == SURVEYED || (!driver && !refused)) return driver;

    if (refused || survey(library->kind, &upload, &download) != HR_OK) {
        if (atomic_exchange(state, REFUSED) != REFUSED)
            hr_log("warning: every copy goes to the driver untouched: %s", hr_last_error());
        return NULL;
    }
    publish(library->kind, upload, download);
    hr_watch_exiting_thread();
    *state = SURVEYED;
    return driver;
}
