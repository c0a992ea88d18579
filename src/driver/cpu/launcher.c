/* Kernels on the CPU device: every thread of the grid runs, a row at a time, on the caller and on the workers. */
#include "driver/launcher.h"

#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/error.h"
#include "base/os_program.h"
#include "driver/cpu/queue.h"

enum {
    MOST_ALIGNMENT = 64,
    MOST_THREADS = 1024,
    PIECES_FOR_EACH_WORKER = 16,
    WORTH_WAKING_NS = 50000, /* of work that is left; waking a worker takes about as long */
};

/* Flat, so that a graph can keep a copy. */
typedef struct packet {
    const hr_entry_ *entry;
    hr_workers *workers;
    size_t threads;
    hr_axes_ grid, block;
    size_t count;
    uint16_t offsets[HR_MOST_ARGUMENTS];
    alignas(MOST_ALIGNMENT) char bytes[HR_MOST_ARGUMENT_BYTES + HR_MOST_ARGUMENTS * MOST_ALIGNMENT];
} packet;

/* The grid's threads are numbered block by block, and handed out in pieces that need not be whole blocks: a launch
 * over a few slow items is one block. */
typedef struct progress {
    const packet *launch;
    void *values[HR_MOST_ARGUMENTS];
    uint64_t total, piece;
    _Atomic uint64_t next;
} progress;

static hr_status load(const void *image, size_t size, void **module) {
    hr_loaded_code *code = malloc(sizeof *code);

    if (!code) return hr_fail_memory("a module");
    hr_status status = hr_code_load(image, size, code);
    if (status == HR_OK) {
        *module = code;
    } else {
        free(code);
    }
    return status;
}

static void unload(void *module) {
    hr_code_unload(module);
    free(module);
}

static hr_status find(void *module, const char *name, hr_function_facts *out) {
    char symbol[sizeof "hr_entry_of_" + sizeof(hr_signature_)];

    if (snprintf(symbol, sizeof symbol, "hr_entry_of_%s", name) >= (int)sizeof symbol) return HR_NOT_FOUND;
    const hr_entry_ *entry = hr_code_symbol(module, symbol);
    if (!entry || memcmp(entry->signature.mark, HR_SIGNATURE_MARK_, sizeof HR_SIGNATURE_MARK_) != 0)
        return HR_NOT_FOUND;
    out->handle = entry;
    out->most_threads = MOST_THREADS;
    return HR_OK;
}

static uint64_t volume(hr_axes_ size) { return (uint64_t)size.x * size.y * size.z; }

static hr_axes_ unravel(uint64_t index, hr_axes_ size) {
    return (hr_axes_){(hr_u32)(index % size.x), (hr_u32)(index / size.x % size.y), (hr_u32)(index / size.x / size.y)};
}

/* Moves `by` along x, at most to the end of the row. True if that went past the last place, back to the first. */
static bool step(hr_axes_ *place, hr_u32 by, hr_axes_ size) {
    if ((place->x += by) < size.x) return false;
    place->x = 0;
    if (++place->y < size.y) return false;
    place->y = 0;
    if (++place->z < size.z) return false;
    place->z = 0;
    return true;
}

static bool run_piece(progress *work) {
    const packet *launch = work->launch;
    uint64_t first = atomic_fetch_add_explicit(&work->next, work->piece, memory_order_relaxed);

    if (first >= work->total) return false;
    hr_place_ place = {.thread = unravel(first % volume(launch->block), launch->block),
                       .block = unravel(first / volume(launch->block), launch->grid),
                       .block_size = launch->block,
                       .grid_size = launch->grid};
    for (uint64_t left = hr_min(work->piece, work->total - first); left > 0;) {
        hr_u32 row = (hr_u32)hr_min(left, launch->block.x - place.thread.x);

        launch->entry->run(work->values, &place, row);
        left -= row;
        if (step(&place.thread, row, launch->block)) step(&place.block, 1, launch->grid);
    }
    return true;
}

static void run_rest(void *work) {
    while (run_piece(work)) continue;
}

static void run_rest_with_help(progress *work) {
    hr_crew crew;

    hr_crew_init(&crew, work->launch->workers, run_rest, work);
    for (size_t i = 1; i < work->launch->threads && work->next < work->total && hr_crew_hire(&crew); i++) continue;
    run_rest(work);
    hr_crew_recall(&crew);
    hr_crew_finish(&crew);
}

/* Only running a kernel tells what a thread of it costs, so the caller starts alone, with pieces that grow. */
static hr_status run(const void *arguments) {
    const packet *launch = arguments;
    progress work = {.launch = launch, .total = volume(launch->grid) * volume(launch->block)};
    uint64_t usual = hr_divide_up(work.total, launch->threads * PIECES_FOR_EACH_WORKER);
    uint64_t start = hr_now_ns();

    for (size_t i = 0; i < launch->count; i++) work.values[i] = (char *)launch->bytes + launch->offsets[i];
    for (work.piece = launch->threads > 1 ? usual : work.total; run_piece(&work) && work.next < work.total;) {
        uint64_t spent = hr_now_ns() - start;

        if (spent > WORTH_WAKING_NS || spent * (work.total - work.next) / work.next > WORTH_WAKING_NS) {
            work.piece = usual;
            run_rest_with_help(&work);
            break;
        }
        work.piece *= 4;
    }
    return HR_OK;
}

static hr_axes_ narrow(const uint64_t size[3]) { return (hr_axes_){(hr_u32)size[0], (hr_u32)size[1], (hr_u32)size[2]}; }

/* Returns how many of the packet's bytes are in use. A type's alignment divides its size. */
static size_t pack(const hr_dispatch *dispatch, packet *out) {
    size_t used = 0;

    for (size_t i = 0; i < dispatch->count; i++) {
        size_t size = dispatch->arguments[i].kind == HR_ARGUMENT_VALUE ? dispatch->arguments[i].size : sizeof(void *);

        used = hr_round_up(used, hr_min(size & (0 - size), MOST_ALIGNMENT));
        out->offsets[i] = (uint16_t)used;
        memcpy(out->bytes + used, dispatch->values[i], size);
        used += size;
    }
    return offsetof(packet, bytes) + used;
}

static hr_status launch(const hr_dispatch *dispatch) {
    const uint64_t *grid = dispatch->geometry->grid;
    uint64_t threads = 0;
    packet made;

    if (dispatch->geometry->shared_bytes > 0) return hr_fail(HR_UNSUPPORTED, "the CPU device has no shared memory");
    made.entry = dispatch->function;
    made.workers = dispatch->workers;
    made.threads = dispatch->threads;
    made.grid = narrow(grid);
    made.block = narrow(dispatch->geometry->block);
    made.count = dispatch->count;
    if (!hr_multiply(grid[0] * grid[1], grid[2], &threads) || threads > INT64_MAX / MOST_THREADS)
        return hr_fail(HR_UNSUPPORTED, "the CPU device cannot run more than 2^53 blocks");
    return hr_cpu_submit(dispatch->stream, run, &made, pack(dispatch, &made));
}

const hr_launcher hr_cpu_launcher = {
    .runs_entries = true, .load = load, .unload = unload, .find = find, .launch = launch};
