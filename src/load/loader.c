#include "load/loader.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/os_limits.h"
#include "base/os_memory.h"
#include "base/sized.h"
#include "device/await.h"
#include "device/capture.h"

/* How often a thread that waits tries the gates, where no worker does. */
enum { STAND_IN_NS = 1000000 };

hr_status hr_loader_init(hr_loader *loader, hr_device *device, const hr_load_options *options) {
    hr_status status;

    *loader = (hr_loader){.device = device ? hr_device_retain(device) : NULL};
    hr_mutex_init(&loader->lock);
    if (!device) return hr_fail_null("device");
    HR_TRY(hr_capture_forbid("a load", "load before the capture begins"));
    HR_TRY(hr_sized_read(options, "hr_load_options", &loader->options, sizeof loader->options));
    if (loader->options.report) HR_TRY(hr_sized_check(loader->options.report, "hr_load_report"));
    HR_ON_DEVICE(status, device, hr_stream_check_device(loader->options.stream, device));
    return status;
}

hr_status hr_loader_reserve(hr_loader *loader, size_t inputs) {
    loader->inputs = calloc(hr_max(inputs, 1), sizeof *loader->inputs);
    if (!loader->inputs) return hr_fail_memory("the plan of a load");
    for (; loader->input_count < inputs; loader->input_count++)
        hr_mutex_init(&loader->inputs[loader->input_count].lock);
    return HR_OK;
}

static hr_status locate(hr_item *item, hr_span span, uint64_t extent) {
    HR_TRY(hr_span_check_known(span, extent));
    /* Faulting new memory in by small pages takes longer than reading into it. */
    if (span.device->policy.traits.host_addressable && extent == item->size) hr_pages_prefer_huge(span.address, extent);
    item->address = span.address;
    item->allocation = span.device->driver->allocation_of(span.address);
    return HR_OK;
}

hr_status hr_loader_set_span(const hr_loader *loader, hr_item *item, hr_span span, uint64_t extent) {
    hr_status status;

    if (extent == 0) return HR_OK;
    HR_TRY(hr_span_check(span, extent));
    if (span.device != loader->device) {
        return hr_fail(HR_INVALID_ARGUMENT, "its span is of another handle (%s) than the load (%s)", span.device->name,
                       loader->device->name);
    }
    HR_ON_DEVICE(status, loader->device, locate(item, span, extent));
    return status;
}

static int by_address(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)(*(const hr_item *const *)left)->address;
    uintptr_t b = (uintptr_t)(*(const hr_item *const *)right)->address;

    return (a > b) - (a < b);
}

hr_status hr_check_overlap(const hr_item *items, size_t count, const char *noun) {
    const hr_item **sorted = (const hr_item **)calloc(hr_max(count, 1), sizeof(const hr_item *));
    hr_status status = HR_OK;
    size_t kept = 0;

    if (!sorted) return hr_fail_memory("the plan of a load");
    for (size_t i = 0; i < count; i++) {
        if (items[i].size > 0) sorted[kept++] = &items[i];
    }
    qsort((void *)sorted, kept, sizeof(const hr_item *), by_address);
    for (size_t i = 1; i < kept && status == HR_OK; i++) {
        if ((uintptr_t)sorted[i]->address - (uintptr_t)sorted[i - 1]->address < sorted[i - 1]->size) {
            status = hr_fail(HR_INVALID_ARGUMENT, "the spans of %s %zu and %zu overlap; give each a span of its own",
                             noun, sorted[i - 1]->number, sorted[i]->number);
        }
    }
    free((void *)sorted);
    return status;
}

/* Judged at a few even steps through the load's bytes. A wrong guess costs only speed. */
static bool looks_resident(const hr_loader *loader, const hr_item *item, uint64_t size) {
    enum { SAMPLES = 4 };
    const uint64_t step = size / SAMPLES;
    uint64_t passed = 0;

    for (uint64_t i = 0; i < SAMPLES; i++) {
        uint64_t at = step / 2 + i * step;

        if (i > 0 && at - passed < item->size) continue;
        while (at - passed >= item->size) passed += item++->size;
        if (!hr_source_is_resident(loader->inputs[item->source].source, item->offset,
                                   item->pattern ? item->pattern->source.run : item->size)) {
            return false;
        }
    }
    return true;
}

static hr_status survey(const hr_loader *loader, const hr_item *items, size_t count, hr_load_facts *out) {
    *out = (hr_load_facts){.available_ram = UINT64_MAX, .has_batches = hr_outbox_batches(loader->device)};
    for (size_t i = 0; i < count; i++) {
        const hr_source_traits *traits = &loader->inputs[items[i].source].source->traits;

        if (!hr_add(out->footprint, hr_max(items[i].size, hr_item_footprint(&items[i], traits->skip_gap)),
                    &out->footprint)) {
            return hr_fail(HR_INVALID_ARGUMENT, "the load's sizes overflow");
        }
        out->size += items[i].size;
        out->sources += i == 0 || items[i].source != items[i - 1].source;
        out->gathers = out->gathers || (items[i].pattern && items[i].pattern->source.rank > 0);
        out->depth = hr_max(out->depth, traits->depth);
    }
    for (size_t i = 0; i < loader->input_count; i++) {
        const hr_source_traits *traits = &loader->inputs[i].source->traits;

        out->only_direct = out->only_direct || traits->only_direct;
        if (traits->longest_request && (!out->remote || traits->depth < out->remote->depth)) out->remote = traits;
    }
    if (hr_policy_asks_ram(out)) out->available_ram = hr_available_ram("");
    out->resident = hr_policy_asks_residence(&loader->device->policy, out) && looks_resident(loader, items, out->size);
    return HR_OK;
}

/* Returns whether it has none left. */
static bool count_queued(const hr_loader *loader, hr_tally *tally, uint64_t bytes) {
    tally->stamp = loader->queued;
    return atomic_fetch_sub(&tally->left, bytes) == bytes;
}

static hr_status start_chunk(void *context, size_t number, hr_carrier *carrier, char *slot) {
    hr_loader *loader = context;
    uint64_t bytes = 0;
    bool wakes = false;

    hr_lock(&loader->lock);
    hr_chunk chunk = ((const hr_chunk *)loader->chunks.items)[number];
    hr_unlock(&loader->lock);
    HR_TRY(hr_chunk_move(loader, &chunk, number, carrier, slot));

    hr_lock(&loader->lock);
    loader->queued++;
    for (const hr_item *item = chunk.items; item < chunk.items + chunk.count; item++) {
        uint64_t size = hr_chunk_piece(&chunk, item).size;

        bytes += size;
        if (item->tally && size > 0) wakes |= count_queued(loader, item->tally, size);
    }
    loader->done += bytes;
    wakes |= count_queued(loader, &loader->all, bytes);
    hr_unlock(&loader->lock);
    if (wakes) hr_pipeline_wake(&loader->pipeline);
    return HR_OK;
}

static hr_status report_progress(const hr_loader *loader, uint64_t done, uint64_t total) {
    if (!loader->options.progress || loader->options.progress(loader->options.user, done, total)) return HR_OK;
    return hr_fail(HR_CANCELLED, "the load was cancelled after %" PRIu64 " of %" PRIu64 " bytes", done, total);
}

/* The last copies may still be on the link, and only the end may look like it. */
static hr_status tick(void *context) {
    const hr_loader *loader = context;
    uint64_t done = loader->done;
    uint64_t total = loader->total;

    return total > 0 ? report_progress(loader, hr_min(done, total - 1), total) : HR_OK;
}

void hr_loader_tick(hr_loader *loader) {
    if (hr_now_ns() < loader->next_tick) return;
    if (!loader->pipeline.failed) hr_pipeline_note(&loader->pipeline, tick(loader));
    loader->next_tick = hr_now_ns() + HR_TICK_NS;
}

hr_status hr_loader_begin(hr_loader *loader, const hr_item *expected, size_t count, bool blocks) {
    hr_device *device = loader->device;
    hr_load_facts facts;

    HR_TRY(survey(loader, expected, count, &facts));
    loader->reading = hr_policy_reading(&device->policy, &facts);
    hr_job job = {.device = device,
                  .context = loader,
                  .threads = loader->reading.threads,
                  .threads_when_waiting = loader->reading.readers,
                  .longest_run = loader->reading.longest_run,
                  .shortest_run = loader->reading.shortest_run,
                  .sharers = loader->reading.sharers,
                  .slots = loader->reading.needs_slots ? HR_ANY_SLOTS : HR_NO_SLOTS,
                  .parts = loader->reading.parts,
                  .start = start_chunk,
                  .tick = loader->options.progress ? tick : NULL};
    HR_TRY(hr_pipeline_open(&loader->pipeline, &job));
    hr_crew_init(&loader->watcher, &device->workers, hr_gates_watch, loader);
    loader->range =
        hr_trace_load(count > 0 ? loader->inputs[expected->source].source->name : "no tensors", device->name);
    loader->begun = true;
    loader->blocks = blocks;
    if (blocks) hr_loader_count(loader, expected, count);
    hr_loader_tick(loader);
    return hr_pipeline_status(&loader->pipeline);
}

void hr_loader_count(hr_loader *loader, const hr_item *items, size_t count) {
    uint64_t size = 0;

    hr_lock(&loader->lock);
    for (const hr_item *item = items; item < items + count; item++) {
        size += item->size;
        if (!item->tally) continue;
        item->tally->left += item->size;
        item->tally->used = true;
    }
    loader->total += size;
    loader->all.left += size;
    hr_unlock(&loader->lock);
}

/* Under the lock. It takes over the gate's event. */
static hr_status append(hr_loader *loader, const hr_list *chunks, hr_gate *gate) {
    if (gate->event || gate->follows) {
        hr_gate *added = hr_list_push(&loader->gates, sizeof *added);

        if (!added) return hr_fail_memory("the plan of a load");
        gate->chunk = loader->chunks.count;
        *added = *gate;
        gate->event = NULL;
    }
    for (size_t i = 0; i < chunks->count; i++) {
        hr_chunk *added = hr_list_push(&loader->chunks, sizeof *added);

        if (!added) return hr_fail_memory("the plan of a load");
        *added = ((const hr_chunk *)chunks->items)[i];
        loader->inputs[added->items->source].chunks_left++;
    }
    return HR_OK;
}

hr_status hr_loader_submit(hr_loader *loader, const hr_item *items, size_t count, hr_stream *stream, bool follow) {
    hr_gate gate = {.follows = follow};
    hr_list chunks = {0};

    HR_TRY(hr_pipeline_status(&loader->pipeline));
    if (stream || !loader->owns_memory)
        HR_TRY(hr_stream_mark(loader->device, stream, loader->chunks.count == 0, &gate.event));
    hr_status status = hr_plan_chunks(items, count, loader->reading.capacity, &chunks);

    hr_lock(&loader->lock);
    if (status == HR_OK && chunks.count > 0) status = append(loader, &chunks, &gate);
    hr_unlock(&loader->lock);

    hr_pipeline_note(&loader->pipeline, status);
    hr_gates_release(loader);
    hr_event_destroy(gate.event);
    hr_list_free(&chunks);
    return status;
}

hr_status hr_loader_failure(hr_loader *loader) {
    hr_status status = hr_pipeline_status(&loader->pipeline);

    return status == HR_TIMED_OUT ? HR_IO_ERROR : status;
}

hr_status hr_loader_await(hr_loader *loader, const hr_tally *tally, uint64_t timeout) {
    uint64_t deadline;

    if (!hr_add(hr_now_ns(), timeout, &deadline)) deadline = UINT64_MAX;
    do {
        uint64_t until = hr_min(deadline, hr_gates_stand_in(loader) ? hr_now_ns() + STAND_IN_NS : loader->next_tick);

        if (hr_pipeline_await(&loader->pipeline, &tally->left, until))
            return tally->left == 0 ? HR_OK : hr_loader_failure(loader);
        hr_loader_tick(loader);
    } while (hr_now_ns() < deadline);
    return hr_fail(HR_TIMED_OUT, "%" PRIu64 " bytes are still to come", (uint64_t)tally->left);
}

static void report(const hr_loader *loader, const hr_job_outcome *outcome) {
    const hr_device *device = loader->device;
    bool direct = device->policy.traits.host_addressable || loader->total == 0;
    hr_load_report facts = {.bytes = loader->total,
                            .bytes_past_cache = loader->past_cache,
                            .readers = outcome->threads,
                            .route = direct            ? HR_ROUTE_DIRECT
                                     : outcome->pinned ? HR_ROUTE_STAGED
                                                       : HR_ROUTE_WINDOWED};

    if (loader->options.report) hr_sized_write(loader->options.report, &facts, sizeof facts);
    hr_device_log(device,
                  "%s: load of %" PRIu64 " bytes on the %s route: %zu chunks, %zu readers, %" PRIu64
                  " bytes past the page cache",
                  device->name, facts.bytes, hr_route_name(facts.route), loader->chunks.count, outcome->threads,
                  facts.bytes_past_cache);
}

static void close_pipeline(hr_loader *loader, hr_job_outcome *outcome) {
    if (loader->pipeline.stream) hr_crew_finish(&loader->watcher);
    hr_pipeline_close(&loader->pipeline, outcome);
}

void hr_loader_halt(hr_loader *loader) { close_pipeline(loader, &(hr_job_outcome){0}); }

/* All bytes are here, but progress has not been told so, and can still cancel the load. */
static bool keep_settling(void *user) {
    hr_loader *loader = user;

    if (hr_now_ns() >= loader->next_tick) {
        hr_pipeline_note(&loader->pipeline, report_progress(loader, loader->total - 1, loader->total));
        loader->next_tick = hr_now_ns() + HR_TICK_NS;
    }
    return !loader->pipeline.failed;
}

static void settle_sources(hr_loader *loader) {
    for (size_t i = 0; i < loader->input_count && loader->total > 0 && !loader->pipeline.failed; i++)
        hr_pipeline_note(&loader->pipeline,
                         hr_source_settle(loader->inputs[i].source, (hr_stop){keep_settling, loader}));
}

static hr_status conclude(hr_loader *loader, hr_status status) {
    hr_job_outcome outcome;

    hr_pipeline_note(&loader->pipeline, status);
    if (status == HR_OK) (void)hr_loader_await(loader, &loader->all, HR_FOREVER);
    close_pipeline(loader, &outcome);
    settle_sources(loader);
    hr_trace_end(loader->range);
    status = hr_pipeline_status(&loader->pipeline);
    hr_pipeline_destroy(&loader->pipeline);
    HR_TRY(status);
    HR_TRY(report_progress(loader, loader->total, loader->total));
    report(loader, &outcome);
    return HR_OK;
}

hr_status hr_loader_end(hr_loader *loader, hr_status status) {
    if (loader->begun) status = conclude(loader, status);
    for (size_t i = loader->opened; i < loader->gates.count; i++)
        hr_event_destroy(((hr_gate *)loader->gates.items)[i].event);
    for (size_t i = 0; i < loader->input_count; i++) {
        hr_reader_close(&loader->inputs[i].reader);
        hr_mutex_destroy(&loader->inputs[i].lock);
    }
    free(loader->inputs);
    hr_list_free(&loader->gates);
    hr_list_free(&loader->chunks);
    hr_arena_free(&loader->arena);
    hr_mutex_destroy(&loader->lock);
    if (loader->device) hr_device_release(loader->device);
    return status;
}

bool hr_loader_make_room(const hr_loader *loader) {
    if (!loader->device->policy.traits.integrated) return false;
    for (size_t i = 0; i < loader->input_count; i++)
        hr_source_evict(loader->inputs[i].source, 0, loader->inputs[i].source->size);
    return true;
}
