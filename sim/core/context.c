/* Which device a thread is on: CUDA's primary contexts with their stack, and HIP's current device. */
#include "internal.h"

enum { DEEPEST = 256 };

/* A context's handle is the address of its count. */
static unsigned references[SIM_MAX_DEVICES];

static _Thread_local int stack[DEEPEST];
static _Thread_local int depth;
static _Thread_local int selected;

sim_result sim_device_check(int device) {
    return device >= 0 && device < sim_device_count() ? SIM_OK : SIM_INVALID_DEVICE;
}

static sim_result check_open(int device) {
    if (references[device] > 0) return SIM_OK;
    sim_misuse("the context of device %d is used after its last release", device);
    return SIM_CONTEXT_IS_DESTROYED;
}

int sim_device_or_first(void) { return depth > 0 ? stack[depth - 1] : selected; }

sim_result sim_device_current(int *device) {
    if (!device) return SIM_INVALID_VALUE;
    if (!sim_is_hip()) SIM_TRY(depth > 0 ? check_open(stack[depth - 1]) : SIM_INVALID_CONTEXT);
    *device = sim_device_or_first();
    return SIM_OK;
}

sim_result sim_device_select(int device) {
    SIM_TRY(sim_device_check(device));
    selected = device;
    return SIM_OK;
}

sim_result sim_device_synchronize(void) {
    int device;

    SIM_TRY(sim_device_current(&device));
    SIM_TRY(sim_capture_check_device_wait(device));
    sim_finish_device(device);
    return SIM_OK;
}

sim_result sim_context_retain(int device, void **context) {
    if (!context) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_check(device));
    references[device]++;
    sim_alive.context_references++;
    *context = &references[device];
    return SIM_OK;
}

/* The vendor frees all this in silence, which would hide every leak of a program that closes its device. */
static void destroy_contents(int device) {
    const sim_objects before = sim_alive;

    sim_streams_close_device(device);
    for (sim_object *event; (event = sim_handle_any_on(SIM_HANDLE_EVENT, device));) sim_event_destroy(event->handle);
    sim_memory_close_device(device);
    sim_report_leaks("at a context's last release",
                     &(sim_objects){
                         .device_allocations = before.device_allocations - sim_alive.device_allocations,
                         .device_bytes = before.device_bytes - sim_alive.device_bytes,
                         .pinned_allocations = before.pinned_allocations - sim_alive.pinned_allocations,
                         .pinned_bytes = before.pinned_bytes - sim_alive.pinned_bytes,
                         .streams = before.streams - sim_alive.streams,
                         .events = before.events - sim_alive.events,
                     });
}

static bool has_work(int device) {
    for (const sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->object.device == device && stream->first) return true;
    return false;
}

sim_result sim_context_release(int device) {
    SIM_TRY(sim_device_check(device));
    while (references[device] == 1 && has_work(device)) sim_finish_device(device);
    if (check_open(device) != SIM_OK) return SIM_INVALID_CONTEXT;
    sim_alive.context_references--;
    if (--references[device] == 0) destroy_contents(device);
    return SIM_OK;
}

bool sim_context_is_open(int device) { return references[device] > 0; }

void *sim_context_current(void) { return depth > 0 ? &references[stack[depth - 1]] : NULL; }

static sim_result find_context(const void *context, int *device) {
    for (*device = 0; *device < sim_device_count(); ++*device)
        if (context == &references[*device]) return check_open(*device);
    return SIM_INVALID_CONTEXT;
}

sim_result sim_context_push(void *context) {
    int device;

    if (!context) return SIM_INVALID_VALUE;
    SIM_TRY(find_context(context, &device));
    if (depth == DEEPEST) {
        sim_misuse("%d contexts were pushed and not popped", DEEPEST);
        return SIM_OUT_OF_MEMORY;
    }
    stack[depth++] = device;
    return SIM_OK;
}

sim_result sim_context_pop(void **context) {
    if (depth == 0) return SIM_INVALID_CONTEXT;
    if (context) *context = sim_context_current();
    depth--;
    return SIM_OK;
}

sim_result sim_context_set(void *context) {
    int device;

    if (context) SIM_TRY(find_context(context, &device));
    if (depth > 0) depth--;
    return context ? sim_context_push(context) : SIM_OK;
}
