/* Workspaces multiply when, for one handle and stream, graph after graph captures one in an allocation that no earlier
 * graph's was in, and all those graphs stay. */
#include "check/workspaces.h"

#include <stdlib.h>

#include "check/graphs.h"
#include "check/journal.h"
#include "check/release.h"
#include "check/state.h"
#include "driver/library_names.h"
#include "driver/vendor/blas.h"

/* A second workspace may only be the first one grown. The oldest records go, to bound the time of a search. */
enum { FEWEST_GRAPHS = 3, MOST_RECORDS = 256 };

typedef struct workspace {
    hr_queue queue;
    const void *handle;
    const char *start;
    size_t size;
    uintptr_t allocation;
    uint64_t capture; /* the first that had it */
    bool counted;
    struct workspace *next;
} workspace;

static workspace *_Atomic workspaces; /* the newest first */
static _Thread_local bool in_product;

bool hr_any_workspace(void) { return workspaces != NULL; }

static void remove_after(workspace *before, workspace *gone) {
    if (before) {
        before->next = gone->next;
    } else {
        workspaces = gone->next;
    }
    free(gone);
}

void hr_workspace_note_use(uint64_t capture, const void *address) {
    if (!workspaces || in_product) return;
    hr_check_lock();
    for (workspace *at = workspaces, *before = NULL; at; before = at, at = at->next) {
        if (at->capture == capture || (uintptr_t)address - (uintptr_t)at->start >= at->size) continue;
        remove_after(before, at);
        break;
    }
    hr_check_unlock();
}

static bool share_a_user(const workspace *a, const workspace *b) {
    return a->handle == b->handle && hr_same_queue(&a->queue, &b->queue);
}

/* False if its allocation is known. Drops the records of graphs that have gone. */
static bool add(const workspace *seen) {
    size_t kept = 0;

    for (workspace *at = workspaces, *before = NULL, *next; at; at = next) {
        next = at->next;
        if (kept == MOST_RECORDS ||
            (at->capture != seen->capture && !hr_capture_lives(at->queue.library, at->capture))) {
            remove_after(before, at);
            continue;
        }
        if (share_a_user(at, seen) && at->allocation == seen->allocation) return false;
        before = at;
        kept++;
    }
    workspace *added = hr_check_allocate(sizeof *added);
    *added = *seen;
    added->next = workspaces;
    workspaces = added;
    return true;
}

/* How many of the same user's workspaces are news, if enough graphs have each brought one. */
static uint64_t count_multiplied(const workspace *seen) {
    uint64_t graphs = 0;
    uint64_t latest = 0;
    uint64_t count = 0;

    for (const workspace *at = workspaces; at; at = at->next) {
        if (!share_a_user(at, seen)) continue;
        graphs += at->capture != latest;
        latest = at->capture;
    }
    for (workspace *at = workspaces; at && graphs >= FEWEST_GRAPHS; at = at->next) {
        if (!share_a_user(at, seen)) continue;
        count += !at->counted;
        at->counted = true;
    }
    return count;
}

static void before_product(workspace seen, const void *const operands[4]) {
    hr_totals()->calls++;
    seen.capture = seen.queue.driver && seen.start && seen.size ? hr_queue_capture(&seen.queue) : 0;
    if (seen.capture == 0 || seen.capture == HR_NO_WORK) return;

    for (size_t i = 0; i < 4; i++) hr_workspace_note_use(seen.capture, operands[i]);
    seen.allocation = seen.queue.driver->allocation_of(seen.start);
    if (!seen.allocation) seen.allocation = (uintptr_t)seen.start;
    hr_check_lock();
    uint64_t count = add(&seen) ? count_multiplied(&seen) : 0;
    hr_check_unlock();
    if (count > 0) hr_record(HR_CAUSE_WORKSPACES, hr_calling_site(NULL), NULL, count, seen.size);
}

static const hr_vendor_library cublaslt = {HR_DEVICE_CUDA, HR_CUBLASLT_LOADED, {HR_CUBLASLT_13, HR_CUBLASLT_12}};
static const hr_vendor_library hipblaslt = {HR_DEVICE_HIP, HR_HIPBLASLT_LOADED, {HR_HIPBLASLT_NAMES}};

#define PRODUCT(library, driver, name)                                                                                 \
    HR_HOOK(library, name,                                                                                             \
            (hr_lt_handle handle, hr_lt_description description, const void *alpha, const void *a,                     \
             hr_lt_layout a_layout, const void *b, hr_lt_layout b_layout, const void *beta, const void *c,             \
             hr_lt_layout c_layout, void *d, hr_lt_layout d_layout, const hr_lt_algorithm *algorithm, void *start,     \
             size_t size, hr_blas_stream stream)) {                                                                    \
        before_product((workspace){hr_queue_of(&(driver), stream, HR_LEGACY_DEFAULT), handle, start, .size = size},    \
                       (const void *[]){a, b, c, d});                                                                  \
        __auto_type real = (__typeof__(&(name)))hr_real_for_caller(&hook_##name, __builtin_return_address(0));         \
        in_product = true;                                                                                             \
        int code = real(handle, description, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout,          \
                        algorithm, start, size, stream);                                                               \
        in_product = false;                                                                                            \
        return code;                                                                                                   \
    }

PRODUCT(cublaslt, hr_cuda_library, cublasLtMatmul)
PRODUCT(hipblaslt, hr_hip_library, hipblasLtMatmul)
