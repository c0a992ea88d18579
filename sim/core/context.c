/* Which context a thread is in: CUDA's primary and created ones with their stack, and HIP's current device. */
#include "internal.h"

enum { DEEPEST = 256 };

/* Its address is its handle. */
typedef struct context_state {
    int device; /* of a created one */
    unsigned references;
    unsigned owed;  /* those of them that would be a leak */
    unsigned peers; /* a bit for each device */
    unsigned closings;
} context_state;

static context_state contexts[SIM_MAX_CONTEXTS];

static _Thread_local int stack[DEEPEST];
static _Thread_local int depth;
static _Thread_local int selected;

static bool is_primary(int number) { return number < SIM_MAX_DEVICES; }

int sim_device_of(int number) { return is_primary(number) ? number : contexts[number].device; }

int sim_context_or_first(void) { return depth > 0 ? stack[depth - 1] : selected; }

void *sim_context_handle(int number) { return &contexts[number]; }

static sim_result check_open(int number) {
    if (contexts[number].references > 0) return SIM_OK;
    sim_misuse("the context of device %d is used after %s", sim_device_of(number),
               is_primary(number) ? "its last release" : "it was destroyed");
    return SIM_CONTEXT_IS_DESTROYED;
}

static sim_result find(const void *handle, int *number) {
    uintptr_t offset = (uintptr_t)handle - (uintptr_t)contexts;

    if (offset >= sizeof contexts || offset % sizeof *contexts != 0) return SIM_INVALID_CONTEXT;
    *number = (int)(offset / sizeof *contexts);
    return check_open(*number);
}

/* ---- Devices ---- */

sim_result sim_device_check(int device) {
    return device >= 0 && device < sim_device_count() ? SIM_OK : SIM_INVALID_DEVICE;
}

sim_result sim_device_current(int *device) {
    if (!device) return SIM_INVALID_VALUE;
    if (!sim_is_hip()) SIM_TRY(depth > 0 ? check_open(stack[depth - 1]) : SIM_INVALID_CONTEXT);
    *device = sim_device_of(sim_context_or_first());
    return SIM_OK;
}

sim_result sim_device_select(int device) {
    SIM_TRY(sim_device_check(device));
    selected = device;
    return SIM_OK;
}

static sim_result synchronize(int number) {
    SIM_TRY(sim_capture_check_device_wait(sim_device_of(number)));
    sim_finish_context(number);
    return SIM_OK;
}

sim_result sim_device_synchronize(void) {
    int device;

    SIM_TRY(sim_device_current(&device));
    return synchronize(sim_context_or_first());
}

sim_result sim_device_can_reach(int device, int peer, int *can) {
    if (!can) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_check(device));
    SIM_TRY(sim_device_check(peer));
    *can = device != peer;
    return SIM_OK;
}

sim_result sim_device_enable_peer(int peer) {
    unsigned *peers = &contexts[sim_context_or_first()].peers;
    int device;

    SIM_TRY(sim_device_current(&device));
    if (peer == device || sim_device_check(peer) != SIM_OK) return SIM_INVALID_DEVICE;
    if (*peers & 1U << peer) return SIM_PEER_ALREADY_ENABLED;
    *peers |= 1U << peer;
    return SIM_OK;
}

/* ---- Opening and closing ---- */

static void *add_reference(int number) {
    contexts[number].references++;
    contexts[number].owed += !sim_this_call.by_stand_in;
    sim_alive.context_references++;
    sim_owed.context_references += !sim_this_call.by_stand_in;
    return &contexts[number];
}

/* A stand-in passes the program's releases on, so they cannot be told from its own. */
static void drop_reference(int number) {
    bool owed = contexts[number].owed > 0;

    contexts[number].references--;
    contexts[number].owed -= owed;
    sim_alive.context_references--;
    sim_owed.context_references -= owed;
}

sim_result sim_context_retain(int device, void **handle) {
    if (!handle) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_check(device));
    *handle = add_reference(device);
    return SIM_OK;
}

/* Numbers go round, so that a context that has gone is long told from a new one. */
sim_result sim_context_create(int device, void **handle) {
    enum { CREATED = SIM_MAX_CONTEXTS - SIM_MAX_DEVICES };
    static unsigned turn;

    if (!handle) return SIM_INVALID_VALUE;
    SIM_TRY(sim_device_check(device));
    for (int tried = 0; tried < CREATED; tried++) {
        int number = SIM_MAX_DEVICES + (int)(turn++ % CREATED);

        if (contexts[number].references > 0) continue;
        contexts[number].device = device;
        *handle = add_reference(number);
        return sim_context_push(*handle);
    }
    return SIM_OUT_OF_MEMORY;
}

static bool has_work(int number) {
    for (const sim_stream *stream = sim_streams; stream; stream = stream->next)
        if (stream->object.context == number && stream->first) return true;
    return false;
}

static void destroy_contents(int number) {
    while (has_work(number)) sim_finish_context(number);
    sim_streams_close_context(number);
    for (sim_object *event; (event = sim_handle_any_in(SIM_HANDLE_EVENT, number));) sim_event_destroy(event->handle);
    sim_memory_close_context(number);
    contexts[number].peers = 0;
    contexts[number].closings++;
}

/* The vendor frees all this in silence, which would hide every leak of a program that closes its device. */
static void close_primary(int device) {
    const sim_objects before = sim_owed;

    destroy_contents(device);
    sim_report_leaks("at a context's last release",
                     &(sim_objects){
                         .device_allocations = before.device_allocations - sim_owed.device_allocations,
                         .device_bytes = before.device_bytes - sim_owed.device_bytes,
                         .pinned_allocations = before.pinned_allocations - sim_owed.pinned_allocations,
                         .pinned_bytes = before.pinned_bytes - sim_owed.pinned_bytes,
                         .streams = before.streams - sim_owed.streams,
                         .events = before.events - sim_owed.events,
                     });
}

sim_result sim_context_release(int device) {
    SIM_TRY(sim_device_check(device));
    while (contexts[device].references == 1 && has_work(device)) sim_finish_context(device);
    if (check_open(device) != SIM_OK) return SIM_INVALID_CONTEXT;
    drop_reference(device);
    if (contexts[device].references == 0) close_primary(device);
    return SIM_OK;
}

/* This and a reset are how a program asks to have everything freed, so nothing in the context has leaked. */
sim_result sim_context_destroy(void *handle) {
    int number;

    if (!handle) return SIM_INVALID_VALUE;
    SIM_TRY(find(handle, &number));
    if (is_primary(number)) return SIM_INVALID_CONTEXT;
    destroy_contents(number);
    drop_reference(number);
    if (sim_context_current() == handle) depth--;
    return SIM_OK;
}

sim_result sim_device_reset(int device) {
    SIM_TRY(sim_device_check(device));
    destroy_contents(device);
    return SIM_OK;
}

/* ---- Using ---- */

bool sim_context_is_open(int device) { return contexts[device].references > 0; }

void *sim_context_current(void) { return depth > 0 ? &contexts[stack[depth - 1]] : NULL; }

sim_result sim_context_device(const void *handle, int *device) {
    int number;

    if (!device) return SIM_INVALID_VALUE;
    SIM_TRY(find(handle, &number));
    *device = sim_device_of(number);
    return SIM_OK;
}

/* A handle serves again after a reset, and an id does not. */
sim_result sim_context_identify(const void *handle, unsigned long long *id) {
    int number;

    if (!id) return SIM_INVALID_VALUE;
    SIM_TRY(find(handle, &number));
    *id = (unsigned long long)contexts[number].closings * SIM_MAX_CONTEXTS + (unsigned)number + 1;
    return SIM_OK;
}

sim_result sim_context_synchronize(const void *handle) {
    int number;

    SIM_TRY(find(handle, &number));
    return synchronize(number);
}

sim_result sim_context_push(void *handle) {
    int number;

    if (!handle) return SIM_INVALID_VALUE;
    SIM_TRY(find(handle, &number));
    if (depth == DEEPEST) {
        sim_misuse("%d contexts were pushed and not popped", DEEPEST);
        return SIM_OUT_OF_MEMORY;
    }
    stack[depth++] = number;
    return SIM_OK;
}

sim_result sim_context_pop(void **handle) {
    if (depth == 0) return SIM_INVALID_CONTEXT;
    if (handle) *handle = sim_context_current();
    depth--;
    return SIM_OK;
}

sim_result sim_context_set(void *handle) {
    int number;

    if (handle) SIM_TRY(find(handle, &number));
    if (depth > 0) depth--;
    return handle ? sim_context_push(handle) : SIM_OK;
}
