/* A BLASLt handle, its cache of plans, and the products that are too odd to be handed over whole. */
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "driver/blaslt_plan.h"
#include "driver/driver.h"

enum {
    SET_BITS = 7,
    WAYS = 4,
    MOST_IN_BATCH = 32768, /* the batch is a grid's third dimension, which ends at 65535 */
    ZEROS_DEPTH = 8,
};

typedef struct session {
    const hr_blaslt *lt;
    hr_lt_handle handle; /* NULL if the library is absent */
    hr_blas_reserve reserve;
    hr_lt_plan *plans[1 << SET_BITS][WAYS]; /* owned; in each set the latest used comes first */
} session;

/* The library is opened after the driver, so at exit it ends before the driver is seen to. */
static atomic_bool library_has_ended;
static void note_end(void) { library_has_ended = true; }

bool hr_blaslt_has_ended(void) { return library_has_ended; }

hr_status hr_blaslt_open(const hr_blaslt *lt, bool is_open, hr_blas_reserve reserve, void **out) {
    static atomic_flag watching = ATOMIC_FLAG_INIT;
    session *opened = calloc(1, sizeof *opened);

    if (!opened) return hr_fail_memory("a BLAS handle");
    opened->lt = lt;
    opened->reserve = reserve;
    hr_status status = is_open ? HR_LT_CALL(lt, Create, &opened->handle) : HR_OK;
    if (status == HR_OK) {
        if (!atomic_flag_test_and_set(&watching)) (void)atexit(note_end);
        *out = opened;
    } else {
        free(opened);
    }
    return status;
}

void hr_blaslt_close(void *opened) {
    session *closing = opened;

    if (library_has_ended) return;
    for (size_t set = 0; set < HR_COUNT(closing->plans); set++) {
        for (size_t way = 0; way < WAYS; way++) hr_lt_plan_destroy(closing->lt, closing->plans[set][way]);
    }
    if (closing->handle) (void)closing->lt->call->ltDestroy(closing->handle);
    free(closing);
}

void hr_blaslt_abandon(void *opened) {
    ((session *)opened)->handle = NULL;
    hr_blaslt_close(opened);
}

static size_t set_of(const hr_lt_key *key) {
    uint64_t words[sizeof *key / sizeof(uint64_t)];
    uint64_t hash = 0;

    memcpy(words, key, sizeof words);
    for (size_t i = 0; i < HR_COUNT(words); i++) hash = (hash ^ hash >> 32 ^ words[i]) * 0x9e3779b97f4a7c15U;
    return hash >> (64 - SET_BITS);
}

static hr_status find_plan(session *on, const hr_gemm *gemm, hr_lt_plan **out) {
    hr_lt_key key = hr_lt_key_of(gemm);
    hr_lt_plan **set = on->plans[set_of(&key)];
    size_t way = 0;

    while (way < WAYS && !(set[way] && memcmp(&set[way]->key, &key, sizeof key) == 0)) way++;
    hr_lt_plan *plan = way < WAYS ? set[way] : NULL;
    if (!plan) {
        HR_TRY(hr_lt_plan_create(on->lt, on->handle, gemm, &plan));
        hr_lt_plan_destroy(on->lt, set[--way]);
    }
    for (; way > 0; way--) set[way] = set[way - 1];
    *out = set[0] = plan;
    return HR_OK;
}

static hr_status run(session *on, const hr_gemm *gemm) {
    hr_lt_plan *plan = NULL;

    if (on->handle) HR_TRY(find_plan(on, gemm, &plan));
    if (plan && plan->has_kernel) {
        hr_status status = hr_lt_plan_run(on->lt, on->handle, plan, gemm);

        if (status != HR_UNSUPPORTED) return status;
        plan->has_kernel = false;
    }
    if (on->reserve.handle) return on->reserve.multiply(on->reserve.handle, gemm);
    return hr_fail(HR_UNSUPPORTED, "%s has no algorithm for it%s", on->lt->prefix, on->lt->advice_on_kernels);
}

static hr_status run_batch(session *on, hr_gemm gemm) {
    size_t step = MOST_IN_BATCH * hr_gemm_element_size(gemm.dtype);

    for (size_t left = gemm.batch;; left -= MOST_IN_BATCH) {
        gemm.batch = hr_min(left, MOST_IN_BATCH);
        HR_TRY(run(on, &gemm));
        if (left <= MOST_IN_BATCH) return HR_OK;
        gemm.a.address += gemm.a.stride * step;
        gemm.b.address += gemm.b.stride * step;
        gemm.out.address += gemm.out.stride * step;
    }
}

/* Neither library promises beta and the bias where k is 0, so zeros in the workspace stand in for both inputs. */
static hr_status run_without_inputs(session *on, const hr_gemm *gemm) {
    size_t element = hr_gemm_element_size(gemm->dtype);
    size_t zeros_size = hr_round_down(gemm->workspace_size / 2, HR_ALIGNMENT);
    size_t side = hr_min(zeros_size / (ZEROS_DEPTH * element), hr_max(gemm->m, gemm->n));
    hr_gemm tile = *gemm;

    tile.k = ZEROS_DEPTH;
    tile.alpha = 1;
    tile.a = (hr_operand){.address = gemm->workspace, .leading = ZEROS_DEPTH};
    tile.b = (hr_operand){.address = gemm->workspace, .leading = ZEROS_DEPTH, .transposed = true};
    tile.workspace += zeros_size;
    tile.workspace_size -= zeros_size;
    HR_TRY(on->lt->clear(gemm->workspace, side * ZEROS_DEPTH * element, hr_portable_stream(gemm->stream)));
    for (size_t row = 0; row < gemm->m; row += side) {
        for (size_t column = 0; column < gemm->n; column += side) {
            tile.m = hr_min(side, gemm->m - row);
            tile.n = hr_min(side, gemm->n - column);
            tile.out.address = gemm->out.address + (row * gemm->out.leading + column) * element;
            tile.bias = gemm->bias ? gemm->bias + column * element : NULL;
            HR_TRY(run_batch(on, tile));
        }
    }
    return HR_OK;
}

hr_status hr_blaslt_multiply(void *opened, const hr_gemm *gemm) {
    return gemm->k > 0 ? run_batch(opened, *gemm) : run_without_inputs(opened, gemm);
}
