/* Handles of streams, events and graphs: a tag, a kind and a serial number, and never an address. */
#include <search.h>

#include "internal.h"

enum { KINDS = SIM_HANDLE_EXECUTABLE + 1, KIND_SHIFT = 44 };

static const uintptr_t TAG = (uintptr_t)0x51 << 48;
static const char *const nouns[KINDS] = {"stream", "event", "graph", "executable graph"};
static uint64_t *const alive[KINDS] = {&sim_alive.streams, &sim_alive.events, &sim_alive.graphs, &sim_alive.graphs};
static uint64_t *const owed[KINDS] = {&sim_owed.streams, &sim_owed.events, &sim_owed.graphs, &sim_owed.graphs};

static void *trees[KINDS];
static uintptr_t issued[KINDS];

static uintptr_t first_of(sim_handle_kind kind) { return TAG + ((uintptr_t)kind << KIND_SHIFT); }

static int compare(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const sim_object *)left)->handle;
    uintptr_t b = (uintptr_t)((const sim_object *)right)->handle;

    return (a > b) - (a < b);
}

void sim_handle_open(sim_handle_kind kind, sim_object *object, int context) {
    object->handle = (void *)(first_of(kind) + issued[kind]++); /* NOLINT(performance-no-int-to-ptr): never read */
    object->device = sim_device_of(context);
    object->context = context;
    object->owed = !sim_this_call.by_stand_in;
    sim_must(tsearch(object, &trees[kind], compare));
    ++*alive[kind];
    *owed[kind] += object->owed;
}

void sim_handle_close(sim_object *object) {
    uintptr_t kind = ((uintptr_t)object->handle - TAG) >> KIND_SHIFT;

    tdelete(object, &trees[kind], compare);
    --*alive[kind];
    *owed[kind] -= object->owed;
    object->handle = NULL;
}

void *sim_handle_find(sim_handle_kind kind, const void *handle) {
    sim_object key = {.handle = (void *)handle};
    void **found = tfind(&key, &trees[kind], compare);

    if (found) return *found;
    if ((uintptr_t)handle - first_of(kind) < issued[kind])
        sim_misuse("%s %p is used after it was destroyed", nouns[kind], handle);
    return NULL;
}

/* The walk takes no context, and the lock guards this. */
static struct {
    int context;
    sim_object *found;
} wanted;

static void visit(const void *node, VISIT order, int depth) {
    sim_object *object = *(sim_object *const *)node;

    (void)order, (void)depth;
    if (object->context == wanted.context) wanted.found = object;
}

void *sim_handle_any_in(sim_handle_kind kind, int context) {
    wanted.context = context;
    wanted.found = NULL;
    twalk(trees[kind], visit);
    return wanted.found;
}
