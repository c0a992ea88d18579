/* Decides whether a program's copy takes one of the library's routes. Whatever is in doubt, or fails on a route, goes
 * to the driver as it came, so every error code that the program sees is the vendor's own.
 *
 * Some calls never come here: those of a library that was opened with dlmopen(), those that one opened with
 * RTLD_DEEPBIND makes or looks up in its constructors, those through dlvsym(), and a batch, or a call such as
 * cuGraphAddNode that older drivers lack, that was found with dlsym(). */
#include "base/error.h"
#include "core/copy.h"
#include "driver/vendor/hip.h"
#include "run/devices.h"
#include "run/exit.h"
#include "run/registered.h"
#include "run/survey.h"

const char hr_mode_name[] = "run";

/* A driver may queue an upload of this size behind running work without waiting for it, which no route can. */
static const size_t most_queued_upload = 4 * HR_MIB;

/* What `kept[0]` says of a copy that the driver gets. hr_last_error() has the cause. */
typedef enum open_hazard { NO_HAZARD, TOO_LARGE_TO_PIN, MISSED_PAGES, HAZARD_COUNT } open_hazard;

static open_hazard hazard_of(const hr_device *device, const hr_host_copy *copy) {
    if (copy->direction == HR_DOWNLOAD) return device->policy.traits.misses_pages ? MISSED_PAGES : NO_HAZARD;
    return copy->host_extent > HR_WINDOW ? TOO_LARGE_TO_PIN : NO_HAZARD;
}

static size_t device_extent(const hr_host_copy *copy) {
    const hr_rows *shape = &copy->tile.shape;

    return (shape->rows - 1) * shape->device_pitch + shape->width;
}

/* A route's pieces would be refused part way, or not at all. */
static hr_status check_ranges(const hr_host_copy *copy) {
    const char *first = copy->tile.device;

    if (copy->driver->allocation_of(first) != copy->driver->allocation_of(first + device_extent(copy) - 1))
        return hr_fail(HR_INVALID_ARGUMENT, "it is not within one allocation on the device");
    if (copy->host_kind != HR_MEMORY_PAGEABLE && !hr_program_registered(copy->tile.host, copy->host_extent))
        return hr_fail(HR_INVALID_ARGUMENT, "its host memory is registered only in part");
    return HR_OK;
}

/* Between enter and leave. */
static hr_status check_stream(const hr_copy_call *call, const hr_host_copy *copy) {
    bool capturing = false;
    bool idle = true;

    HR_TRY(copy->driver->stream_is_capturing(call->stream, &capturing));
    if (capturing) return hr_fail(HR_UNSUPPORTED, "it is captured in a graph");
    if (!call->synchronous && copy->direction == HR_UPLOAD && copy->host_extent <= most_queued_upload)
        HR_TRY(copy->driver->stream_query(call->stream, &idle));
    return idle ? HR_OK : hr_fail(HR_UNSUPPORTED, "its stream is busy");
}

HR_IMPORT(hr_hip_library, hipMemcpyDtoD, (void *to, void *from, size_t size), (to, from, size))

/* HIP refuses a copy that names no stream while any thread captures, even an empty one, and spoils the captures. */
static int objection_of_vendor(const hr_copy_call *call, const hr_host_copy *copy) {
    if (call->library->kind != HR_DEVICE_HIP || call->names_stream) return 0;
    return real_hipMemcpyDtoD(copy->tile.device, copy->tile.device, 0);
}

static hr_status carry(hr_device *device, const hr_copy_call *call, const hr_host_copy *copy) {
    hr_span span = {.address = copy->tile.device, .size = device_extent(copy), .device = device};
    hr_copy_options options = {.struct_size = sizeof options, .asynchronous = !call->synchronous};

    HR_TRY(hr_stream_wrap(device, call->stream, &options.stream));
    hr_status status = copy->direction == HR_UPLOAD ? hr_upload_2d(span, copy->tile.host, copy->tile.shape, &options)
                                                    : hr_download_2d(copy->tile.host, span, copy->tile.shape, &options);
    hr_stream_destroy(options.stream);
    return status;
}

static hr_status route(hr_device *device, hr_copy_call *call, const hr_host_copy *copy) {
    hr_status status;

    if (call->in_graph) return hr_fail(HR_UNSUPPORTED, "it is a node of a graph");
    if (call->opaque) return hr_fail(HR_UNSUPPORTED, "no route carries a copy of its kind");
    HR_TRY(check_ranges(copy));
    HR_ON_DEVICE(status, device, check_stream(call, copy));
    HR_TRY(status);
    call->code = objection_of_vendor(call, copy);
    return call->code == 0 ? carry(device, call, copy) : HR_OK;
}

static bool gains_from_a_route(const hr_device *device, const hr_host_copy *copy) {
    const hr_copy_facts facts = {.direction = copy->direction, .size = copy->size, .host_extent = copy->host_extent};

    /* A route would make a copy into registered memory block, which only its safety is worth. */
    if (copy->host_kind != HR_MEMORY_PAGEABLE) return hazard_of(device, copy) == MISSED_PAGES;
    return hr_policy_route(&device->policy, &facts).route != HR_ROUTE_DIRECT;
}

static bool is_pinned_for_certain(const hr_host_copy *copy) {
    return copy->host_kind != HR_MEMORY_PAGEABLE &&
           (copy->direction == HR_UPLOAD || !hr_program_registered(copy->tile.host, 1));
}

static bool take_over(hr_copy_call *call, const hr_host_copy *copy) {
    hr_program_context context;
    hr_lease *lease = NULL;
    hr_device *device = NULL;
    bool taken = false;

    if (!hr_context_of(call->library->kind, call->stream, &context)) return false;
    if (hr_lease_device(&context, &lease, &device) != HR_OK) {
        static atomic_bool told;

        if (!atomic_exchange(&told, true))
            hr_log("warning: %s goes to the driver untouched: %s", call->name, hr_last_error());
        return false;
    }
    if (gains_from_a_route(device, copy)) {
        taken = route(device, call, copy) == HR_OK;
        if (!taken) {
            call->kept[0] = hazard_of(device, copy);
            hr_device_log(device, "%s: %s of %zu bytes goes to the driver: %s", device->name, call->name, copy->size,
                          hr_last_error());
        }
    }
    hr_return_device(lease);
    return taken;
}

bool hr_before_copy(hr_copy_call *call) {
    hr_host_copy copy;

    if (hr_is_too_small(call)) return false;
    const hr_driver *driver = hr_surveyed_driver(call->library);
    if (!driver || hr_is_too_small(call) || !hr_copy_resolve(call, driver, &copy) || is_pinned_for_certain(&copy))
        return false;

    hr_suspend_exit();
    bool taken = take_over(call, &copy);
    hr_resume_exit();
    return taken;
}

void hr_before_kernel_node(const hr_vendor_library *library, const void *vendors_parameters) {
    (void)library, (void)vendors_parameters;
}

void hr_after_copy(hr_copy_call *call) {
    static const char *const dangers[] = {
        [TOO_LARGE_TO_PIN] = "a driver can fail to pin so large an upload",
        [MISSED_PAGES] = "this GPU can leave pages of the download unwritten",
    };
    static atomic_bool told[HAZARD_COUNT];
    uint64_t hazard = call->kept[0];

    /* Any other failure is the program's own, and it has been told. */
    if (hazard == NO_HAZARD || (call->code != 0 && call->code != HR_hipErrorOutOfMemory)) return;
    if (!atomic_exchange(&told[hazard], true))
        hr_log("warning: %s, and %s went to the driver untouched: %s", dangers[hazard], call->name, hr_last_error());
}
