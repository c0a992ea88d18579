/* What chunks wait for before they start: the caller's stream, or earlier chunks. One thread polls for that, and holds
 * no slot meanwhile. A wait on the device would be cheaper, but could not be given up. */
#include "device/await.h"
#include "load/loader.h"

/* Under the lock. */
static hr_gate *first_closed(const hr_loader *loader) {
    return loader->opened < loader->gates.count ? (hr_gate *)loader->gates.items + loader->opened : NULL;
}

static void extend(hr_loader *loader) {
    hr_lock(&loader->lock);
    size_t chunks = first_closed(loader) ? first_closed(loader)->chunk : loader->chunks.count;
    bool is_lone = (loader->blocks || loader->options.awaited) && loader->chunks.count == 1 &&
                   loader->total <= loader->reading.capacity;
    hr_unlock(&loader->lock);
    /* Moving a lone chunk takes its caller less time than waking a worker. But a server may keep it waiting, and the
     * caller must be free to cancel. */
    hr_pipeline_extend(&loader->pipeline, chunks, !is_lone || loader->reading.sharers > 0);
}

static hr_status try_gate(hr_loader *loader, const hr_gate *gate, size_t queued, bool *open) {
    hr_status status = HR_OK;

    *open = !gate->follows || queued == gate->chunk;
    if (*open && gate->event) HR_TRY(hr_event_query(gate->event, open));
    /* The copies of one batch land in any order, and batches in theirs. */
    if (*open && gate->follows) HR_ON_DEVICE(status, loader->device, hr_pipeline_flush(&loader->pipeline, NULL));
    return status;
}

/* For the thread that has set `watched`. Opens what it can, and returns whether a gate is left to be tried again.
 * Unless it `stays` for that, the gates are no longer its own. */
static bool open_gates(hr_loader *loader, bool stays) {
    hr_lock(&loader->lock);
    while (first_closed(loader) && !loader->pipeline.failed) {
        hr_gate gate = *first_closed(loader);
        size_t queued = loader->queued;
        bool open = false;

        hr_unlock(&loader->lock);
        hr_pipeline_note(&loader->pipeline, try_gate(loader, &gate, queued, &open));
        hr_lock(&loader->lock);
        if (!open) break;
        loader->opened++;
        hr_unlock(&loader->lock);
        extend(loader);
        hr_event_destroy(gate.event);
        hr_lock(&loader->lock);
    }
    bool closed = first_closed(loader) && !loader->pipeline.failed;
    loader->watched = closed && stays;
    hr_unlock(&loader->lock);
    return closed;
}

static bool take_watch(hr_loader *loader) {
    hr_lock(&loader->lock);
    bool takes = !loader->watched && first_closed(loader) && !loader->pipeline.failed;
    if (takes) loader->watched = true;
    hr_unlock(&loader->lock);
    return takes;
}

void hr_gates_watch(void *loader) {
    for (uint64_t start = hr_now_ns(); open_gates(loader, true);) hr_pause_polling(start);
}

bool hr_gates_stand_in(hr_loader *loader) {
    if (!take_watch(loader) || !open_gates(loader, true) || hr_crew_hire(&loader->watcher)) return false;
    return open_gates(loader, false);
}

void hr_gates_release(hr_loader *loader) {
    extend(loader);
    (void)hr_gates_stand_in(loader);
}
