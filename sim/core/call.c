/* The start and end of every driver call: whether it may run, whether it must fail, and its record. */
#include <stdatomic.h>

#include "internal.h"

enum { MOST_FUNCTIONS = 256 };

typedef struct function_count {
    const char *name;
    uint64_t calls;
} function_count;

typedef struct failure {
    const char *name; /* or NULL to go by kind */
    sim_kind kind;
    uint64_t countdown;
    sim_duration duration;
    int code;
} failure;

_Thread_local sim_call_state sim_this_call;
_Thread_local bool sim_in_host_function;
sim_summary sim_totals;
sim_objects sim_alive, sim_owed;

static sim_call record[SIM_RECORD_LIMIT];
static size_t recorded;
static uint64_t kind_counts[SIM_ANY + 1];
static function_count function_counts[MOST_FUNCTIONS];
static failure planned;
static uint64_t resets = 1;
static _Thread_local bool next_is_per_thread;

void sim_default_to_per_thread(void) { next_is_per_thread = true; }

unsigned sim_thread(void) {
    static atomic_uint threads;
    static _Thread_local unsigned number;

    if (number == 0) number = atomic_fetch_add(&threads, 1) + 1;
    return number;
}

void sim_note_copying_thread(void) {
    static _Thread_local uint64_t noted_in;

    if (noted_in != resets) sim_totals.copying_threads++;
    noted_in = resets;
}

static sim_result admit(bool present, sim_need need) {
    if (need == SIM_NEEDS_NOTHING) return SIM_OK;
    if (!present) return need == SIM_STARTS_DRIVER ? SIM_NO_DEVICE : SIM_NOT_INITIALIZED;
    if (sim_process_phase == SIM_FORKED) return SIM_NOT_INITIALIZED;
    if (sim_process_phase == SIM_ENDED) return SIM_DEINITIALIZED;
    if (sim_process_phase == SIM_LOADED && need == SIM_NEEDS_DRIVER) return SIM_NOT_INITIALIZED;
    if (!sim_in_host_function) return SIM_OK;
    sim_misuse("a host function may not call the driver");
    return SIM_NOT_PERMITTED;
}

static bool is_planned(sim_kind kind, const char *name) {
    if (planned.name) return strcmp(planned.name, name) == 0;
    return planned.kind == SIM_ANY ? kind != SIM_UNDO : planned.kind == kind;
}

static sim_result inject(sim_kind kind, const char *name) {
    if (planned.countdown == 0 || !is_planned(kind, name) || --planned.countdown > 0) return SIM_OK;
    if (planned.duration == SIM_FROM_THEN_ON) planned.countdown = 1;
    sim_totals.injected_failures++;
    if (planned.code) return (sim_result)planned.code;
    return kind == SIM_ALLOCATE || kind == SIM_PIN ? SIM_OUT_OF_MEMORY : SIM_UNKNOWN;
}

bool sim_begin(sim_vendor vendor, sim_need need, sim_kind kind, const char *name, const void *caller) {
    sim_call_state *call = &sim_this_call;
    bool by_stand_in = (kind == SIM_ALLOCATE || kind == SIM_PIN || kind == SIM_CREATE) && sim_os_is_in_stand_in(caller);

    sim_lock();
    *call = (sim_call_state){.record = {.name = name, .kind = kind, .thread = sim_thread()},
                             .per_thread = next_is_per_thread,
                             .by_stand_in = by_stand_in};
    next_is_per_thread = false;
    call->counted = sim_the_settings()->name && sim_the_profile()->vendor == vendor;
    call->refusal = admit(call->counted, need);
    if (call->refusal != SIM_OK) return false;
    if (call->counted) call->refusal = inject(kind, name);
    if (call->refusal == SIM_OK && need == SIM_STARTS_DRIVER) sim_process_phase = SIM_STARTED;

    /* A failing wait still waits, and the other three stop by themselves once they have noted their sizes. */
    return call->refusal == SIM_OK || kind == SIM_SYNCHRONIZE || kind == SIM_COPY || kind == SIM_ALLOCATE ||
           kind == SIM_PIN;
}

static void count_function(const char *name) {
    for (function_count *count = function_counts; count < function_counts + MOST_FUNCTIONS; count++) {
        if (count->name && count->name != name) continue;
        count->name = name;
        count->calls++;
        return;
    }
}

int sim_end(int result) {
    sim_call_state *call = &sim_this_call;

    call->record.result = call->refusal != SIM_OK ? (int)call->refusal : result;
    if (call->counted) {
        kind_counts[call->record.kind]++;
        kind_counts[SIM_ANY]++;
        count_function(call->record.name);
        if (recorded < SIM_RECORD_LIMIT) record[recorded++] = call->record;
    }
    sim_unlock();
    return call->record.result;
}

void sim_reset(void) {
    sim_lock();
    resets++;
    recorded = 0;
    memset(kind_counts, 0, sizeof kind_counts);
    memset(function_counts, 0, sizeof function_counts);
    planned = (failure){0};
    sim_totals =
        (sim_summary){.peak_device_bytes = sim_alive.device_bytes, .peak_pinned_bytes = sim_alive.pinned_bytes};
    sim_unlock();
}

uint64_t sim_count(sim_kind kind) {
    sim_lock();
    uint64_t count = kind_counts[kind];
    sim_unlock();
    return count;
}

uint64_t sim_count_function(const char *name) {
    uint64_t calls = 0;

    sim_lock();
    for (size_t i = 0; i < MOST_FUNCTIONS && function_counts[i].name; i++)
        if (strcmp(function_counts[i].name, name) == 0) calls = function_counts[i].calls;
    sim_unlock();
    return calls;
}

sim_summary sim_summarize(void) {
    sim_lock();
    sim_summary summary = sim_totals;
    sim_unlock();
    return summary;
}

bool sim_capture_was_spoiled(void) { return sim_summarize().spoiled_captures > 0; }

sim_objects sim_live(void) {
    sim_lock();
    sim_objects objects = sim_alive;
    sim_unlock();
    return objects;
}

size_t sim_record(sim_kind kind, sim_call *calls, size_t capacity) {
    size_t count = 0;

    sim_lock();
    for (size_t i = 0; i < recorded && count < capacity; i++)
        if (kind == SIM_ANY || record[i].kind == kind) calls[count++] = record[i];
    sim_unlock();
    return count;
}

static void plan(failure request) {
    sim_lock();
    planned = request;
    sim_unlock();
}

void sim_fail(sim_kind kind, uint64_t nth, sim_duration duration) {
    plan((failure){.kind = kind, .countdown = nth, .duration = duration});
}

void sim_fail_function(const char *name, uint64_t nth, sim_duration duration, int code) {
    plan((failure){.name = name, .countdown = nth, .duration = duration, .code = code});
}
